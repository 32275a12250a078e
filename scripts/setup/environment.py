"""The checkout's .venv, and its record of what has been done to it."""

import hashlib
import json
import re
import sys
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from scripts.setup import packages
from scripts.setup.console import Command, SetupError, output, run, run_logged, say

_FORMAT = 1
_TORCH_INDEX = "https://download.pytorch.org/whl/cpu"


@dataclass(frozen=True)
class Environment:
    root: Path

    @property
    def folder(self) -> Path:
        return self.root / ".venv"

    @property
    def python(self) -> Path:
        return self.folder / "bin" / "python"

    @property
    def constraints(self) -> Path:
        return self.root / "constraints.txt"

    @property
    def log(self) -> Path:
        return self.folder / "setup.log"

    def ensure(self) -> None:
        """Create it, or make it anew if the checkout was moved or its Python was replaced."""
        identity = f"{self.root} {sys.version_info.major}.{sys.version_info.minor}"
        recorded = self.stamp("venv")
        if recorded == identity and self.python.exists():
            return
        # One made by hand has no record, and is kept if it works.
        if recorded is not None or output([self.python, "-I", "-c", "import pip"]) is None:
            packages.ensure("venv")
            say(f"creating {self.folder}")
            python = Path(sys.executable).resolve()
            run([python, "-I", "-m", "venv", "--clear", self.folder], f"{self.folder} could not be created")
        self.record("venv", identity)

    def pip(self, *arguments: str | Path, pinned: bool = True) -> None:
        command: Command = [self.python, "-I", "-m", "pip", "install", *(("-c", self.constraints) if pinned else ())]
        run_logged([*command, "--progress-bar=off", *arguments], self.log, "pip failed")

    def compile_package(self) -> None:
        """The sandbox sees the package read-only, so it would otherwise compile the reader again for every file."""
        output([self.python, "-I", "-S", "-m", "compileall", "-q", self.root / "appliance"])

    def try_cpu_torch(self) -> None:
        """PyPI's torch brings gigabytes of CUDA. Where its makers' index can't be reached, pip's own choice stands."""
        pip: Command = [self.python, "-I", "-m", "pip", "install", "--no-deps", "--retries=0", "--timeout=10"]
        say("looking for the CPU build of torch, for the embedder")
        output([*pip, "--index-url", _TORCH_INDEX, f"torch=={self.pinned('torch')}"], seconds=3600)

    def pinned(self, name: str) -> str:
        pin = re.search(rf"^{re.escape(name)}==([\w.]+)", self.constraints.read_text("utf-8-sig"), re.MULTILINE)
        if pin is None:
            raise SetupError(f"{self.constraints} does not pin {name}")
        return pin[1]

    def requirements(self, extras: Sequence[str]) -> list[str]:
        project = tomllib.loads((self.root / "pyproject.toml").read_text(encoding="utf-8"))["project"]
        return [
            *project["dependencies"],
            *(each for extra in extras for each in project["optional-dependencies"][extra]),
        ]

    def fingerprint(self) -> str:
        """Changes whenever pip would have something new to do."""
        return hashlib.sha256((self.root / "pyproject.toml").read_bytes() + self.constraints.read_bytes()).hexdigest()

    def stamp(self, step: str) -> str | None:
        return self._stamps().get(step)

    def record(self, step: str, value: str) -> None:
        draft = self.folder / "setup.json.new"
        draft.write_text(json.dumps({"format": _FORMAT, "steps": self._stamps() | {step: value}}, indent=2))
        draft.replace(self.folder / "setup.json")

    def _stamps(self) -> dict[str, str]:
        try:
            stored = json.loads((self.folder / "setup.json").read_bytes())
            return dict(stored["steps"]) if stored["format"] == _FORMAT else {}
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            return {}
