"""Time the worker's own work for each token that a GPU would wait for: the part between two steps.

Give it a model with a large vocabulary. The flat logits of random weights are the sampler's worst case.
"""

import argparse
import ctypes
import itertools
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from statistics import median
from typing import Any

import llama_cpp
import numpy as np

from appliance.core.chat import ChatRequest, Message, Piece, Sampling, ToolSpec
from appliance.core.config.models import EngineConfig, ModelConfig
from appliance.inference.dialects.speaker import Speaker
from appliance.inference.engine import frames
from appliance.inference.engine.cache import Cache
from appliance.inference.engine.disk_cache import DiskCache
from appliance.inference.engine.drafting import Drafting
from appliance.inference.engine.drafts import MOST_STEP_TOKENS, Costs
from appliance.inference.engine.frames import Load
from appliance.inference.engine.llama_context import Rows
from appliance.inference.engine.loading import load
from appliance.inference.engine.runner import Runner
from scripts.bench.workloads import inventory

_NOTE = {"type": "object", "properties": {"text": {"type": "string", "minLength": 4000}}, "required": ["text"]}
_REQUESTS: dict[str, dict[str, Any]] = {
    "Text, greedy": {"sampling": Sampling(temperature=0)},
    "Text, top-k and top-p": {"sampling": Sampling(temperature=0.7, top_k=20, top_p=0.8, min_p=0)},
    "Text, top-p alone": {"sampling": Sampling(temperature=1, top_k=0, top_p=0.9, min_p=0)},
    "Text, no filter": {"sampling": Sampling(temperature=1, top_k=0, top_p=1, min_p=0)},
    "Schema-bound JSON": {"json_schema": _NOTE},
    "A tool call": {"tools": (ToolSpec(name="note", parameters=_NOTE),), "tool_choice": "required"},
}


class Stopwatch:
    """Adds up this thread's CPU time inside llama_decode, and from its return until the wait for the device."""

    def __init__(self, vocabulary_size: int) -> None:
        self.computing = self.overlapped = self._returned = 0.0
        self.recorded: dict[int, Rows] = {}
        """The logits at each position of the reply."""
        self.replaying = False
        """Hand over the recorded logits without computing, as a GPU would with the CPU's caches left as they were."""
        self._logits = np.zeros((MOST_STEP_TOKENS + 64, vocabulary_size), np.float32)
        self._decode, self._synchronize = llama_cpp.llama_decode, llama_cpp.llama_synchronize
        self._get_logits = llama_cpp.llama_get_logits
        pointer = self._logits.ctypes.data_as(ctypes.POINTER(ctypes.c_float))
        llama_cpp.llama_decode, llama_cpp.llama_synchronize = self.decode, self.synchronize
        llama_cpp.llama_get_logits = lambda context: pointer

    def decode(self, context: Any, batch: Any) -> int:
        started, result = time.thread_time(), 0
        wanted = [batch.pos[at] for at in range(batch.n_tokens) if batch.logits[at]]
        if not self.replaying and (result := self._decode(context, batch)) == 0 and wanted:
            rows = np.ctypeslib.as_array(self._get_logits(context), (len(wanted), self._logits.shape[1]))
            self.recorded.update(zip(wanted, rows.copy(), strict=True))
        for row, position in zip(self._logits, wanted, strict=False):
            row[:] = self.recorded.get(position, 0)
        self._returned = time.thread_time()
        self.computing += self._returned - started
        return int(result)

    def synchronize(self, context: Any) -> None:
        self.overlapped += time.thread_time() - self._returned
        self._synchronize(context)


def measure(path: Path, rounds: int, sequences: int, tokens: int, folder: Path) -> dict[str, list[float]]:
    """By kind of reply, the milliseconds for a token: first as it is computed, and then in each replay."""
    config = ModelConfig(path=path, context=16384)
    loaded = load(Load(cache=folder / "cache", model=config, engine=EngineConfig(sequences=sequences)))
    speaker, watch = Speaker(loaded.model, config), Stopwatch(loaded.context.vocabulary_size)

    def emit(id_: int, piece: Piece | Exception) -> None:
        if isinstance(piece, Exception):
            raise piece
        frames.encode(piece)

    cache = Cache(loaded.context, DiskCache(folder, loaded.fingerprint, 0))
    drafting = Drafting(Costs.on_gpu(), None, hybrid=loaded.context.kind == "hybrid")
    runner = Runner(loaded.context, cache, emit, seats=sequences, drafting=drafting, flush_on_gpu=lambda: None)
    messages = (Message(role="user", content=f"{inventory(160, seed=0)}\nWrite a long story about these boxes."),)
    times: dict[str, list[float]] = defaultdict(list)
    for name, round_ in itertools.product(_REQUESTS, range(1 + rounds)):
        request = ChatRequest(messages=messages, max_tokens=tokens, reasoning_tokens=0, **_REQUESTS[name])
        sampling = request.sampling.over(speaker.sampling).over(Sampling(seed=0))
        turns = [speaker.begin(request, config.context) for _ in range(sequences)]
        jobs = [runner.submit(id(turn), turn, sampling, request.max_tokens, background=False) for turn in turns]
        watch.replaying = False
        while any(job.prompted_at is None for job in jobs):
            runner.step()
        written = sum(len(job.tokens) for job in jobs)
        started, watch.computing, watch.overlapped, watch.replaying = time.thread_time(), 0.0, 0.0, round_ > 0
        while runner.busy:
            runner.step()
        waited_for = time.thread_time() - started - watch.computing - watch.overlapped
        times[name].append(1000 * waited_for / (sum(len(job.tokens) for job in jobs) - written))
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--sequences", type=int, default=1, help="replies that are written together")
    parser.add_argument("--tokens", type=int, default=200, help="of each reply")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        times = measure(options.model, options.rounds, options.sequences, options.tokens, Path(folder))
    print("| Reply | After a step on the CPU | With the step skipped |\n|---|---|---|")
    for name, (computed, *replayed) in times.items():
        print(f"| {name} | {computed:.2f} ms | {median(replayed):.2f} ms |")


if __name__ == "__main__":
    main()
