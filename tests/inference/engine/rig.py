"""The worker's engine in the test's own process, with a check of every row of logits that it samples from."""

import itertools
import random
from collections import defaultdict

import numpy as np
import pytest

from appliance.core.chat import Message, Reply, Sampling, TextDelta
from appliance.core.config.models import EngineConfig, ModelConfig
from appliance.inference.engine.cache import Cache
from appliance.inference.engine.disk_cache import DiskCache
from appliance.inference.engine.drafting import Drafting
from appliance.inference.engine.drafts import Costs
from appliance.inference.engine.frames import Load
from appliance.inference.engine.llama_context import Context, Shape, Span
from appliance.inference.engine.loading import load
from appliance.inference.engine.runner import Runner
from appliance.inference.engine.tokens import common_length
from tests.inference.engine.tiny import ARCHITECTURES

GREEDY = Sampling(temperature=0)
CPU_ROUNDING = 0.05
"""In standard deviations of the logits."""
GPU_ROUNDING = {"plain": 0.15, "window": 0.15, "hybrid": 0.4}
"""A GPU multiplies with 10 bits of mantissa. test_rounding.py holds these between that and one wrong token."""


def quickly_on(quick):
    """For a long test whose subject is the same on every kind of model: the other kinds run only with --slow."""
    kinds = [pytest.param(kind, marks=() if kind == quick else pytest.mark.slow) for kind in ARCHITECTURES]
    return pytest.mark.parametrize("kind", kinds)


def text(length, seed):
    return random.Random(seed).choices(range(256), k=length)


class BareTurn:
    """A reply with no language. `script` forces tokens at given places, and `hints` is guessed at every place."""

    done = False

    def __init__(self, prompt, boundaries=(), script=None, hints=()):
        self.prompt, self.boundaries = prompt, [*boundaries, len(prompt) - 3]
        self.script, self.hints, self.tokens = script or {}, list(hints), []

    def forced(self):
        return self.script.get(len(self.tokens), [])

    def guess(self):
        return self.hints[len(self.tokens) :][:6]

    def bias(self):
        return {}

    def is_plain(self, token):
        return not (self.script or self.hints)

    def allowed(self, tokens):
        return len(tokens)

    def accept(self, token):
        self.tokens.append(token)
        return [TextDelta(text=f"{token} ")]

    def finish(self):
        return [], Reply(message=Message(role="assistant"), finish="length")


class FixedCosts(Costs):
    """Fixed, so that what is drafted does not hang on the test machine's timing."""

    def observe(self, size, seconds):
        pass


class Rig:
    def __init__(
        self,
        path,
        folder,
        *,
        context=1024,
        seats=4,
        draft=True,
        disk_bytes=2**26,
        as_gpu=False,
        costs=None,
        prices=None,
        **settings,
    ):
        """Its clock counts the steps, each as a hundredth of a second."""
        self.now = 1.0
        model = ModelConfig(path=path, context=context, threads=1, **settings)
        self.loaded = loaded = load(Load(cache=folder, model=model, engine=EngineConfig(sequences=seats)))
        self.disk = DiskCache(folder, loaded.fingerprint, disk_bytes)
        self.cache = Cache(loaded.context, self.disk, prices)
        drafting = Drafting(costs or FixedCosts(slope=0.01), loaded.drafter, hybrid=loaded.context.kind == "hybrid")
        self.runner = Runner(
            loaded.context,
            self.cache,
            self._receive,
            seats=seats,
            drafting=drafting if draft else None,
            flush_on_gpu=(lambda: None) if as_gpu or loaded.on_gpu else None,
            clock=lambda: self.now,
        )
        self.pieces = defaultdict(list)
        self.finished = []
        self.sampled_from = []
        self.computed = 0
        self._ids = itertools.count(1)
        compute = self.loaded.context.compute

        def counting(spans, meanwhile=None):
            logits = compute(spans, meanwhile)
            self.now += 0.01
            self.computed += 0 if logits is None else sum(len(span.tokens) for span in spans)
            return logits

        self.loaded.context.compute = counting

    def submit(self, turn, tokens=8, sampling=GREEDY, background=False, viewer=None, person=None):
        id_ = next(self._ids)
        job = self.runner.submit(id_, turn, sampling, tokens, background, viewer=viewer, person=person)
        choose = job.sampler.choose

        def recording(logits, mask=None):
            self.sampled_from.append((list(job.tokens), logits.copy()))
            return choose(logits, mask)

        job.sampler.choose = recording
        return id_

    def run(self):
        for _ in range(20_000):
            if not self.runner.busy:
                return
            self.runner.step()
        raise AssertionError("the engine makes no progress")

    def ask(self, turn, tokens=8, sampling=GREEDY, person=None):
        id_ = self.submit(turn, tokens, sampling, person=person)
        self.run()
        return self.pieces[id_][-1]

    def rest(self):
        while self.cache.unsaved:
            self.cache.save_shared()
        self.disk.flush()

    @property
    def rounding(self):
        return GPU_ROUNDING[self.loaded.context.kind] if self.loaded.on_gpu else CPU_ROUNDING

    def agrees(self, turn, other):
        """Whether this rig's greedy reply is the other's, at least until two tokens are tied within the rounding."""
        same = common_length(turn.tokens, other.tokens)
        if same == len(turn.tokens) == len(other.tokens):
            return True
        logits = next(row for tokens, row in self.sampled_from if tokens == turn.prompt + turn.tokens[:same])
        return logits[turn.tokens[same]] - logits[other.tokens[same]] < 2 * self.rounding * logits.std()

    def worst_error(self):
        """The farthest that any row of logits was from a cold computation of its history, in standard deviations."""
        cold = Context(self.loaded.model, Shape(self.loaded.context.size, sequences=1, outputs=1, threads=1))
        worst, held = 0.0, []
        for tokens, logits in sorted(self.sampled_from, key=lambda row: row[0]):
            if tokens[: len(held)] != held:
                cold.cut(0, 0)
                held = []
            for at in range(len(held), len(tokens), cold.batch_size):
                expected = cold.compute([Span(0, at, tokens[at : at + cold.batch_size], 1)])[0][0].copy()
            held = tokens
            worst = max(worst, float(np.abs(logits - expected).max() / expected.std()))
        cold.close()
        return worst

    def _receive(self, id_, piece):
        self.pieces[id_].append(piece)
        if isinstance(piece, Reply | Exception):
            self.finished.append(id_)
