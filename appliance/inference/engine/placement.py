"""Where each part of a model goes, and how long a window it gets. Pure functions of measured sizes.

Attention and dense weights are read for every token, and an expert for only a few. So experts leave the card first,
and whole layers only after all of them. llama-server's `--fit` has the same order and the same margin.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from appliance.core.chat import Tuning
from appliance.core.value import Value

GIB = 2**30
MARGIN = GIB
"""Left free on each GPU, for what its libraries allocate as they go, and for a desktop on the same card."""
CONTEXTS = (65536, 32768, 16384, 8192, 4096, 2048)
_SHORTEST_ON_GPU = 8192
_LONGEST_WITH_SPILLED_EXPERTS = 32768
"""Each further token of the window pushes more experts off the card."""
_LONGEST_ON_CPU = 16384
"""A CPU takes many minutes to read more than this, however much memory it has."""
Where = Literal["gpu", "experts", "layers", "cpu"]
"""A model is all on the GPU, or but for some experts, or but for some layers, or not at all."""


@dataclass(frozen=True)
class Layer:
    dense: int
    """Bytes of its weights but the experts, and of its share of the cache."""
    experts: int = 0


@dataclass(frozen=True)
class Sizes:
    """In bytes, for one length of window."""

    layers: tuple[Layer, ...]
    """The output is the last."""
    working: int = 0
    """The buffers for computing, which each GPU in use needs."""
    beside: int = 0
    """The drafter, which goes on the first GPU."""
    projector: int = 0
    """It goes there too, unless that would push a layer off. Images are far rarer than tokens."""
    expert_cache: int = 0
    """Wanted on the first GPU if any experts stay in the box's memory."""


@dataclass(frozen=True)
class Placement:
    split: tuple[int, ...] = ()
    """The layers on each GPU. Together they are the model's last layers."""
    cpu_expert_layers: int = 0
    """The experts of this many first layers stay in the box's memory."""
    projector_on_cpu: bool = False

    @property
    def gpu_layers(self) -> int:
        return sum(self.split)


class Plan(Value):
    """A placement with what it costs, as `models fit` shows it."""

    context: int
    layers: int
    gpu_layers: int
    cpu_expert_layers: int
    devices: dict[str, int]
    """The layers on each GPU in use."""
    gpu_bytes: int
    host_bytes: int
    whole_bytes: int
    """What the GPUs would have to hold for nothing to stay behind."""
    projector_on_cpu: bool = False
    fits: bool = True
    """False if the owner's settings put more on a GPU than it has room for."""
    has_experts: bool = False
    has_mtp: bool = False
    uses_mtp: bool = False
    expert_bytes: int = 0
    """What its experts take of the GPUs, with their cache."""
    sequences: int = 4
    tuning: Tuning | None = None
    tuning_key: str = ""
    """Names the record of the settings that are measured for this model here."""

    @property
    def where(self) -> Where:
        if self.gpu_layers < self.layers:
            return "layers" if self.gpu_layers else "cpu"
        return "experts" if self.cpu_expert_layers else "gpu"

    @property
    def whole(self) -> bool:
        return self.where == "gpu"


def place(
    sizes: Sizes, budgets: Sequence[int], gpu_layers: int | None = None, cpu_expert_layers: int | None = None
) -> Placement:
    """The most that fits these bytes of each GPU. A number that the owner gave is kept, whether it fits or not."""
    total = len(sizes.layers)
    wanted = total if gpu_layers is None else min(gpu_layers, total)
    if not budgets or not wanted:
        return Placement()
    with_experts = max((index + 1 for index, layer in enumerate(sizes.layers) if layer.experts), default=0)
    spills = range(with_experts + 1) if cpu_expert_layers is None else [min(cpu_expert_layers, with_experts)]
    for spilled in spills:
        costs = _costs(sizes, spilled)[-wanted:]
        rooms = [budget - _fixed_cost(sizes, spilled, first=index == 0) for index, budget in enumerate(budgets)]
        # No more cards than it takes: a token crosses them one after another, so a further card adds no speed.
        for cards in range(1, len(budgets) + 1):
            split = _fill(costs, rooms[:cards])
            if sum(split) == wanted:
                return Placement(split, spilled)
    if sizes.projector:
        without = place(replace(sizes, projector=0), budgets, gpu_layers, cpu_expert_layers)
        return replace(without, projector_on_cpu=True)
    if gpu_layers is not None:
        split = (split[0] + wanted - sum(split), *split[1:])
    return Placement(split, spilled) if sum(split) else Placement()


def bytes_by_gpu(sizes: Sizes, placement: Placement) -> list[int]:
    if placement.projector_on_cpu:
        sizes = replace(sizes, projector=0)
    spilled = placement.cpu_expert_layers
    costs, start, held = _costs(sizes, spilled), len(sizes.layers) - placement.gpu_layers, []
    for index, layers in enumerate(placement.split):
        fixed = _fixed_cost(sizes, spilled, first=index == 0) if layers else 0
        held.append(fixed + sum(costs[start : start + layers]))
        start += layers
    return held


def pick_context(trained: int, memory: int, plan_for: Callable[[int], Plan]) -> Plan:
    """The longest window that leaves only experts off the GPU, or else that keeps within half the memory."""
    windows = sorted({min(context, trained) for context in CONTEXTS}, reverse=True)
    plans = []
    for window in windows:
        plan = plan_for(window)
        only_experts_spill = plan.gpu_layers == plan.layers and window <= _LONGEST_WITH_SPILLED_EXPERTS
        if window >= min(_SHORTEST_ON_GPU, trained) and (plan.whole or only_experts_spill):
            return plan
        plans.append(plan)
        if window <= _SHORTEST_ON_GPU and plan.host_bytes <= memory / 2:
            break
    modest = (plan for plan in plans if plan.context <= _LONGEST_ON_CPU and plan.host_bytes <= memory / 2)
    return next(modest, plans[-1])


def _costs(sizes: Sizes, spilled: int) -> list[int]:
    return [layer.dense + (layer.experts if index >= spilled else 0) for index, layer in enumerate(sizes.layers)]


def _fixed_cost(sizes: Sizes, spilled: int, *, first: bool) -> int:
    if not first:
        return sizes.working
    return sizes.working + sizes.beside + sizes.projector + (sizes.expert_cache if spilled else 0)


def _fill(costs: Sequence[int], rooms: Sequence[int]) -> tuple[int, ...]:
    """How many layers each card takes. llama.cpp gives the last layers to the last card, so this goes backwards."""
    left = list(costs)
    split = []
    for room in reversed(rooms):
        count = 0
        while left and left[-1] <= room:
            room -= left.pop()
            count += 1
        split.append(count)
    return tuple(reversed(split))
