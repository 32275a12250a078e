"""Count what guessing gains and wastes on a trained model's own replies, with steps priced as on a GPU.

The model writes each reply once, on this machine. The engine then writes them again from that record, on a device that
computes nothing and charges made-up prices. So the counts are real, and the speeds are only as good as the prices.
"""

import argparse
import json
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import numpy as np

from appliance.core.chat import ChatRequest, Message, Reply, Sampling, TextDelta
from appliance.core.config.models import ModelConfig
from appliance.inference.dialects.speaker import Speaker
from appliance.inference.engine.cache import Cache
from appliance.inference.engine.disk_cache import DiskCache
from appliance.inference.engine.drafting import Drafting
from appliance.inference.engine.drafts import Costs
from appliance.inference.engine.frames import Load
from appliance.inference.engine.llama_context import Context, Mark, Rows, Span
from appliance.inference.engine.loading import load
from appliance.inference.engine.runner import Runner
from appliance.inference.turn import Turn
from scripts.bench.workloads import cases

_GREEDY = Sampling(temperature=0)
_PUZZLE = "A shop sells pens at 3 for 2.40 and pads at 1.15 each. What do 14 pens and 5 pads cost, with 20% tax?"
Written = tuple[list[int], list[int]]
"""A prompt and its reply."""


@dataclass(frozen=True)
class Prices:
    """As multiples of a step of one token."""

    row: float
    """Each further token of a step, up to the ninth. Later ones cost an eighth of this."""
    changes: tuple[float, float]
    """What the first and the second step at a new size cost more."""


CARDS = {
    "no cost for a change": Prices(0.03, (0, 0)),
    "a cheap change": Prices(0.05, (0.3, 0.3)),
    "a dear change": Prices(0.08, (0.9, 0.7)),
}


class PricedDevice:
    """Stands in for a `Context`. llama.cpp builds its graph anew whenever a step's size changes."""

    kind, size, batch_size, spare = "plain", 2**16, 2**16, 2

    def __init__(self, prices: Prices) -> None:
        self.text: list[int] = []
        self.now = 0.0
        self.steps = self.rebuilds = 0
        self._prices, self._size, self._age = prices, 0, 0

    def compute(self, spans: Sequence[Span], meanwhile: Callable[[], None]) -> list[Rows]:
        (span,) = spans
        size, prices = len(span.tokens), self._prices
        self._size, self._age = size, self._age + 1 if size == self._size else 0
        if span.position:
            self.now += (
                1 + prices.row * (min(size - 1, 8) + max(size - 9, 0) / 8) + sum(prices.changes[self._age :][:1])
            )
            self.steps += 1
            self.rebuilds += self._age == 0
        meanwhile()
        following = self.text[span.position + size - span.outputs + 1 :][: span.outputs]
        rows = np.zeros((span.outputs, max(self.text) + 1), np.float32)
        rows[range(len(following)), following] = 1
        return [rows]

    def mark(self, sequence: int, position: int) -> Mark:
        return Mark(sequence, position, None)

    def cut(self, sequence: int, position: int) -> None:
        pass


class FreeText:
    """Implements `Turn`, with no grammar."""

    done, boundaries = False, ()

    def __init__(self, prompt: list[int]) -> None:
        self.prompt = prompt

    def forced(self) -> list[int]:
        return []

    guess = forced

    def bias(self) -> Mapping[int, float]:
        return {}

    def is_plain(self, token: int) -> bool:
        return True

    def allowed(self, tokens: Sequence[int]) -> int:
        return len(tokens)

    def mask(self) -> None:
        return None

    def accept(self, token: int) -> list[TextDelta]:
        return []

    def finish(self) -> tuple[list[TextDelta], Reply]:
        return [], Reply(message=Message(role="assistant"), finish="length")


def replay(replies: Sequence[Written], prices: Prices, *, guessing: bool) -> dict[str, float]:
    device, ended = PricedDevice(prices), list[Any]()
    context = cast(Context, device)
    drafting = Drafting(Costs.on_gpu(), None, hybrid=False) if guessing else None
    for prompt, reply in replies:
        numbers = {token: number for number, token in enumerate(dict.fromkeys(prompt + reply))}
        device.text = [numbers[token] for token in prompt + reply]
        runner = Runner(
            context,
            Cache(context, DiskCache(Path("/nonexistent"), "", 0)),
            lambda _, piece: ended.append(piece),
            seats=1,
            drafting=drafting,
            flush_on_gpu=lambda: None,
            clock=lambda: device.now,
        )
        runner.submit(1, FreeText(device.text[: len(prompt)]), _GREEDY, len(reply), background=False)
        while runner.busy:
            runner.step()
    efforts = [piece.effort for piece in ended if isinstance(piece, Reply) and piece.effort]
    wasted = sum(effort.drafted_tokens - effort.accepted_tokens for effort in efforts)
    return {"steps": device.steps, "rebuilds": device.rebuilds, "wasted": wasted, "time": device.now}


def record(config: ModelConfig, tokens: int, folder: Path) -> dict[str, list[Written]]:
    loaded = load(Load(cache=folder / "cache", model=config))
    speaker, cache = Speaker(loaded.model, config), Cache(loaded.context, DiskCache(folder, "", 0))
    runner = Runner(loaded.context, cache, lambda *_: None, seats=4, drafting=None)
    bodies = {name: [case[0]["messages"] for case in cases(name)[:2]] for name in ("prose", "rewrite")}
    bodies["thinking"] = [[{"role": "user", "content": _PUZZLE}], bodies["prose"][0][1:]]
    replies: dict[str, list[Written]] = {name: [] for name in bodies}
    for name, conversations in bodies.items():
        for messages in conversations:
            request = ChatRequest.model_validate(
                {"messages": messages, "reasoning_tokens": 9999 * (name == "thinking")}
            )
            turn = _Noting(speaker.begin(request, config.context))
            replies[name].append((list(turn.prompt), turn.written))
            runner.submit(id(turn), cast(Turn, turn), _GREEDY, tokens, background=False)
    while runner.busy:
        runner.step()
    return replies


class _Noting:
    def __init__(self, turn: Turn) -> None:
        self._turn, self.written = turn, list[int]()

    def accept(self, token: int) -> list[TextDelta]:
        self.written.append(token)
        return self._turn.accept(token)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._turn, name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--replies", type=Path, required=True, help="a file to keep them in, or to take them from")
    parser.add_argument("--tokens", type=int, default=300, help="the most of each reply")
    parser.add_argument("--threads", type=int)
    options = parser.parse_args()
    if not options.replies.exists():
        with tempfile.TemporaryDirectory() as folder:
            config = ModelConfig(path=options.model.resolve(), threads=options.threads, context=4096)
            options.replies.write_text(json.dumps(record(config, options.tokens, Path(folder))))
    print("| Work | Prices | Tokens | Steps | Rebuilt graphs | Wasted rows | Speed |\n|---|---|---|---|---|---|---|")
    for name, replies in json.loads(options.replies.read_text()).items():
        for card, prices in CARDS.items():
            plain, guessed = (replay(replies, prices, guessing=guessing) for guessing in (False, True))
            counts = (plain["steps"], guessed["steps"], guessed["rebuilds"], guessed["wasted"])
            print(f"| {name} | {card} | {' | '.join(map(str, counts))} | {plain['time'] / guessed['time']:.2f} |")


if __name__ == "__main__":
    main()
