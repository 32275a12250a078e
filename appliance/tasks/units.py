"""Unit files, from the templates. Only paths, names and a schedule go in, each quoted for its place. Pure."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from string import Template

from appliance.core.config.home import Home
from appliance.core.errors import UsageError
from appliance.core.io.package_data import SYSTEMD

DAEMON = "appliance.service"
TASK_PREFIX = "appliance-task-"
HEADER = "# Written by appliance, which may replace it. Put your own changes in a drop-in: systemctl edit.\n"
_GPU_VARIABLES = re.compile(
    r"(CUDA|HIP|ROCR)_VISIBLE_DEVICES|CUDA_DEVICE_ORDER|HSA_[A-Z0-9_]+|GGML_[A-Z0-9_]+|VK_(ICD_FILENAMES|DRIVER_FILES)"
)


@dataclass(frozen=True)
class Target:
    home: Home
    python: str
    user: str | None = None
    """For system units, who they run as. None is user units."""
    environment: Mapping[str, str] = field(default_factory=dict)
    """That of the shell which installs them. The daemon keeps what its GPU depends on."""
    nvidia_programs: Mapping[str, str] = field(default_factory=dict)
    """The paths of `nvidia-modprobe` and `nvidia-smi`, by those names, where they are installed."""


def daemon_units(target: Target) -> dict[str, str]:
    system = _filled("system.conf", target) if target.user else ""
    wanted_by = "multi-user.target" if target.user else "default.target"
    return {DAEMON: HEADER + _filled(DAEMON, target, gpu=_gpu_lines(target), system=system, wanted_by=wanted_by)}


def task_units(target: Target, name: str, schedule: str) -> dict[str, str]:
    return {
        f"{TASK_PREFIX}{name}.{kind}": HEADER + _filled(f"task.{kind}", target, name=name, schedule=schedule)
        for kind in ("service", "timer")
    }


def _gpu_lines(target: Target) -> str:
    kept = {name: value for name, value in sorted(target.environment.items()) if _GPU_VARIABLES.fullmatch(name)}
    # An empty or relative entry would load libraries from whatever folder a process is in.
    if folders := [each for each in target.environment.get("LD_LIBRARY_PATH", "").split(":") if each.startswith("/")]:
        kept["LD_LIBRARY_PATH"] = ":".join(folders)
    lines = [f"Environment={_quoted(f'{name}={value}')}" for name, value in kept.items()]
    for name, arguments in (("nvidia-modprobe", "-u -c 0"), ("nvidia-smi", "-L")):
        # After a boot the first use of the card makes its device files, through a setuid program that NoNewPrivileges
        # would block. The plus runs these outside the unit's limits, and the minus lets them fail.
        if program := target.nvidia_programs.get(name):
            lines.append(f"ExecStartPre={_quoted('-+:' + program)} {arguments}")
    return "".join(f"{line}\n" for line in lines)


def serves(target: Target, unit: str) -> bool:
    """Whether the text of this service names the target's home."""
    return all(line in unit for line in _home_lines(target.home))


def _home_lines(home: Home) -> list[str]:
    places = {"APPLIANCE_HOME": home.data}
    if home.config != home.data:
        places = {"XDG_CONFIG_HOME": home.config.parent, "XDG_DATA_HOME": home.data.parent}
    return [f"Environment={_quoted(f'{name}={path}')}" for name, path in places.items()]


def _filled(template: str, target: Target, **values: str) -> str:
    settings = _home_lines(target.home)
    if target.user is not None:
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_.-]{0,63}", target.user):
            raise UsageError(f"{target.user[:80]!r} is not a user's name")
        settings.append(f"User={target.user}")
    if re.search(r"[\"'\\]", target.python):
        raise UsageError(f"systemd runs no program with a quote or a backslash in its path, as {target.python} has")
    # The colon keeps systemd from expanding variables in the command.
    program = f"{_quoted(':' + target.python)} -P -m appliance"
    text = Template((SYSTEMD / template).read_text(encoding="utf-8"))
    return text.substitute(values, program=program, settings="\n".join(settings))


def _quoted(text: str) -> str:
    if not text.isprintable():
        raise UsageError(f"{text!r} cannot go into a unit file; use a path with no control character")
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%") + '"'
