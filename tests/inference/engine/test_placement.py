"""Planning, as a pure function of sizes."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from appliance.inference.engine.cpus import fast_cores
from appliance.inference.engine.placement import GIB, Layer, Placement, Plan, Sizes, bytes_by_gpu, pick_context, place

DENSE = Sizes((*[Layer(100)] * 10, Layer(50)), working=30)
EXPERTS = Sizes((*[Layer(10, 90)] * 10, Layer(50)), working=30)


@pytest.mark.parametrize(
    ("sizes", "budgets", "expected"),
    [
        (DENSE, [1080], Placement((11,))),
        (DENSE, [1079], Placement((10,))),
        (DENSE, [79], Placement()),
        (DENSE, [], Placement()),
        (DENSE, [2000, 2000], Placement((11,))),
        (DENSE, [600, 600], Placement((5, 6))),
        (EXPERTS, [1080], Placement((11,))),
        (EXPERTS, [1079], Placement((11,), 1)),
        (EXPERTS, [180], Placement((11,), 10)),
        (EXPERTS, [150], Placement((8,), 10)),
    ],
)
def test_experts_leave_the_gpu_before_any_layer_does(sizes, budgets, expected):
    assert place(sizes, budgets) == expected


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"gpu_layers": 0}, Placement()),
        ({"gpu_layers": 4}, Placement((4,))),
        ({"gpu_layers": 99}, Placement((11,), 6)),
        ({"cpu_expert_layers": 99}, Placement((11,), 10)),
        ({"cpu_expert_layers": 0}, Placement((6,))),
        ({"gpu_layers": 99, "cpu_expert_layers": 0}, Placement((11,))),
    ],
)
def test_the_owners_numbers_are_kept_and_the_rest_is_fitted_around_them(settings, expected):
    assert place(EXPERTS, [600], **settings) == expected


def test_the_projector_leaves_the_gpu_before_a_layer_does():
    assert place(Sizes(DENSE.layers, projector=200), [1100]) == Placement((11,), projector_on_cpu=True)


def test_the_cache_of_experts_takes_room_only_when_some_are_off_the_gpu():
    sizes = Sizes(EXPERTS.layers, expert_cache=180)
    assert [place(sizes, [budget]).cpu_expert_layers for budget in (1050, 1049)] == [0, 3]


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(
    layers=st.lists(st.builds(Layer, st.integers(1, 99), st.integers(0, 99)), min_size=1, max_size=12),
    fixed=st.tuples(*[st.integers(0, 60)] * 4),
    budgets=st.lists(st.integers(-50, 900), max_size=3),
)
def test_no_gpu_is_given_more_than_its_budget(layers, fixed, budgets):
    sizes = Sizes(tuple(layers), *fixed)
    for held, budget in zip(bytes_by_gpu(sizes, place(sizes, budgets)), budgets, strict=False):
        assert held <= max(budget, 0)


@pytest.mark.parametrize(
    ("memory", "card", "experts", "trained", "context"),
    [
        (24, 0, 0, 8192, 8192),
        (24, 0, 0, 512, 512),
        (128, 0, 0, 262144, 16384),
        (4, 0, 0, 262144, 8192),
        (1, 0, 0, 262144, 2048),
        (16, 6, 0, 262144, 32768),
        (16, 24, 0, 262144, 65536),
        (16, 1, 0, 262144, 16384),
        (64, 12, 20, 262144, 32768),
    ],
)
def test_the_context_is_the_largest_that_fits_and_was_trained(memory, card, experts, trained, context):
    def plan_for(window):
        sizes = Sizes((Layer(GIB + window * 128 * 1024, experts * GIB),))
        placement = place(sizes, [card * GIB])
        whole, held = sizes.layers[0].dense + experts * GIB, sum(bytes_by_gpu(sizes, placement))
        numbers = {"gpu_layers": placement.gpu_layers, "cpu_expert_layers": placement.cpu_expert_layers}
        sizes = {"gpu_bytes": held, "host_bytes": whole - held, "whole_bytes": whole}
        return Plan(context=window, layers=1, devices={}, **numbers, **sizes)

    assert pick_context(trained, memory * GIB, plan_for).context == context


def siblings(*cores):
    return {
        f"system/cpu/cpu{cpu}/topology/thread_siblings_list": f"{core[0]}-{core[-1]}" for core in cores for cpu in core
    }


INTEL = siblings((0, 1), (2, 3), (4,), (5,), (6,), (7,)) | {"cpu_atom/cpus": "4-7\n"}
ARM = {f"system/cpu/cpu{cpu}/cpu_capacity": "414" if cpu < 5 else "1024" for cpu in range(8)}


@pytest.mark.parametrize(
    ("files", "allowed", "cores"),
    [(INTEL, range(8), 2), (INTEL, [0, 1, 4], 1), (INTEL, [5, 6, 7], 3), (ARM, range(8), 3), ({}, range(8), 8)],
)
def test_efficiency_cores_and_second_threads_are_not_counted(tmp_path, files, allowed, cores):
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content)
    assert fast_cores(allowed, tmp_path) == cores
