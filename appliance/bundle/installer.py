"""Install a bundle: python3 install.py BUNDLE.tar

This file travels in the bundle, and uses only Python's standard library. It asks nothing of any network.
"""

import argparse
import ctypes
import filecmp
import hashlib
import json
import os
import platform
import shutil
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

FORMAT = 1
MANIFEST = "manifest.json"
MARK = "from-appliance-bundle"
"""In the program's folder, so that `uninstall` knows that it may delete all of it."""
SYSTEM_PACKAGES = {
    "bubblewrap": "bwrap",
    "util-linux": "prlimit",
    "libseccomp2": "libseccomp.so.2",
    "libgomp1": "libgomp.so.1",
}
"""By Debian's names, each with a program or library that shows it is there."""


class RefusedError(Exception):
    pass


def cpu_flags() -> set[str]:
    lines = (line.partition(":") for line in Path("/proc/cpuinfo").read_text().splitlines())
    return next((set(flags.split()) for name, _, flags in lines if name.strip() in ("flags", "Features")), set())


def verify(archive: tarfile.TarFile) -> dict[str, Any]:
    """Reads every byte."""
    members = {member.name: member for member in archive.getmembers()}
    found = {}
    for name, member in members.items():
        if not member.isfile() or name.startswith("/") or ".." in name.split("/"):
            raise RefusedError(f"the bundle holds {name!r}, which no bundle does")
        found[name] = hashlib.file_digest(archive.extractfile(member), "sha256").hexdigest()  # type: ignore[call-overload]
    if {MANIFEST, f"{MANIFEST}.sha256"} - found.keys():
        raise RefusedError("the bundle is cut short, or is not a bundle: it has no manifest; copy it again")
    if _read(archive, f"{MANIFEST}.sha256") != found.pop(MANIFEST).encode():
        raise RefusedError("the bundle is damaged: its manifest fails its checksum; copy it again")
    manifest: dict[str, Any] = json.loads(_read(archive, MANIFEST))
    if manifest["format"] > FORMAT:
        raise RefusedError("the bundle is from a newer version; use the install.py that is in it")
    del found[f"{MANIFEST}.sha256"]
    if wrong := sorted({*found.items()} ^ {*manifest["files"].items()}):
        raise RefusedError(f"the bundle is damaged: {wrong[0][0]} is missing, or fails its checksum; copy it again")
    return manifest


def check_target(target: dict[str, Any]) -> None:
    here = f"Python {sys.version_info.major}.{sys.version_info.minor} on {sys.platform} {platform.machine()}"
    if here != (wanted := f"Python {target['python']} on linux {target['machine']}"):
        raise RefusedError(f"the bundle is for {wanted}, and this is {here}")
    if lacking := sorted(set(target["cpu"]) - cpu_flags()):
        raise RefusedError(
            f"the bundle's engine needs {', '.join(lacking)}, which this CPU lacks; make one with `bundle create --cpu`"
        )


def missing_packages() -> list[str]:
    def present(sign: str) -> bool:
        try:
            return bool(ctypes.CDLL(sign) if ".so" in sign else shutil.which(sign))
        except OSError:
            return False

    return [name for name, sign in SYSTEM_PACKAGES.items() if not present(sign)]


def install(bundle: Path, prefix: Path | None = None) -> Path:
    """Returns the program. A config.toml that is there is kept."""
    # What is there is deleted, so a named folder must be this program's, and not just any environment.
    sign = "bin/appliance" if prefix else "pyvenv.cfg"
    prefix = (prefix or Path.home() / ".local/lib/appliance").absolute()
    config, data = _home()
    if prefix.exists() and any(prefix.iterdir()) and not all((prefix / name).exists() for name in (sign, "pyvenv.cfg")):
        raise RefusedError(f"{prefix} holds something else; choose another --prefix")
    try:
        with tarfile.open(bundle, "r:") as archive:
            _say("Checking the bundle.")
            manifest = verify(archive)
            check_target(manifest["target"])
            _need_room(data, 2 * bundle.stat().st_size)
            data.mkdir(mode=0o700, parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(prefix=".bundle-", dir=data) as scratch:
                for name in manifest["files"]:
                    (file := Path(scratch, name)).parent.mkdir(parents=True, exist_ok=True)
                    with file.open("wb") as copy:
                        shutil.copyfileobj(archive.extractfile(name), copy, 2**20)  # type: ignore[arg-type]
                _put_in_place(Path(scratch), prefix, config, data)
    except tarfile.TarError as error:
        raise RefusedError(f"the bundle is damaged, or is not a bundle ({error}); copy it again") from None
    link = Path.home() / ".local/bin/appliance"
    if not os.path.lexists(link):
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(prefix / "bin/appliance")
    if missing := missing_packages():
        _say(f"Install these from your system's media before the first run: {', '.join(missing)}")
    _say(f"Installed. Next: {prefix / 'bin/appliance'} doctor")
    return prefix / "bin/appliance"


def _put_in_place(unpacked: Path, prefix: Path, config: Path, data: Path) -> None:
    pip = next(unpacked.glob("wheels/pip-*.whl"))
    _say(f"Installing the program in {prefix}.")
    with ExitStack() as together:
        together.enter_context(_environment(prefix, pip, unpacked / "wheels"))
        _run(prefix / "bin/python", "-I", "-c", "import llama_cpp")
        for folder in sorted(unpacked.glob("envs/*")):
            together.enter_context(_environment(data / "envs" / folder.name, pip, folder))
            shutil.copy(folder / "appliance.json", data / "envs" / folder.name)
    (prefix / MARK).touch()
    for file in sorted(file for file in unpacked.glob("models/**/*") if file.is_file()):
        (place := data / file.relative_to(unpacked)).parent.mkdir(parents=True, exist_ok=True)
        put_model(file, place)
    config.mkdir(mode=0o700, parents=True, exist_ok=True)
    if (config / "config.toml").exists():
        _say(f"Keeping {config / 'config.toml'}. The bundle's models are:\n{(unpacked / 'config.toml').read_text()}")
    else:
        shutil.copy(unpacked / "config.toml", config)


def put_model(file: Path, place: Path) -> None:
    """Behind an air gap, another model of the same name may be the only copy."""
    if place.suffix == ".gguf" and place.is_file() and not filecmp.cmp(file, place, shallow=False):
        aside = Path(tempfile.mkdtemp(prefix=".before-bundle-", dir=place.parent), place.name)
        _say(f"Another {place.name} was there, and is now {place.rename(aside)}.")
    shutil.move(file, place)


@contextmanager
def _environment(folder: Path, pip: Path, wheels: Path) -> Iterator[None]:
    """One that is there is put back if anything fails."""
    python, earlier = os.path.realpath(sys.executable), folder.with_name(f".{folder.name}.earlier")
    if folder.exists():
        shutil.rmtree(earlier, ignore_errors=True)
        folder.rename(earlier)
    try:
        # Debian's Python has no pip to give, so the bundle brings its own.
        _run(python, "-I", "-m", "venv", "--without-pip", folder)
        # pip compiles the modules. The sandbox sees them read-only, and would compile them again for every command.
        options = "--isolated install --quiet --no-index --no-deps --no-cache-dir --disable-pip-version-check"
        _run(folder / "bin/python", "-I", pip / "pip", *options.split(), *sorted(wheels.glob("*.whl")))
        yield
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        if earlier.exists():
            earlier.rename(folder)
        raise
    shutil.rmtree(earlier, ignore_errors=True)


def _home() -> tuple[Path, Path]:
    if named := os.environ.get("APPLIANCE_HOME"):
        return Path(named).expanduser().absolute(), Path(named).expanduser().absolute()
    config = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    return config / "appliance", Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share") / "appliance"


def _need_room(folder: Path, size: int) -> None:
    if (free := shutil.disk_usage(next(filter(Path.exists, (folder, *folder.parents)))).free) < size:
        raise RefusedError(f"{folder} has {free / 1e9:.1f} GB free, and installing needs {size / 1e9:.1f} GB")


def _read(archive: tarfile.TarFile, name: str) -> bytes:
    file = archive.extractfile(name)
    return file.read() if file else b""


def _run(*command: str | Path) -> None:
    done = subprocess.run(
        command, capture_output=True, text=True, errors="replace", env=os.environ | {"PIP_CONFIG_FILE": os.devnull}
    )
    if done.returncode:
        cause = "".join(done.stderr.strip().splitlines()[-1:]) or f"a step ended with {done.returncode}"
        lacking = "".join(f"; {name} is not installed" for name in missing_packages())
        raise RefusedError(f"the installation failed, and was taken back: {cause}{lacking}")


def _say(text: str) -> None:
    print(text, file=sys.stderr)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", type=Path)
    parser.add_argument("--prefix", type=Path, help="where the program goes; by default ~/.local/lib/appliance")
    given = parser.parse_args()
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("install.py: this needs Python 3.11 or later")
    try:
        install(given.bundle, given.prefix)
    except (RefusedError, OSError) as refusal:
        sys.exit(f"install.py: {refusal}")
