"""How fast a model writes on this box: measured at each load, and steady from one load to the next."""

from contextlib import suppress
from pathlib import Path
from time import perf_counter

from appliance.core.io.files import save
from appliance.inference.engine.llama_context import Context, Span

_STEPS = 6
_PATIENCE_SECONDS = 0.5
_LEAST_RISE = 1.3
_THINKING_SECONDS = 120
_THINKING_BUDGETS = (1024, 2048, 4096, 8192, 16384)


def measure_pace(context: Context) -> float:
    """Tokens a second, by the quickest of a few steps in an empty context. Other work can only slow a step."""
    times: list[float] = []
    while len(times) < _STEPS and (len(times) < 2 or sum(times) < _PATIENCE_SECONDS):
        started = perf_counter()
        context.compute([Span(0, len(times), [0], 1)])
        times.append(perf_counter() - started)
    context.cut(0, 0)
    return 1 / min(times)


def steadied(measured: float, record: Path) -> float:
    """The figure on record, unless this one is clearly higher: then the box was busy when that one was taken."""
    with suppress(OSError, ValueError):
        if (known := float(record.read_text())) * _LEAST_RISE > measured:
            return known
    pace = float(f"{measured:.3g}")
    with suppress(OSError):
        save(record, str(pace).encode())
    return pace


def thinking_budget(pace: float) -> int:
    """For a model with no `reasoning_tokens` of its own."""
    return max(
        (tokens for tokens in _THINKING_BUDGETS if tokens <= pace * _THINKING_SECONDS), default=_THINKING_BUDGETS[0]
    )
