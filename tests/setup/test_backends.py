from dataclasses import replace

import pytest

from scripts.setup import machine as machines
from scripts.setup.backends import builds, cache_key, cuda_wheel, idle_gpu
from scripts.setup.console import SetupError
from scripts.setup.machine import Machine, Nvidia

PLAIN = Machine(libc="glibc 2.36", python="3.11", instructions=("avx2",))
GEFORCE = replace(PLAIN, cards=(("NVIDIA", "0x2684"),), nvidia=Nvidia((12, 8), (8.9,)))
RADEON = replace(PLAIN, cards=(("AMD", "0x744c"),))


def ways(machine, only=None):
    return [
        build.index.rpartition("/")[2] + " wheel" if build.index else build.backend for build in builds(machine, only)
    ]


@pytest.mark.parametrize(
    ("machine", "expected"),
    [
        (PLAIN, ["cpu"]),
        (replace(PLAIN, nvcc="/bin/nvcc", hipcc="/bin/hipcc", vulkan_compiler=True), ["cpu"]),
        (replace(GEFORCE, nvcc="/bin/nvcc"), ["cuda", "cu125 wheel", "cpu"]),
        (replace(GEFORCE, vulkan=True), ["cu125 wheel", "vulkan wheel", "cpu"]),
        (replace(GEFORCE, architecture="aarch64"), ["cpu"]),
        (replace(RADEON, rocm=True, hipcc="/bin/hipcc"), ["rocm", "rocm72 wheel", "cpu"]),
        (replace(RADEON, vulkan=True, vulkan_compiler=True, libc=""), ["vulkan", "cpu"]),
        (replace(RADEON, vulkan=True, rocm=True, denied=True), ["cpu"]),
    ],
)
def test_builds_are_tried_from_the_best_that_a_driver_allows_down_to_the_cpu(machine, expected):
    assert ways(machine) == expected


def test_a_backend_that_was_asked_for_is_the_only_one_tried():
    assert ways(GEFORCE, "cpu") == ["cpu"]
    assert ways(GEFORCE, "cuda") == ["cu125 wheel"]
    for wrong in ("cuda", "metal"):
        with pytest.raises(SetupError, match="APPLIANCE_BACKEND"):
            ways(PLAIN, wrong)


@pytest.mark.parametrize(
    ("driver", "capabilities", "tag"),
    [((13, 1), (8.6,), "cu130"), ((13, 2), (8.6, 6.1), "cu125"), ((12, 0), (7.5,), "cu118"), ((12, 4), (5.2,), None)],
)
def test_the_cuda_wheel_suits_the_driver_and_every_card(driver, capabilities, tag):
    assert cuda_wheel(Nvidia(driver, capabilities)) == tag


@pytest.mark.parametrize(
    ("machine", "remedy"),
    [
        (GEFORCE, "CUDA toolkit"),
        (replace(GEFORCE, nvidia=None), "NVIDIA's driver"),
        (replace(GEFORCE, nvcc="/bin/nvcc"), "build logs"),
        (RADEON, "ROCm with hipcc, or Mesa's Vulkan driver"),
        (replace(RADEON, denied=True), "`render`"),
        (replace(PLAIN, cards=(("Intel", "0x46d1"),), vulkan=True), "install glslc"),
    ],
)
def test_a_card_is_never_left_idle_in_silence(machine, remedy):
    assert remedy in idle_gpu(machine, "cpu")


def test_nothing_is_said_with_no_card_or_a_busy_one():
    assert idle_gpu(replace(PLAIN, nvcc="/bin/nvcc"), "cpu") is None
    assert idle_gpu(GEFORCE, "cuda") is None


def test_a_wheel_is_not_shared_between_machines_or_options_that_it_does_not_suit():
    def key(machine, version="1", cmake_args=""):
        return cache_key(builds(machine, None, cmake_args)[0], machine, version)

    changes = [{"instructions": ("avx2", "avx512f")}, {"python": "3.12"}, {"libc": "glibc 2.31"}]
    keys = [key(PLAIN), key(PLAIN, "2"), key(PLAIN, cmake_args="-DGGML_BLAS=ON"), key(GEFORCE)]
    keys += [key(replace(PLAIN, **change)) for change in changes]
    assert len(set(keys)) == len(keys)
    assert key(PLAIN) == key(replace(PLAIN, nvcc="/bin/nvcc"))


def test_only_instruction_sets_count_among_the_cpus_flags():
    assert machines.instructions("model : 1\nflags\t: fpu sse4_2 ibrs smep avx2 md_clear\n") == ("avx2", "sse4_2")
    assert machines.instructions("Features\t: fp asimd evtstrm asimddp\n") == ("asimd", "asimddp")


def test_the_nvidia_driver_is_read_from_its_own_tool():
    summary = "| NVIDIA-SMI 550.54.14   Driver Version: 550.54.14   CUDA Version: 12.4   |"
    assert machines.parse_nvidia(summary, "8.6\n6.1\n") == Nvidia((12, 4), (8.6, 6.1))
    assert machines.parse_nvidia("", "") is None


def test_virtual_displays_network_cards_and_software_vulkan_are_not_gpus(tmp_path):
    for index, values in enumerate(["0x030000 0x1234 0x1111", "0x020000 0x8086 0x1533", "0x030000 0x1002 0x744c"]):
        (tmp_path / str(index)).mkdir()
        for name, value in zip(("class", "vendor", "device"), values.split(), strict=True):
            (tmp_path / str(index) / name).write_text(value + "\n")
    cards = machines.read_cards(tmp_path)
    assert cards == RADEON.cards
    assert not machines.has_vulkan_driver(cards, ["lvp_icd.x86_64.json", "intel_icd.x86_64.json"])
    assert machines.has_vulkan_driver(cards, ["radeon_icd.x86_64.json"])
