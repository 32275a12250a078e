"""Which builds of llama-cpp-python to try on a machine, best first. Pure."""

import hashlib
import shlex
from dataclasses import dataclass

from scripts.setup.console import SetupError
from scripts.setup.machine import Machine, Nvidia

BACKENDS = {"cuda": "CUDA", "rocm": "ROCm", "vulkan": "Vulkan", "cpu": "CPU"}
MAKERS_INDEX = "https://abetlen.github.io/llama-cpp-python/whl"
# The second keeps mtmd, the library for images.
_EVERY_BUILD = ("-DGGML_NATIVE=ON", "-DLLAVA_BUILD=ON")
# The makers' CUDA wheels, newest first, with the compute capabilities that each one runs on.
_CUDA_WHEELS = (
    ((13, 2), 7.5, 99.0),
    ((13, 0), 7.5, 99.0),
    *(((12, minor), 6.0, 99.0) for minor in (5, 4, 3, 2, 1)),
    ((11, 8), 6.0, 8.9),
)


@dataclass(frozen=True)
class Build:
    backend: str
    cmake: tuple[str, ...] = ()
    index: str | None = None
    """Where the makers' ready wheel is. Without one, it is compiled here."""
    compiler: str | None = None
    cuda: tuple[int, int] | None = None
    """For a CUDA wheel, the version of the runtime that it needs."""

    def __str__(self) -> str:
        name = BACKENDS[self.backend]
        return f"the makers' {name} wheel" if self.index else f"a {name} build"


def builds(machine: Machine, only: str | None = None, cmake_args: str = "") -> list[Build]:
    """The last is for the CPU, unless the user asked for one backend."""
    if only is not None and only not in BACKENDS:
        raise SetupError(f"APPLIANCE_BACKEND is {only!r}; it can be {', '.join(BACKENDS)}")
    try:
        flags = (*_EVERY_BUILD, *shlex.split(cmake_args))
    except ValueError as error:
        raise SetupError(f"CMAKE_ARGS cannot be read: {error}") from None
    ready = machine.architecture == "x86_64" and machine.libc.startswith("glibc")
    found: list[Build] = []
    if machine.nvidia and machine.nvcc:
        found.append(Build("cuda", ("-DGGML_CUDA=ON", *flags), compiler=machine.nvcc))
    if machine.nvidia and ready and (tag := cuda_wheel(machine.nvidia)):
        found.append(Build("cuda", index=f"{MAKERS_INDEX}/{tag}", cuda=(int(tag[2:4]), int(tag[4:]))))
    if machine.rocm and machine.hipcc and not machine.denied:
        found.append(Build("rocm", ("-DGGML_HIP=ON", *flags), compiler=machine.hipcc))
    if machine.rocm and ready and not machine.denied:
        found.append(Build("rocm", index=f"{MAKERS_INDEX}/rocm72"))
    if machine.vulkan and machine.vulkan_compiler and not machine.denied:
        found.append(Build("vulkan", ("-DGGML_VULKAN=ON", *flags)))
    if machine.vulkan and ready and not machine.denied:
        found.append(Build("vulkan", index=f"{MAKERS_INDEX}/vulkan"))
    found.append(Build("cpu", flags))

    chosen = [build for build in found if only in (None, build.backend)]
    if not chosen:
        raise SetupError(f"APPLIANCE_BACKEND is {only}, but no driver for it was found, or no way to build for it")
    return chosen


def cuda_wheel(nvidia: Nvidia) -> str | None:
    for (major, minor), lowest, highest in _CUDA_WHEELS:
        if (major, minor) <= nvidia.cuda and all(lowest <= each <= highest for each in nvidia.capabilities):
            return f"cu{major}{minor}"
    return None


def cache_key(build: Build, machine: Machine, version: str) -> str:
    """pip's own wheel cache ignores all of this, and would hand a CPU wheel to a GPU box, or AVX-512 to an old CPU."""
    facts: list[object] = [build.cmake, build.index, machine.architecture, machine.libc, machine.instructions]
    if build.backend != "cpu":
        facts += [build.compiler, machine.cards, machine.nvidia and machine.nvidia.capabilities]
    return f"{version}-{build.backend}-py{machine.python}-{hashlib.sha256(repr(facts).encode()).hexdigest()[:12]}"


def idle_gpu(machine: Machine, backend: str) -> str | None:
    """Why a card is not in use with this backend, and what would change that."""
    vendors = {vendor for vendor, _ in machine.cards}
    if "NVIDIA" in vendors and not machine.nvidia and backend != "cuda":
        return "the NVIDIA GPU has no working CUDA driver: install NVIDIA's driver, so that nvidia-smi works"
    if backend != "cpu":
        return None
    if machine.nvidia and not machine.nvcc:
        return "the NVIDIA GPU is idle: install the CUDA toolkit, for nvcc, and run this again"
    if machine.denied and not machine.nvidia:
        return "the GPU is idle: add this user to the `render` and `video` groups, and log in again"
    if machine.nvidia or (machine.rocm and machine.hipcc) or (machine.vulkan and machine.vulkan_compiler):
        return "the GPU is idle because no build for it worked: see the build logs, and delete .venv to try again"
    if vendors:
        rocm = "ROCm with hipcc, or " if "AMD" in vendors else ""
        driver = "" if machine.vulkan else "Mesa's Vulkan driver, "
        return (
            f"the {' and '.join(sorted(vendors))} GPU is idle: install {rocm}{driver}glslc and "
            "the Vulkan and SPIR-V headers, and run this again"
        )
    return None
