"""Measuring a model's speed on this box, in a worker of its own."""

import asyncio
import tomllib
from functools import cache
from importlib import resources
from time import perf_counter

from appliance.core.chat import ChatRequest, Message, Reply, Sampling, whole_reply
from appliance.core.errors import ModelError
from appliance.core.io.package_data import MODELS
from appliance.core.value import Value
from appliance.inference.engine import frames
from appliance.inference.engine.placement import GIB, Plan
from appliance.inference.engine.process import ModelWorker

_REQUEST_SECONDS = 2
"""About what one request should take, whatever the hardware."""
_LEAST_READ, _MOST_READ, _MOST_WRITTEN = 100, 4400, 256
_CHARACTERS_A_TOKEN = 4
_TYPICAL_READ, _TYPICAL_WRITTEN = 2000, 300
"""The tokens of one step of an agent, by which two settings are compared."""


class Speeds(Value):
    device: str
    notice: str | None
    plan: Plan
    load_seconds: float
    reading: float
    """Tokens a second, as are the next two."""
    writing: float
    together: float | None = None
    """Of four clients at once, added up."""

    @property
    def step_seconds(self) -> float:
        return _TYPICAL_READ / self.reading + _TYPICAL_WRITTEN / self.writing


class _Texts(Value):
    question: str
    passages: list[str]
    writing: list[str]


async def measure(setup: frames.Load, *, together: bool = False) -> Speeds:
    engine, started = setup.engine.model_copy(update={"disk_cache_mb": 0}), perf_counter()
    worker = await ModelWorker.start(setup.path.stem, setup.model_copy(update={"engine": engine}))
    try:
        load_seconds, texts, window = perf_counter() - started, _texts(), setup.model.context
        # A GPU shows its speed only on a long prompt. On a CPU, a first try says how long a prompt it has time for.
        to_read = _MOST_READ if worker.plan.gpu_layers else _LEAST_READ
        reading = await _read(worker, min(to_read, window // 2), "1")
        if not worker.plan.gpu_layers and (longer := min(reading * _REQUEST_SECONDS, _MOST_READ)) > 2 * to_read:
            reading = await _read(worker, int(min(longer, window // 2)), "2")
        pace = _writing_speed([await _ask(worker, texts.writing[-1], 8)])
        length = int(min(max(pace * _REQUEST_SECONDS, 16), _MOST_WRITTEN, window / 8))
        if not (writing := _writing_speed([await _ask(worker, question, length) for question in texts.writing[:2]])):
            raise ModelError("the model wrote too little to be timed")
        started = perf_counter()
        replies = await asyncio.gather(*(_ask(worker, question, length) for question in texts.writing if together))
        return Speeds(
            device=worker.ready.device,
            notice=worker.ready.notice,
            plan=worker.plan,
            load_seconds=load_seconds,
            reading=reading,
            writing=writing,
            together=sum(reply.usage.completion_tokens for reply in replies) / (perf_counter() - started) or None,
        )
    finally:
        await worker.kill()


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


@cache
def _texts() -> _Texts:
    return _Texts.model_validate(tomllib.loads((MODELS / "bench.toml").read_text(encoding="utf-8")))


@cache
def varied_text() -> str:
    """Prose in several languages, between pieces of this program's code. Dull text would use few experts."""
    files = sorted((file for file in resources.files(__package__).iterdir() if file.name.endswith(".py")), key=str)
    pieces = (file.read_text(encoding="utf-8")[-1500:] for file in files if file.name != "__init__.py")
    return "\n\n".join(part for pair in zip(_texts().passages, pieces, strict=False) for part in pair)


async def _read(worker: ModelWorker, tokens: int, label: str) -> float:
    """Each label begins the prompt differently, so none of it comes from the cache."""
    text = varied_text()[: tokens * _CHARACTERS_A_TOKEN]
    (counted,) = await worker.count(frames.CountTexts(texts=[text]))
    reply = await _ask(worker, f"{label}. {text[: len(text) * tokens // counted]}\n\n{_texts().question}", 1)
    assert reply.effort
    return (reply.usage.prompt_tokens - reply.usage.cached_tokens) / reply.effort.prompt_seconds


async def _ask(worker: ModelWorker, question: str, tokens: int) -> Reply:
    messages = (Message(role="user", content=question),)
    request = ChatRequest(messages=messages, max_tokens=tokens, reasoning_tokens=0, sampling=Sampling(seed=0))
    return await whole_reply(worker.generate(request))


def _writing_speed(replies: list[Reply]) -> float:
    """A reply's first token comes out of the prompt's last step."""
    seconds = sum(reply.effort.generation_seconds for reply in replies if reply.effort)
    return sum(reply.usage.completion_tokens - 1 for reply in replies) / seconds if seconds else 0
