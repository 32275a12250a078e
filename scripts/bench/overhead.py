"""Time the worker's own work for each token: what a GPU would wait for, and what is done while it computes.

Give it a model with a large vocabulary. Random weights do, and their flat logits are the sampler's worst case.
"""

import argparse
import tempfile
import time
from pathlib import Path
from statistics import median
from typing import Any

import llama_cpp

from appliance.core.chat import ChatRequest, Message, Piece, Reply, Sampling, ToolSpec
from appliance.core.config.models import ModelConfig
from appliance.inference.dialects.speaker import Speaker
from appliance.inference.engine import frames
from appliance.inference.engine.cache import Cache
from appliance.inference.engine.disk_cache import DiskCache
from appliance.inference.engine.drafting import Drafting
from appliance.inference.engine.drafts import Costs
from appliance.inference.engine.frames import Load
from appliance.inference.engine.loading import load
from appliance.inference.engine.runner import Runner
from scripts.bench.workloads import inventory

_NOTE = {"type": "object", "properties": {"text": {"type": "string", "minLength": 4000}}, "required": ["text"]}
_REQUESTS: dict[str, dict[str, Any]] = {
    "Text, greedy": {"sampling": Sampling(temperature=0)},
    "Text, the family's sampling": {},
    "Text, top-p alone": {"sampling": Sampling(temperature=1, top_k=0, top_p=0.9, min_p=0)},
    "Text, no filter": {"sampling": Sampling(temperature=1, top_k=0, top_p=1, min_p=0)},
    "Schema-bound JSON": {"json_schema": _NOTE},
    "A tool call": {"tools": (ToolSpec(name="note", parameters=_NOTE),), "tool_choice": "required"},
    "A pattern that needs a mask for each token": {"pattern": "[0-9]{4000}"},
}


class Stopwatch:
    """Adds up this thread's CPU time inside llama_decode, and from its return until the wait for the device."""

    def __init__(self) -> None:
        self.computing = self.overlapped = self._returned = 0.0
        self._decode, self._synchronize = llama_cpp.llama_decode, llama_cpp.llama_synchronize
        llama_cpp.llama_decode, llama_cpp.llama_synchronize = self.decode, self.synchronize

    def decode(self, context: Any, batch: Any) -> int:
        started = time.thread_time()
        result = self._decode(context, batch)
        self._returned = time.thread_time()
        self.computing += self._returned - started
        return int(result)

    def synchronize(self, context: Any) -> None:
        self.overlapped += time.thread_time() - self._returned
        self._synchronize(context)


def measure(path: Path, rounds: int, folder: Path) -> dict[str, list[tuple[float, float]]]:
    """For each kind of reply and each round, the milliseconds that a GPU would wait for, and those beside it."""
    config = ModelConfig(path=path, threads=1)
    loaded, replies = load(Load(cache=folder, model=config)), []
    speaker = Speaker(loaded.model, config)
    watch = Stopwatch()

    def emit(id_: int, piece: Piece | Exception) -> None:
        if isinstance(piece, Exception):
            raise piece
        frames.encode(piece)
        if isinstance(piece, Reply):
            replies.append(piece)

    cache = Cache(loaded.context, DiskCache(folder, loaded.fingerprint, 0))
    drafting = Drafting(Costs(slope=0.03), None, hybrid=loaded.context.kind == "hybrid")
    runner = Runner(loaded.context, cache, emit, seats=4, drafting=drafting, flush_on_gpu=lambda: None)
    messages = (Message(role="user", content=inventory(160, seed=0)),)
    times: dict[str, list[tuple[float, float]]] = {name: [] for name in _REQUESTS}
    for _ in range(rounds):
        for name, settings in _REQUESTS.items():
            request = ChatRequest(messages=messages, max_tokens=200, reasoning_tokens=0, **settings)
            turn = speaker.begin(request, config.context)
            runner.submit(1, turn, request.sampling.over(speaker.sampling), request.max_tokens, background=False)
            started, watch.computing, watch.overlapped = time.thread_time(), 0.0, 0.0
            while runner.busy:
                runner.step()
            waited_for = time.thread_time() - started - watch.computing - watch.overlapped
            tokens = replies[-1].usage.completion_tokens
            times[name].append((1000 * waited_for / tokens, 1000 * watch.overlapped / tokens))
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for name, times in measure(options.model, options.rounds, Path(folder)).items():
            waited_for, overlapped = (median(column) for column in zip(*times, strict=True))
            print(f"| {name} | {waited_for:.2f} ms | {overlapped:.2f} ms |")


if __name__ == "__main__":
    main()
