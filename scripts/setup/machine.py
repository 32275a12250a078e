"""What this machine has that bears on how llama.cpp is built."""

import os
import platform
import re
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from scripts.setup.console import output
from scripts.setup.packages import has_library

VENDORS = {"0x10de": "NVIDIA", "0x1002": "AMD", "0x8086": "Intel"}
_VULKAN_DRIVERS = {"NVIDIA": "nvidia|nouveau", "AMD": "radeon|amd", "Intel": "intel"}
# Only instruction sets: a kernel update adds other flags, and must not cost a rebuild.
_INSTRUCTIONS = re.compile(r"s?sse|pni|avx|amx|fma|f16c|bmi|abm|movbe|gfni|asimd|neon|sve|sme$|sme2|i8mm|bf16|atomics")


@dataclass(frozen=True)
class Nvidia:
    cuda: tuple[int, int]
    """The newest CUDA that the driver runs."""
    capabilities: tuple[float, ...]


@dataclass(frozen=True)
class Machine:
    architecture: str = "x86_64"
    libc: str = ""
    python: str = ""
    instructions: tuple[str, ...] = ()
    cards: tuple[tuple[str, str], ...] = ()
    """Each graphics card's vendor and device id, with or without a driver."""
    nvidia: Nvidia | None = None
    nvcc: str | None = None
    rocm: bool = False
    """Both the kernel's compute driver and ROCm's libraries."""
    hipcc: str | None = None
    vulkan: bool = False
    """The loader, and a driver for one of the cards. The software renderer does not count."""
    vulkan_compiler: bool = False
    denied: bool = False
    """The cards' device files exist, but this user may not open them."""


def inspect() -> Machine:
    cards = read_cards(Path("/sys/bus/pci/devices"))
    drivers = [path.name for folder in ("/usr/share", "/etc") for path in Path(folder, "vulkan/icd.d").glob("*.json")]
    nodes = list(Path("/dev/dri").glob("renderD*"))
    capabilities = ["nvidia-smi", "--query-gpu=compute_cap", "--format=csv,noheader"]
    return Machine(
        architecture=platform.machine(),
        libc=" ".join(platform.libc_ver()).strip(),
        python=f"{sys.version_info.major}.{sys.version_info.minor}",
        instructions=instructions(Path("/proc/cpuinfo").read_text(errors="replace")),
        cards=cards,
        nvidia=parse_nvidia(output(["nvidia-smi"]) or "", output(capabilities) or ""),
        nvcc=_find("nvcc", "/usr/local/cuda/bin", "/opt/cuda/bin"),
        rocm=Path("/dev/kfd").exists() and bool(Path("/opt/rocm").exists() or shutil.which("hipcc")),
        hipcc=_find("hipcc", "/opt/rocm/bin"),
        vulkan=bool(nodes) and has_vulkan_driver(cards, drivers) and has_library("libvulkan.so.1"),
        vulkan_compiler=bool(shutil.which("glslc")) and Path("/usr/include/vulkan/vulkan.h").exists(),
        denied=bool(nodes) and not any(os.access(node, os.R_OK | os.W_OK) for node in nodes),
    )


def read_cards(devices: Path) -> tuple[tuple[str, str], ...]:
    cards = []
    for device in sorted(devices.glob("*")):
        kind, vendor, model = ((device / name).read_text().strip() for name in ("class", "vendor", "device"))
        if kind.startswith("0x03") and vendor in VENDORS:
            cards.append((VENDORS[vendor], model))
    return tuple(cards)


def instructions(cpuinfo: str) -> tuple[str, ...]:
    line = re.search(r"^(?:flags|Features)\s*:(.*)$", cpuinfo, re.MULTILINE)
    return tuple(sorted(flag for flag in (line[1].split() if line else ()) if _INSTRUCTIONS.match(flag)))


def parse_nvidia(summary: str, capabilities: str) -> Nvidia | None:
    version = re.search(r"CUDA (?:\w+ )?Version\s*: *(\d+)\.(\d+)", summary)
    if version is None:
        return None
    return Nvidia((int(version[1]), int(version[2])), tuple(map(float, re.findall(r"\d+\.\d+", capabilities))))


def has_vulkan_driver(cards: tuple[tuple[str, str], ...], drivers: list[str]) -> bool:
    return any(re.match(_VULKAN_DRIVERS[vendor], driver) for vendor, _ in cards for driver in drivers)


def build_jobs() -> int:
    """A compiler job on llama.cpp can take over a gigabyte, and small boards have more cores than that."""
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return max(1, min(len(os.sched_getaffinity(0)), int(memory / 1.5e9)))


def _find(program: str, *folders: str) -> str | None:
    found = shutil.which(program) or shutil.which(program, path=os.pathsep.join(folders))
    return found and os.path.realpath(found)


def gpu_megabytes() -> list[int]:
    """The memory of each NVIDIA card or, without one, of each AMD card."""
    listed = output(["nvidia-smi", "--query-gpu=memory.total", "--format=csv,noheader,nounits"]) or ""
    amd = (int(file.read_text()) >> 20 for file in Path("/sys/class/drm").glob("card*/device/mem_info_vram_total"))
    return [int(word) for word in listed.split() if word.isdigit()] or list(amd)
