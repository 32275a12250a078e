"""Shrinking a 16-bit GGUF with llama.cpp's own quantiser."""

import re
import subprocess
import sys
from pathlib import Path

from appliance.core.errors import ModelError, UsageError
from appliance.inference.catalog.progress import Progress

# -P: a module in the current folder, which may be anyone's, must not stand in for a library.
NATIVE = (sys.executable, "-P", "-m", "appliance.inference.catalog.native")
BITS = {"Q3_K_M": 4.2, "Q4_0": 4.8, "Q4_K_S": 4.8, "Q4_K_M": 5.0, "Q5_K_M": 5.8, "Q6_K": 6.6, "Q8_0": 8.5, "F16": 16.0}
"""Roughly, for each weight. Used only to check for room on the disk."""


def quantisation(name: str) -> str:
    if name.upper() not in BITS:
        raise UsageError(f"cannot quantise to {name!r}; choose one of {', '.join(BITS)}")
    return name.upper()


def default_quantisation(weights_bytes: int) -> str:
    """Under a billion weights a model suffers most from 4 bits, and is quick anyway."""
    return "Q8_0" if weights_bytes < 2e9 else "Q4_K_M"


def quantise(source: Path, target: Path, kind: str, progress: Progress) -> None:
    size = source.stat().st_size
    command = [*NATIVE, "quantise", str(source), str(target), kind]
    last = "no message"
    with (
        progress.step(f"Quantising to {kind}", size) as advance,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace") as process,
    ):
        try:
            for line in process.stdout or ():
                if counted := re.match(r"\[ *(\d+)/ *(\d+)\]", line):
                    advance(size * int(counted[1]) // int(counted[2]))
                last = line.strip() or last
        except BaseException:
            process.kill()
            raise
    if process.returncode != 0:
        raise ModelError(f"llama.cpp could not quantise the model (exit code {process.returncode}): {last}")
