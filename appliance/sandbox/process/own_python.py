"""Runs one of the appliance's own modules in a sandbox that holds Python, and none of the owner's files."""

import asyncio
import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import appliance
from appliance.core.config.home import Home
from appliance.core.errors import SandboxError
from appliance.core.stage import Command, Outcome
from appliance.sandbox.mounts.arguments import Layout, read_only
from appliance.sandbox.mounts.host import own_interpreter, own_libraries, system_mounts, time_zone
from appliance.sandbox.mounts.path_policy import homes_under_usr
from appliance.sandbox.process.launcher import SetupError, launch
from appliance.sandbox.process.probe import probe
from appliance.sandbox.process.watchdog import Limits

_MB = 2**20
_OUTPUT_BYTES = 512 * _MB
_THREADS = 256
_SCRATCH = Path("/run/appliance/scratch")
_SCRATCH_BYTES = 8192 * _MB


class OwnPython:
    def __init__(self, home: Home, memory_mb: int) -> None:
        self._home, self._memory_bytes = home, memory_mb * _MB

    async def __call__(
        self,
        module: str,
        arguments: Sequence[str],
        stdin: bytes,
        seconds: float,
        folder: Path | None,
        shown: Mapping[str, Path],
    ) -> Outcome:
        """`folder` is for what is too large for memory, and `shown` a model's files. Cancelling kills the process."""
        cancel, thread = threading.Event(), ThreadPoolExecutor(1)
        command = Command([str(own_interpreter()), "-S", "-P", "-m", module, *arguments], stdin, merge_output=False)
        try:
            return await asyncio.wrap_future(thread.submit(self._run, command, seconds, folder, shown, cancel))
        finally:
            cancel.set()
            thread.shutdown(wait=False)

    def _run(
        self, command: Command, seconds: float, folder: Path | None, shown: Mapping[str, Path], cancel: threading.Event
    ) -> Outcome:
        limits = Limits(seconds, _OUTPUT_BYTES, self._memory_bytes, _THREADS, self._memory_bytes)
        layout = self._layout()
        layout = replace(layout, mounts=[*layout.mounts, *(read_only(file, at) for at, file in shown.items())])
        if folder:
            layout = replace(layout, folder=_SCRATCH, mounts=[*layout.mounts, ("--bind", str(folder), str(_SCRATCH))])
            limits = replace(limits, file_bytes=_SCRATCH_BYTES, layer=folder, layer_bytes=_SCRATCH_BYTES)
        try:
            return launch(layout, command, limits, cancel)
        except SetupError as error:
            found = probe()
            problem = error if found.works else f"{found.problem}; {found.remedy}"
            raise SandboxError(f"the sandbox does not work: {problem}") from None

    def _layout(self) -> Layout:
        python, libraries, package = own_interpreter(), own_libraries(), Path(appliance.__file__).parent
        interpreter = [python, *(python.parent.parent / part for part in ("lib", "lib64"))]
        shown = [path for path in (*interpreter, *libraries, package) if path.exists()]
        homes = homes_under_usr(self._home)
        return Layout(
            folder=Path("/tmp"),
            mounts=system_mounts(),
            masks=dict.fromkeys(homes, True),
            above_masks=[read_only(path) for path in shown if _needs_a_mount(path, homes)],
            environment={
                "PYTHONPATH": ":".join(map(str, (package.parent, *libraries))),
                "OPENBLAS_NUM_THREADS": "1",
                "OMP_NUM_THREADS": "1",
                **time_zone(),
            },
        )


def _needs_a_mount(path: Path, masked: Sequence[Path]) -> bool:
    return not path.is_relative_to("/usr") or any(map(path.is_relative_to, masked))
