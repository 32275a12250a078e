"""The units that serve one home, as they are installed. Those of another home are never touched."""

import os
import shlex
import subprocess
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from appliance.core.config.home import Home
from appliance.core.errors import ApplianceError
from appliance.tasks import systemd
from appliance.tasks.units import DAEMON, HEADER, TASK_PREFIX


def run(command: Sequence[str | Path], failure: str, given: str = "", **variables: str) -> str:
    """What it printed. If it fails, its last line is the cause."""
    done = subprocess.run(
        command, input=given, capture_output=True, text=True, errors="replace", env=os.environ | variables, cwd="/"
    )
    if done.returncode:
        cause = "".join((done.stderr or done.stdout).strip().splitlines()[-1:]) or f"exit code {done.returncode}"
        raise ApplianceError(f"{failure}: {cause.removeprefix('appliance: ')}")
    return done.stdout


def _values(unit: str, name: str) -> list[str]:
    lines = (line.removeprefix(f"{name}=") for line in unit.splitlines() if line.startswith(f"{name}="))
    return [shlex.split(line)[0].replace("%%", "%") for line in lines]


def _pairs(lines: Iterable[str]) -> dict[str, str]:
    return {name: value for name, _, value in (line.partition("=") for line in lines)}


def _serves(unit: str, home: Home) -> bool:
    if not unit.startswith(HEADER):
        return False
    variables = _pairs(_values(unit, "Environment"))
    data = variables.get("APPLIANCE_HOME") or f"{variables.get('XDG_DATA_HOME')}/appliance"
    return Path(data).resolve() == home.data.resolve()


@dataclass(frozen=True)
class Units:
    files: dict[Path, str]
    """Each with its text."""

    @classmethod
    def of(cls, home: Home) -> "Units":
        for folder in (systemd.user_folder(), systemd.SYSTEM_FOLDER):
            services = [file for file in (folder / DAEMON, *folder.glob(f"{TASK_PREFIX}*.service")) if file.is_file()]
            own = [file for file in services if _serves(file.read_text(errors="replace"), home)]
            if files := [*own, *filter(Path.is_file, (file.with_suffix(".timer") for file in own))]:
                return cls({file: file.read_text(errors="replace") for file in files})
        return cls({})

    @property
    def has_daemon(self) -> bool:
        return any(file.name == DAEMON for file in self.files)

    @property
    def timers(self) -> list[str]:
        return [file.name for file in self.files if file.suffix == ".timer"]

    @property
    def user(self) -> str | None:
        """For system units, who they run as."""
        return next((user for unit in self.files.values() for user in _values(unit, "User")), None)

    def show(self, *names: str) -> dict[str, str]:
        return _pairs(systemd.systemctl(self.user, "show", f"--property={','.join(names)}", DAEMON).splitlines())

    def systemctl(self, *arguments: str) -> None:
        systemd.systemctl(self.user, *arguments, under=self._as_root)

    def stop(self) -> None:
        self.systemctl("stop", *(file.name for file in self.files))

    def install_with(self, python: Path) -> None:
        """Have that program write them anew. They keep their variables, such as the one that chooses the GPU."""
        variables = [each for unit in self.files.values() for each in _values(unit, "Environment")]
        program = [*self._as_root, "env", *variables, str(python), "-P", "-m", "appliance"]
        options = ["--system", self.user] if self.user else []
        if self.has_daemon:
            run([*program, "service", "install", *options], "the service did not start")
        if self.timers:
            run([*program, "tasks", "install", *options], "the timers could not be installed")

    def put_back(self) -> None:
        for file, unit in self.files.items():
            run([*self._as_root, "tee", file], f"{file} could not be written", unit)
        self.systemctl("daemon-reload")

    def remove(self) -> None:
        if self.files:
            self.systemctl("disable", "--now", *([DAEMON] if self.has_daemon else []), *self.timers)
            self.stop()
            run([*self._as_root, "rm", "--", *self.files], "the units could not be removed")
            self.systemctl("daemon-reload")

    @property
    def _as_root(self) -> list[str]:
        return ["sudo"] if self.user and os.geteuid() != 0 else []
