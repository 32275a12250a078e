"""The daemon's side of `tasks run`, which a timer calls. That command lends the runner its shell.

The daemon's unit forbids `sudo`, and as a system unit the internet. A timer's has no such limits, so the task's inputs
and messages are sent back to be run there. Both ends are the owner's, and speak lines of JSON over a Unix socket.
"""

import asyncio
import json
import os
from contextlib import closing, suppress

from appliance.core.async_tasks import cancel_all
from appliance.core.errors import ApplianceError
from appliance.core.io.host_inputs import ShellCommand, own_shell
from appliance.core.tasks import as_told
from appliance.core.value import JsonObject
from appliance.runs.service import Runs
from appliance.tasks.lending import socket_address
from appliance.tasks.reporter import Reporter, spawn_in
from appliance.tasks.results import WithoutRun
from appliance.tasks.runner import Runner


class _Caller:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer

    def send(self, **message: object) -> None:
        self._writer.write(json.dumps(message).encode() + b"\n")

    async def receive(self) -> JsonObject:
        with suppress(OSError, ValueError):
            return dict(json.loads(await self._reader.readline()))
        raise ApplianceError("the `tasks run` that started it has gone")

    async def shell(self, command: ShellCommand) -> int:
        if self._reader.at_eof():
            return await own_shell(command)
        self.send(command=command.model_dump(mode="json"))
        if "error" in (reply := await self.receive()):
            raise ApplianceError(reply["error"])
        return int(reply["exit_code"])


async def keep_attending(runs: Runs, runner: Runner, reporter: Reporter, listening: asyncio.Event) -> None:
    async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        caller = _Caller(reader, writer)
        with closing(writer), suppress(ApplianceError):
            call = await caller.receive()
            caller.send(result=await _see_through(runs, runner, reporter, caller, call["task"], call["run"]))
            with suppress(OSError):
                await writer.drain()

    calls: set[asyncio.Task[object]] = set()
    try:
        with socket_address(runs.services.home) as address:
            server = await asyncio.start_unix_server(
                lambda reader, writer: spawn_in(calls, serve(reader, writer)), address, start_serving=False
            )
            os.chmod(address, 0o600)
    finally:
        listening.set()
    try:
        await server.start_serving()
        await asyncio.Event().wait()
    finally:
        server.close()
        with suppress(OSError), socket_address(runs.services.home) as address:
            os.unlink(address)
        await cancel_all(calls)


async def _see_through(
    runs: Runs, runner: Runner, reporter: Reporter, caller: _Caller, name: str, run_id: str | None
) -> JsonObject | None:
    """The result, or None if the task is running already. `run_id` comes from a caller whose daemon was restarted."""
    if run_id and run_id != runner.running(name):
        return as_told(await runs.view(run_id))
    if name in runner.attended or name in runner.starting:
        return None
    runner.attended.add(name)
    try:
        # One that a dead daemon or a reboot left behind is this night's run, so that there are never two.
        if (run_id := runner.running(name)) is None:
            if isinstance(begun := await runner.start(name, caller.shell), WithoutRun):
                return begun.as_told() | {"problem": await reporter.tell(begun.as_told(), caller.shell)}
            run_id = begun.id
        caller.send(run=run_id)
        while (run := await runs.rested(run_id)).status == "running":
            await asyncio.sleep(1)  # A full disk has stopped it, and it will be resumed.
    finally:
        runner.attended.discard(name)
    run = await runner.supersede(run)
    return as_told(run) | {"problem": await reporter.report(run, False, caller.shell)}
