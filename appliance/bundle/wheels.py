"""Wheels for a bundle: packed again from what is installed, or fetched and built for another machine."""

import csv
import io
import os
import re
import subprocess
import sys
import zipfile
from collections.abc import Collection, Iterator
from importlib.metadata import Distribution, PackageNotFoundError, distribution
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from appliance.core.errors import ApplianceError, UsageError

PROJECT = "agent-appliance"
ENGINE = "llama-cpp-python"
CPUS = {
    "avx2": ("sse4_2", "avx", "avx2", "fma", "f16c", "bmi2"),
    "sse4.2": ("sse4_2",),
    "any": (),
}
"""For each kind of CPU, the flags that its engine uses."""

_PACKAGE = Path(__file__).parent.parent
_OF_THE_INSTALLER = {"INSTALLER", "REQUESTED", "RECORD", "direct_url.json"}
_STANDARD_ERROR = 2


def needed(without: Collection[str]) -> dict[str, Distribution]:
    """The installed distributions that the box needs, by name."""
    found: dict[str, Distribution] = {}
    wanted, seen = [(PROJECT, "box"), ("pip", "")], set()
    for name, extra in wanted:
        if (name, extra) in seen or name in without:
            continue
        seen.add((name, extra))
        try:
            found[name] = distribution(name)
        except PackageNotFoundError:
            raise UsageError(f"{name} is not installed here, so it cannot be bundled") from None
        for need in map(Requirement, found[name].requires or ()):
            if need.marker is None or need.marker.evaluate({"extra": extra}):
                wanted += [(canonicalize_name(need.name), each) for each in ("", *need.extras)]
    return found


def repack(installed: Distribution, folder: Path) -> None:
    """So the bundle holds the very versions and builds that work here, and needs no index."""
    stem = f"{canonicalize_name(installed.name).replace('-', '_')}-{installed.version}"
    tags = [tag.split("-") for tag in re.findall(r"(?m)^Tag: *(\S+)", installed.read_text("WHEEL") or "")]
    if not tags or installed.files is None:
        raise UsageError(f"{installed.name} was not installed from a wheel, so it cannot be bundled")
    wheel = folder / f"{stem}-{'-'.join('.'.join(dict.fromkeys(part)) for part in zip(*tags, strict=True))}.whl"
    files, rows = dict(_files(installed, stem)), io.StringIO()
    record = next(name for name in files if re.fullmatch(r"[^/]+\.dist-info/WHEEL", name)).replace("/WHEEL", "/RECORD")
    csv.writer(rows).writerows((name, "", "") for name in (*files, record))
    folder.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(wheel, "w", strict_timestamps=False) as archive:
        for name, file in files.items():
            archive.write(file, name)
        archive.writestr(record, rows.getvalue())


def _files(installed: Distribution, stem: str) -> Iterator[tuple[str, Path]]:
    scripts = {entry.name for entry in installed.entry_points if entry.group.endswith("_scripts")}
    ours = canonicalize_name(installed.name) == PROJECT
    for listed in installed.files or ():
        metadata = len(listed.parts) > 1 and listed.parts[0].endswith(".dist-info")
        if listed.suffix == ".pyc" or (metadata and listed.name in _OF_THE_INSTALLER) or (ours and not metadata):
            continue
        inner, file = "/".join(part for part in listed.parts if part != ".."), Path(str(listed.locate()))
        if listed.parts[0] != "..":
            yield inner, file
        elif not inner.startswith("bin/"):
            yield f"{stem}.data/data/{inner}", file
        elif listed.name not in scripts and not listed.name.startswith("pip3."):
            yield f"{stem}.data/scripts/{listed.name}", file
    # An editable install lists none of its files, and its data folders are links.
    for parent, _, names in os.walk(_PACKAGE, followlinks=True) if ours else ():
        for file in (Path(parent, name) for name in names if not name.endswith(".pyc")):
            yield str(file.relative_to(_PACKAGE.parent)), file


def gather(installed: Collection[Distribution], other: tuple[str, str] | None, folder: Path) -> None:
    """`other` is a Python version and a machine. The same versions are then fetched for that, with what they need."""
    if other is None:
        for each in installed:
            repack(each, folder)
        return
    kinds = ["manylinux2014", *(f"manylinux_2_{minor}" for minor in range(17, 35))]
    target = [f"--python-version={other[0]}", *(f"--platform={kind}_{other[1]}" for kind in kinds)]
    pins = [f"{each.name}=={each.version.partition('+')[0]}" for each in installed]
    _pip("download", "--only-binary=:all:", *target, "--dest", str(folder), *pins)


def build_engine(cpu: str, folder: Path) -> None:
    switches = [
        f"-DGGML_{flag.upper().replace('_', '')}={'ON' if flag in CPUS[cpu] else 'OFF'}" for flag in CPUS["avx2"]
    ]
    requirement = f"{ENGINE}=={distribution(ENGINE).version}"
    options = ["--no-deps", "--no-cache-dir", f"--no-binary={ENGINE}", "--wheel-dir", str(folder)]
    _pip("wheel", *options, requirement, CMAKE_ARGS=" ".join(["-DGGML_NATIVE=OFF", "-DLLAVA_BUILD=ON", *switches]))


def _pip(*arguments: str, **environment: str) -> None:
    command = [sys.executable, "-I", "-m", "pip", "--disable-pip-version-check", *arguments]
    if code := subprocess.run(command, stdout=_STANDARD_ERROR, env=os.environ | environment).returncode:
        raise ApplianceError(f"pip ended with {code}, for the reason printed above")
