"""Time the worker's own work for each token: all of a step but llama.cpp's computing.

Give it a model with a large vocabulary. Random weights do, and their flat logits are the sampler's worst case.
"""

import argparse
import tempfile
import time
from collections.abc import Sequence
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
from appliance.inference.engine.drafts import Costs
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
    """Stands in for llama_decode, and adds up the time spent in it."""

    def __init__(self) -> None:
        self.seconds = 0.0
        self._decode = llama_cpp.llama_decode

    def __call__(self, context: Any, batch: Any) -> int:
        started = time.perf_counter()
        result = self._decode(context, batch)
        llama_cpp.llama_synchronize(context)
        self.seconds += time.perf_counter() - started
        return int(result)


def measure(path: Path, rounds: int, folder: Path) -> dict[str, Sequence[float]]:
    config = ModelConfig(path=path, threads=1)
    loaded, replies = load(path, config, seats=4), []
    speaker = Speaker(loaded.model, config)
    llama_cpp.llama_decode = computing = Stopwatch()

    def emit(id_: int, piece: Piece | Exception) -> None:
        if isinstance(piece, Exception):
            raise piece
        frames.encode(piece)
        if isinstance(piece, Reply):
            replies.append(piece)

    cache = Cache(loaded.context, DiskCache(folder, loaded.fingerprint, 0))
    runner = Runner(loaded.context, cache, emit, seats=4, costs=Costs(slope=0.02))
    messages = (Message(role="user", content=inventory(160, seed=0)),)
    times: dict[str, list[float]] = {name: [] for name in _REQUESTS}
    for _ in range(rounds):
        for name, settings in _REQUESTS.items():
            request = ChatRequest(messages=messages, max_tokens=200, reasoning_tokens=0, **settings)
            turn = speaker.begin(request, config.context)
            runner.submit(1, turn, request.sampling.over(speaker.sampling), request.max_tokens, background=False)
            started, computing.seconds = time.perf_counter(), 0.0
            while runner.busy:
                runner.step()
            own = time.perf_counter() - started - computing.seconds
            times[name].append(1000 * own / replies[-1].usage.completion_tokens)
    return dict(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for name, times in measure(options.model, options.rounds, Path(folder)).items():
            print(f"| {name} | {median(times):.2f} ms |")


if __name__ == "__main__":
    main()
