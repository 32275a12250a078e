"""NVIDIA's libraries that the makers' CUDA wheels need and do not bring. The driver does not bring them either."""

import shutil
import tempfile
from pathlib import Path

from scripts.setup.console import SetupError, say
from scripts.setup.environment import Environment

_LIBRARIES = ("libcudart", "libcublas", "libcublasLt")


def requirements(cuda: tuple[int, int]) -> list[str]:
    major, minor = cuda
    # From CUDA 13 on, the packages' names no longer carry the version.
    suffix = f"-cu{major}" if major < 13 else ""
    return [f"nvidia-{name}{suffix}>={major}.{minor},<{major + 1}" for name in ("cuda-runtime", "cublas")]


def install(environment: Environment, cuda: tuple[int, int]) -> None:
    """Fetched apart from the other packages, since torch pins versions of its own."""
    say("fetching NVIDIA's CUDA runtime and cuBLAS, about 600 MB")
    (site,) = environment.folder.glob("lib/python*/site-packages")
    with tempfile.TemporaryDirectory(dir=environment.folder) as scratch:
        environment.pip("--quiet", "--no-deps", "--target", scratch, *requirements(cuda), pinned=False)
        adopt(Path(scratch), site, cuda[0])


def adopt(fetched: Path, site: Path, major: int) -> None:
    """Move them beside llama.cpp's libraries, where its loader looks first, and list them as that package's files.

    So pip removes them with it, and a bundle carries them.
    """
    (record,) = site.glob("llama_cpp_python-*.dist-info/RECORD")
    for name in _LIBRARIES:
        library = next(fetched.rglob(f"{name}.so.{major}*"), None)
        if library is None:
            raise SetupError(f"NVIDIA's packages hold no {name} for CUDA {major}")
        target = Path("llama_cpp", "lib", library.name)
        with record.open("a", encoding="utf-8") as listing:
            listing.write(f"{target},,\n")
        shutil.move(library, site / target)
