"""Mending a bubblewrap that has no overlays, or that AppArmor blocks. Both need root, so both are only offered."""

import hashlib
import json
import os
import shutil
import tarfile
import tempfile
import urllib.request
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path
from typing import Literal

from scripts.setup import packages
from scripts.setup.console import YES, SetupError, agrees, output, run, run_as_root, say
from scripts.setup.environment import Environment

VERSION = "0.12.0"
SOURCE = f"https://github.com/containers/bubblewrap/releases/download/v{VERSION}/bubblewrap-{VERSION}.tar.xz"
SHA256 = "9760d007363e3abba7c747489910f9f82d9fca53ba3bd3282e396fa3c97a3314"
# Owned by root: the profile grants namespaces to whatever is at this path, so the user must not be able to swap it.
PROGRAM = Path("/usr/local/lib/appliance/bwrap")
PROFILE = Path("/etc/apparmor.d/appliance-bwrap")
_RESTRICTION = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
_PROBE = """
import json
from appliance.sandbox.process.probe import probe
found = probe()
print(json.dumps({name: getattr(found, name) for name in ("works", "overlays", "problem", "remedy")}))
"""


@dataclass(frozen=True)
class Finding:
    works: bool
    overlays: bool
    problem: str | None = None
    remedy: str | None = None


def offers(finding: Finding, recent: bool, restricted: bool) -> list[Literal["build", "profile"]]:
    """A recent bwrap without overlays is held back by the kernel or the file system, which no build mends."""
    found: list[Literal["build", "profile"]] = []
    if not recent and not (finding.works and finding.overlays):
        found.append("build")
    if restricted and not finding.works:
        found.append("profile")
    return found


def ensure(environment: Environment) -> None:
    """Never fails the set-up: chat works without a sandbox, and the daemon refuses tools by itself."""
    if environment.stamp("sandbox") == _identity(environment) and os.environ.get(YES) != "1":
        return
    finding = _probe(environment)
    recent = "--overlay-src" in (output([_program(environment), "--help"]) or "")
    restricted = os.geteuid() != 0 and _RESTRICTION.exists() and _RESTRICTION.read_text().strip() == "1"
    for offer in offers(finding, recent, restricted):
        try:
            if offer == "build":
                _offer_build(environment)
            else:
                _offer_profile(environment)
        except SetupError as error:
            say(str(error))
        finding = _probe(environment)

    if not finding.works:
        say(f"the sandbox does not work, so tools will be refused: {finding.problem}")
        if finding.remedy:
            say(finding.remedy)
        return
    if not finding.overlays:
        say("the sandbox works, but without overlays: each run copies its workspace, up to a size limit")
    environment.record("sandbox", _identity(environment))


def build(scratch: Path, source: str = SOURCE, sha256: str = SHA256) -> Path:
    say(f"downloading {source}")
    try:
        with urllib.request.urlopen(source, timeout=60) as response:
            content = response.read(16 * 2**20)
    except (OSError, HTTPException) as error:
        raise SetupError(f"bubblewrap's source could not be downloaded: {error}") from None
    if hashlib.sha256(content).hexdigest() != sha256:
        raise SetupError(f"{source} does not have the expected checksum, and was not built")
    archive = scratch / "source.tar.xz"
    archive.write_bytes(content)
    with tarfile.open(archive) as files:
        # Python 3.11 gained filters only in its fourth patch release; the checksum already vouches for the content.
        files.extraction_filter = getattr(tarfile, "data_filter", None)
        files.extractall(scratch)

    packages.ensure("compiler", "meson", "libcap")
    options = ["--buildtype=release", "--auto-features=disabled", "-Dtests=false"]
    failure = "bubblewrap could not be built, for the reason above"
    run(["meson", "setup", *options, scratch / "build", scratch / f"bubblewrap-{VERSION}"], failure)
    run(["meson", "compile", "-C", scratch / "build"], failure)
    return scratch / "build" / "bwrap"


def _offer_build(environment: Environment) -> None:
    if f"bubblewrap {VERSION}" not in (output([PROGRAM, "--version"]) or ""):
        if not agrees(f"this bubblewrap has no overlays. Build {VERSION} from its makers' source, into {PROGRAM}?"):
            return
        with tempfile.TemporaryDirectory() as scratch:
            run_as_root(["install", "-D", "-m", "755", build(Path(scratch)), PROGRAM])
    link = environment.folder / "bin" / "bwrap"
    link.unlink(missing_ok=True)
    link.symlink_to(PROGRAM)


def _offer_profile(environment: Environment) -> None:
    shipped = environment.root / "sandbox" / "apparmor" / "bwrap"
    if agrees(f"AppArmor blocks the sandbox. Load {shipped}, a profile that frees bubblewrap alone?"):
        run_as_root(["install", "-m", "644", shipped, PROFILE])
        run_as_root(["apparmor_parser", "--replace", PROFILE])


def _program(environment: Environment) -> Path:
    beside = environment.folder / "bin" / "bwrap"
    return beside if beside.exists() else Path(shutil.which("bwrap") or "bwrap")


def _identity(environment: Environment) -> str:
    program = _program(environment).resolve()
    return f"{program} {program.stat().st_mtime_ns} {os.geteuid()} {os.uname().release}"


def _probe(environment: Environment) -> Finding:
    answer = output([environment.python, "-I", "-c", _PROBE])
    if answer is None:
        return Finding(False, False, "it could not be tried", "`appliance doctor` says more")
    return Finding(**json.loads(answer))
