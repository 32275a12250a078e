"""A llama.cpp context: it computes batches and holds numbered sequences, and decides nothing."""

import ctypes
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import llama_cpp
import numpy as np
from numpy.typing import NDArray

from appliance.core.errors import ModelError
from appliance.inference.engine import native_log

State = NDArray[np.uint8]
Rows = NDArray[np.float32]
Kind = Literal["plain", "window", "hybrid"]
"""A plain sequence can be cut anywhere. A sliding window forgets old tokens, and a recurrent state has no past."""

NO_ROOM = 1
"""llama.cpp's answer to a batch when its cache is full."""
_CACHE_TYPES = {"f16": llama_cpp.GGML_TYPE_F16, "q8_0": llama_cpp.GGML_TYPE_Q8_0, "q4_0": llama_cpp.GGML_TYPE_Q4_0}
_WHOLE, _PARTIAL = llama_cpp.LLAMA_STATE_SEQ_FLAGS_NONE, llama_cpp.LLAMA_STATE_SEQ_FLAGS_PARTIAL_ONLY


@dataclass(frozen=True)
class Shape:
    size: int
    sequences: int
    """The last is the spare one: it carries states to and from elsewhere, and is otherwise empty."""
    outputs: int
    threads: int
    batch: int = 512
    """A batch is computed whole, which is what lets a sliding window take back a rejected draft."""
    cache_type: str = "f16"
    expert_cache_bytes: int = 0
    mtp_of: "Context | None" = None
    """Makes this a context of the MTP layer of that context's model."""


@dataclass(frozen=True)
class Span:
    """Tokens to add to one sequence."""

    sequence: int
    position: int
    tokens: Sequence[int]
    outputs: int
    """How many of the last tokens need their logits."""
    hidden: Rows | None = None
    """For an MTP layer, the hidden state that came before each token. Such a span is alone in its batch."""


@dataclass(frozen=True)
class Mark:
    """A place in a sequence to come back to."""

    sequence: int
    position: int
    recurrent: State | None


def kind_of(model: llama_cpp.llama_model_p) -> Kind:
    if llama_cpp.llama_model_is_recurrent(model) or llama_cpp.llama_model_is_hybrid(model):
        return "hybrid"
    return "window" if llama_cpp.llama_model_n_swa(model) > 0 else "plain"


class Context:
    def __init__(self, model: llama_cpp.llama_model_p, shape: Shape) -> None:
        params = llama_cpp.llama_context_default_params()
        params.n_ctx = shape.size
        params.n_batch = params.n_ubatch = self.batch_size = min(shape.batch, shape.size)
        params.n_seq_max = shape.sequences
        params.n_outputs_max = min(max(shape.outputs, shape.sequences), self.batch_size)
        params.n_outputs_max_per_seq = 0
        params.n_threads = params.n_threads_batch = shape.threads
        params.type_k = params.type_v = _CACHE_TYPES[shape.cache_type]
        params.moe_cache_size = shape.expert_cache_bytes
        params.kv_unified = True
        params.swa_full = False
        if shape.mtp_of:
            params.ctx_type = llama_cpp.LLAMA_CONTEXT_TYPE_MTP
            params.ctx_other = shape.mtp_of.handle
        native_log.take_error()
        handle = llama_cpp.llama_init_from_model(model, params)
        if not handle:
            raise ModelError(f"a context of {shape.size} tokens cannot be made: {native_log.take_error()}")
        memory, vocabulary = llama_cpp.llama_get_memory(handle), llama_cpp.llama_model_get_vocab(model)
        if not memory or not vocabulary:
            llama_cpp.llama_free(handle)
            raise ModelError("it is not a model that generates text")
        self.handle: llama_cpp.llama_context_p = handle
        self.model, self.vocabulary = model, vocabulary
        self.size, self.sequences, self.threads = shape.size, shape.sequences, shape.threads
        self.spare = shape.sequences - 1
        self.kind: Kind = "plain" if shape.mtp_of else kind_of(model)
        self.vocabulary_size: int = llama_cpp.llama_vocab_n_tokens(vocabulary)
        self._memory = memory
        self._batch = batch = llama_cpp.llama_batch_init(self.batch_size, 0, 1)
        self._fields = batch.token, batch.pos, batch.seq_id, batch.logits
        for at in range(self.batch_size):
            batch.n_seq_id[at] = 1
        # A window's cells cannot be lent to the spare sequence as cheaply as a recurrent state can.
        self._marks_on_device = llama_cpp.llama_model_n_swa(model) == 0

    def close(self) -> None:
        llama_cpp.llama_batch_free(self._batch)
        llama_cpp.llama_free(self.handle)

    def compute(self, spans: Sequence[Span], meanwhile: Callable[[], None] | None = None) -> list[Rows] | None:
        """Each span's rows of logits, valid until the next call. None, with nothing changed, if the cache is full.

        A GPU computes on its own once it has the batch, and `meanwhile` is called then.
        """
        batch, at = self._batch, 0
        assert sum(len(span.tokens) for span in spans) <= self.batch_size
        token, position, owner, wanted = self._fields
        for span in spans:
            first_output = len(span.tokens) - span.outputs
            for offset, value in enumerate(span.tokens):
                token[at], position[at], owner[at][0] = value, span.position + offset, span.sequence
                wanted[at] = offset >= first_output
                at += 1
        batch.n_tokens = at
        if spans[0].hidden is not None:
            batch = llama_cpp.llama_batch.from_buffer_copy(batch)
            batch.embd = spans[0].hidden.ctypes.data_as(ctypes.POINTER(ctypes.c_float))  # type: ignore[assignment]
        result = llama_cpp.llama_decode(self.handle, batch)
        if result == NO_ROOM:
            native_log.take_error()
            return None
        if result != 0:
            raise ModelError(f"llama.cpp could not compute a batch: {native_log.take_error()}")
        if meanwhile:
            meanwhile()
        llama_cpp.llama_synchronize(self.handle)
        outputs = sum(span.outputs for span in spans)
        logits = _rows(llama_cpp.llama_get_logits(self.handle) if outputs else None, outputs, self.vocabulary_size)
        rows, start = [], 0
        for span in spans:
            rows.append(logits[start : start + span.outputs])
            start += span.outputs
        return rows

    def keep_hidden(self) -> None:
        """From now on, keep each token's hidden state, which is what an MTP layer takes in."""
        llama_cpp.llama_set_embeddings_nextn(self.handle, True, False)

    def hidden(self) -> Rows:
        """A copy of the hidden states of the last batch, if that was of one sequence."""
        width = llama_cpp.llama_model_n_embd_out(self.model)
        return _rows(llama_cpp.llama_get_embeddings_nextn(self.handle), self._batch.n_tokens, width).copy()

    def cut(self, sequence: int, position: int) -> None:
        if not llama_cpp.llama_memory_seq_rm(self._memory, sequence, position, -1):
            raise ModelError(f"llama.cpp refused to cut a sequence at position {position}")

    def share(self, source: int, target: int, start: int, end: int) -> None:
        """Let the target own the source's cells in this range too, and its recurrent state. Nothing is copied."""
        llama_cpp.llama_memory_seq_cp(self._memory, source, target, start, end)

    def mark(self, sequence: int, position: int) -> Mark:
        """Note the sequence's present end, which is at this position. On a hybrid model only the latest mark holds."""
        if self.kind != "hybrid" or position == 0:
            return Mark(sequence, position, None)
        if not self._marks_on_device:
            return Mark(sequence, position, self.save(sequence, partial=True))
        # llama.cpp keeps one copy on the device for each sequence that is saved, so all go through the spare one.
        self.share(sequence, self.spare, 0, 0)
        recurrent = self._save(self.spare, _PARTIAL | llama_cpp.LLAMA_STATE_SEQ_FLAGS_ON_DEVICE)
        self.cut(self.spare, 0)
        return Mark(sequence, position, recurrent)

    def rewind(self, mark: Mark) -> None:
        flags = _PARTIAL | llama_cpp.LLAMA_STATE_SEQ_FLAGS_ON_DEVICE if self._marks_on_device else _PARTIAL
        if mark.recurrent is not None and not self._restore(mark.sequence, mark.recurrent, flags):
            raise ModelError("llama.cpp could not take back a draft")
        self.cut(mark.sequence, mark.position)

    def save(self, sequence: int, *, partial: bool = False) -> State:
        """The sequence's state, or with `partial` only the window or recurrent part that cutting cannot restore."""
        return self._save(sequence, _PARTIAL if partial else _WHOLE)

    def restore(self, sequence: int, state: State, *, partial: bool = False) -> bool:
        """False if the state does not fit, and the sequence must then be cut to nothing."""
        return self._restore(sequence, state, _PARTIAL if partial else _WHOLE)

    def _save(self, sequence: int, flags: int) -> State:
        state = np.empty(llama_cpp.llama_state_seq_get_size_ext(self.handle, sequence, flags), np.uint8)
        if not llama_cpp.llama_state_seq_get_data_ext(self.handle, _bytes_of(state), len(state), sequence, flags):
            raise ModelError("llama.cpp could not save a sequence")
        return state

    def _restore(self, sequence: int, state: State, flags: int) -> bool:
        return bool(llama_cpp.llama_state_seq_set_data_ext(self.handle, _bytes_of(state), len(state), sequence, flags))


def _rows(pointer: Any, count: int, width: int) -> Rows:
    if not count:
        return np.empty((0, width), np.float32)
    memory = (ctypes.c_float * (count * width)).from_address(ctypes.addressof(pointer.contents))
    return np.ndarray((count, width), np.float32, memoryview(memory))


def _bytes_of(state: State) -> "ctypes.Array[ctypes.c_uint8]":
    return ctypes.cast(state.ctypes.data, ctypes.POINTER(ctypes.c_uint8))  # type: ignore[return-value]
