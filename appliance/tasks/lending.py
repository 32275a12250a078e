"""The side of `tasks run` that calls the daemon's runner, and runs the owner's commands for it. See `attendance`."""

import asyncio
import json
import os
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from appliance.core.config.home import Home
from appliance.core.errors import ApplianceError, UnreachableError
from appliance.core.io.host_inputs import ShellCommand, own_shell
from appliance.core.value import JsonObject


@contextmanager
def socket_address(home: Home) -> Iterator[str]:
    """Through a descriptor, since an address holds only 107 bytes."""
    folder = os.open(home.data, os.O_PATH)
    try:
        yield f"/proc/self/fd/{folder}/tasks.sock"
    finally:
        os.close(folder)


def call_runner(home: Home, name: str, run_id: str | None, on_run: Callable[[str], None]) -> JsonObject | None:
    """The result, or None if the task is running already."""
    with suppress(ConnectionError, FileNotFoundError), socket.socket(socket.AF_UNIX) as line:
        with socket_address(home) as address:
            line.connect(address)
        line.sendall(json.dumps({"task": name, "run": run_id}).encode() + b"\n")
        with line.makefile("rb") as lines:
            for message in (json.loads(text) for text in lines if text.endswith(b"\n")):
                if "result" in message:
                    result: JsonObject | None = message["result"]
                    return result
                if "run" in message:
                    on_run(message["run"])
                else:
                    line.sendall(json.dumps(_run(ShellCommand.model_validate(message["command"]))).encode() + b"\n")
    raise UnreachableError("the daemon stopped while it ran the task")


def _run(command: ShellCommand) -> JsonObject:
    try:
        return {"exit_code": asyncio.run(own_shell(command))}
    except (ApplianceError, OSError) as error:
        return {"error": str(error)}
