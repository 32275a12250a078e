"""A llama.cpp context: it computes batches and holds numbered sequences, and decides nothing."""

import ctypes
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import llama_cpp
import numpy as np
from numpy.typing import NDArray

from appliance.core.errors import ModelError

State = NDArray[np.uint8]
Kind = Literal["plain", "window", "hybrid"]
"""A plain sequence can be cut anywhere. A sliding window forgets old tokens, and a recurrent state has no past."""

MOST_TOKENS = 512
"""In one batch. It is computed whole, which is what lets a sliding window take back a rejected draft."""

_NO_ROOM = 1


@dataclass(frozen=True)
class Span:
    """Tokens to add to one sequence."""

    sequence: int
    position: int
    tokens: Sequence[int]
    outputs: int
    """How many of the last tokens need their logits."""


def kind_of(model: llama_cpp.llama_model_p) -> Kind:
    if llama_cpp.llama_model_is_recurrent(model) or llama_cpp.llama_model_is_hybrid(model):
        return "hybrid"
    return "window" if llama_cpp.llama_model_n_swa(model) > 0 else "plain"


class Context:
    def __init__(self, model: llama_cpp.llama_model_p, *, size: int, sequences: int, outputs: int, threads: int):
        params = llama_cpp.llama_context_default_params()
        params.n_ctx = size
        params.n_batch = params.n_ubatch = self.batch_size = min(MOST_TOKENS, size)
        params.n_seq_max = sequences
        params.n_outputs_max = min(max(outputs, sequences), self.batch_size)
        params.n_outputs_max_per_seq = 0
        params.n_threads = params.n_threads_batch = threads
        params.kv_unified = True
        params.swa_full = False
        context = llama_cpp.llama_init_from_model(model, params)
        if not context:
            raise ModelError(f"no room for a context of {size} tokens")
        memory, vocabulary = llama_cpp.llama_get_memory(context), llama_cpp.llama_model_get_vocab(model)
        if not memory or not vocabulary:
            llama_cpp.llama_free(context)
            raise ModelError("it is not a model that generates text")
        self.size = size
        self.sequences = sequences
        self.kind = kind_of(model)
        self._context = context
        self._memory = memory
        self._vocabulary_size = llama_cpp.llama_vocab_n_tokens(vocabulary)
        self._batch = llama_cpp.llama_batch_init(self.batch_size, 0, 1)

    def close(self) -> None:
        llama_cpp.llama_batch_free(self._batch)
        llama_cpp.llama_free(self._context)

    def compute(self, spans: Sequence[Span]) -> list[NDArray[np.float32]] | None:
        """Each span's rows of logits, valid until the next call. None, with nothing changed, if the cache is full."""
        batch, at = self._batch, 0
        assert sum(len(span.tokens) for span in spans) <= self.batch_size
        token, position, owners, owner, wanted = batch.token, batch.pos, batch.n_seq_id, batch.seq_id, batch.logits
        for span in spans:
            for offset, value in enumerate(span.tokens):
                token[at], position[at], owners[at], owner[at][0] = value, span.position + offset, 1, span.sequence
                wanted[at] = offset >= len(span.tokens) - span.outputs
                at += 1
        batch.n_tokens = at
        result = llama_cpp.llama_decode(self._context, batch)
        if result == _NO_ROOM:
            return None
        if result != 0:
            raise ModelError(f"llama.cpp could not compute a batch (error {result})")
        llama_cpp.llama_synchronize(self._context)
        ends = np.cumsum([span.outputs for span in spans]).tolist()
        logits = np.empty((0, self._vocabulary_size), np.float32)
        if ends[-1]:
            logits = np.ctypeslib.as_array(llama_cpp.llama_get_logits(self._context), (ends[-1], self._vocabulary_size))
        return [logits[end - span.outputs : end] for span, end in zip(spans, ends, strict=True)]

    def cut(self, sequence: int, length: int) -> None:
        if not llama_cpp.llama_memory_seq_rm(self._memory, sequence, length, -1):
            raise ModelError(f"llama.cpp refused to cut a sequence to {length} tokens")

    def share(self, source: int, target: int, start: int, end: int) -> None:
        """Let the target own the source's cells in this range too, and its recurrent state. Nothing is copied."""
        llama_cpp.llama_memory_seq_cp(self._memory, source, target, start, end)

    def save(self, sequence: int, *, partial: bool = False) -> State:
        """The sequence's state, or with `partial` only the window or recurrent part that cutting cannot restore."""
        flags = _flags(partial)
        state = np.empty(llama_cpp.llama_state_seq_get_size_ext(self._context, sequence, flags), np.uint8)
        if not llama_cpp.llama_state_seq_get_data_ext(self._context, _bytes_of(state), len(state), sequence, flags):
            raise ModelError("llama.cpp could not save a sequence")
        return state

    def restore(self, sequence: int, state: State, *, partial: bool = False) -> bool:
        """False if the state does not fit, and the sequence must then be cut to nothing."""
        flags = _flags(partial)
        read = llama_cpp.llama_state_seq_set_data_ext(self._context, _bytes_of(state), len(state), sequence, flags)
        return bool(read)


def _flags(partial: bool) -> int:
    return llama_cpp.LLAMA_STATE_SEQ_FLAGS_PARTIAL_ONLY if partial else llama_cpp.LLAMA_STATE_SEQ_FLAGS_NONE


def _bytes_of(state: State) -> "ctypes.Array[ctypes.c_uint8]":
    return ctypes.cast(state.ctypes.data, ctypes.POINTER(ctypes.c_uint8))  # type: ignore[return-value]
