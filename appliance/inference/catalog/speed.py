"""Measuring a model's speed on this box, and finding the settings that are faster here."""

import asyncio
import random
import time
import tomllib
from collections.abc import Callable
from statistics import median

from appliance.core.chat import ChatRequest, Message, Model, Reply, Sampling, whole_reply
from appliance.core.config.home import Home
from appliance.core.config.models import ModelConfig
from appliance.core.config.schema import Config
from appliance.core.errors import ModelError
from appliance.core.io.package_data import MODELS
from appliance.core.value import JsonObject, Value
from appliance.inference.engine.placement import GIB, Plan
from appliance.inference.engine.pool import Pool

_REQUEST_SECONDS = 4
"""About what one request should take, whatever the hardware."""
_MOST_READ, _MOST_WRITTEN = 4096, 256
_TYPICAL_READ, _TYPICAL_WRITTEN = 1000, 200
"""The tokens of one step of an agent, by which two settings are compared."""
_LEAST_GAIN = 1.05


class Speeds(Value):
    device: str
    notice: str | None
    plan: Plan
    load_seconds: float
    reading: float
    """Tokens a second, as are the next two."""
    writing: float
    together: float
    """Of four clients at once, added up."""

    @property
    def step_seconds(self) -> float:
        return _TYPICAL_READ / self.reading + _TYPICAL_WRITTEN / self.writing


async def measure(home: Home, config: Config, settings: ModelConfig, rounds: int) -> Speeds:
    """In a worker of its own, with no disk cache. Each figure is the median of the rounds."""
    engine = config.engine.model_copy(update={"disk_cache_mb": 0})
    pool = Pool(home, config.model_copy(update={"models": {"bench": settings}, "engine": engine}))
    texts = tomllib.loads((MODELS / "bench.toml").read_text(encoding="utf-8"))
    try:
        model, started = pool.model("bench"), time.perf_counter()
        await model.info()
        load_seconds = time.perf_counter() - started

        tokens_a_line = (await model.count_texts([_new_prompt(texts, 10)]))[0] // 10

        async def read(tokens: float) -> float:
            lines = max(int(min(tokens, _MOST_READ, settings.context / 2)) // tokens_a_line, 1)
            return _reading_speed(await _ask(model, _new_prompt(texts, lines), 1))

        # Short first tries say how long the measured requests should be. A GPU shows its speed only on a long one.
        to_read = _MOST_READ if model.plan and model.plan.gpu_layers else await read(100) * _REQUEST_SECONDS
        reading = median([await read(to_read) for _ in range(rounds)])
        questions = texts["writing"]
        pace = _writing_speed(await _ask(model, questions[-1], 8))
        length = int(min(max(pace * _REQUEST_SECONDS, 16), _MOST_WRITTEN, settings.context / 8))
        writing = median([_writing_speed(await _ask(model, questions[n % 4], length)) for n in range(rounds)])
        started = time.perf_counter()
        replies = await asyncio.gather(*(_ask(model, question, length // 2) for question in questions))
        together = sum(reply.usage.completion_tokens for reply in replies) / (time.perf_counter() - started)
        status = model.status()
        if not (model.plan and status.device and writing):
            raise ModelError("the model wrote too little to be timed")
        speeds = {"reading": reading, "writing": writing, "together": together, "load_seconds": load_seconds}
        return Speeds(device=status.device, notice=status.notice, plan=model.plan, **speeds)
    finally:
        await pool.close()


def worth_trying(settings: ModelConfig, plan: Plan) -> list[JsonObject]:
    """Changes that help on some boxes and hurt on others. A key that the owner has set is left alone."""
    changes: list[JsonObject] = []
    if plan.has_mtp and settings.draft and not settings.draft_model:
        changes.append({"mtp": not plan.uses_mtp})
    if plan.gpu_layers and plan.cpu_expert_layers:
        changes.append({"pin_experts": True})
    if plan.gpu_layers:
        changes.append({"batch": 2048})
    else:
        changes.append({"repack": False})
    if plan.gpu_layers and not plan.whole:
        changes.append({"cache_type": "q8_0"})
    if plan.cpu_expert_layers and plan.gpu_layers == plan.layers:
        changes.append({"expert_cache_mb": plan.gpu_bytes // 2 // 2**20})
    return [change for change in changes if not change.keys() & settings.model_fields_set]


def tune(
    settings: ModelConfig, first: Speeds, measured: Callable[[ModelConfig], Speeds], tell: Callable[[str], None]
) -> tuple[JsonObject, Speeds]:
    """Try each change on top of those that have won, and return those with their speeds."""
    kept: JsonObject = {}
    best = first
    for change in worth_trying(settings, first.plan):
        ((key, value),) = change.items()
        name = f"{key} = {str(value).lower()}"
        try:
            speeds = measured(settings.model_copy(update=kept | change))
        except ModelError as error:
            tell(f"{name} does not work here: {error}")
            continue
        gain = best.step_seconds / speeds.step_seconds
        verdict = "kept" if gain >= _LEAST_GAIN else "not kept"
        tell(f"{name}: reads {speeds.reading:.0f}, writes {speeds.writing:.1f}; {gain:.2f} times as fast, {verdict}")
        if gain >= _LEAST_GAIN:
            kept, best = kept | change, speeds
    return kept, best


def limit_of(plan: Plan) -> str:
    """What holds this model's speed back, and what would lift that."""
    if plan.whole:
        return (
            "The whole model is on the GPU, so the speed of the GPU's memory limits writing. A smaller file is faster."
        )
    if not plan.gpu_layers:
        return (
            "The model runs on the CPU. The speed of the box's memory limits writing, and the cores limit reading. "
            f"A GPU with {plan.whole_bytes / GIB + 1:.1f} GB free would hold all of it."
        )
    off = f"{plan.layers - plan.gpu_layers} of {plan.layers} layers"
    if plan.gpu_layers == plan.layers:
        off = f"The experts of {plan.cpu_expert_layers} layers"
    return (
        f"{off} are off the GPU, so the box's own memory limits writing, and the link to the card limits reading. "
        f"The GPU is {(plan.whole_bytes - plan.gpu_bytes) / GIB:.1f} GB short. A shorter `context` makes room."
    )


def _new_prompt(texts: JsonObject, lines: int) -> str:
    """It begins differently each time, so none of it comes from the cache."""
    first = random.randrange(10**6)
    rows = (texts["line"].format(number=first + row, room=row % 7, weight=row % 29) for row in range(lines))
    return "\n".join([*rows, texts["reading"]])


async def _ask(model: Model, question: str, tokens: int) -> Reply:
    messages = (Message(role="user", content=question),)
    request = ChatRequest(messages=messages, max_tokens=tokens, reasoning_tokens=0, sampling=Sampling(seed=0))
    return await whole_reply(model.generate(request))


def _reading_speed(reply: Reply) -> float:
    assert reply.effort
    return (reply.usage.prompt_tokens - reply.usage.cached_tokens) / reply.effort.prompt_seconds


def _writing_speed(reply: Reply) -> float:
    """A reply's first token comes out of the prompt's last step."""
    assert reply.effort
    seconds = reply.effort.generation_seconds
    return (reply.usage.completion_tokens - 1) / seconds if seconds else 0
