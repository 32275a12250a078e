"""Runs a stdio MCP server in a sandbox, on this process's own input and output, under the limits of a command."""

import math
import os
import select
import shutil
import signal
import sys
import tempfile
import threading
from dataclasses import replace
from pathlib import Path

from appliance.core.config.home import Home
from appliance.core.config.mcp_servers import McpServer
from appliance.core.config.schema import Config
from appliance.core.errors import ApplianceError, UsageError
from appliance.core.stage import Access, Command
from appliance.core.value import Value
from appliance.sandbox.mounts.arguments import PROGRAMS, Layout, read_only
from appliance.sandbox.mounts.host import find_program
from appliance.sandbox.mounts.path_policy import usable_folder
from appliance.sandbox.mounts.plan import MountPlan
from appliance.sandbox.process.launcher import launch
from appliance.sandbox.process.watchdog import Limits

_MB = 2**20


class _Order(Value):
    """What is not particular to the server. Its own settings come in the environment, as they may hold a token."""

    config: Path
    data: Path
    hidden: tuple[str, ...]
    programs: tuple[Path, ...]
    commands: tuple[str, ...]
    memory_mb: int
    processes: int


def sandboxed(home: Home, config: Config, hidden: tuple[str, ...], programs: tuple[Path | str, ...]) -> list[str]:
    limits = config.sandbox.model_dump(include={"memory_mb", "processes"})
    files = tuple(program for program in programs if isinstance(program, Path))
    commands = tuple(program for program in programs if isinstance(program, str))
    order = _Order(config=home.config, data=home.data, hidden=hidden, programs=files, commands=commands, **limits)
    return [sys.executable, "-P", "-m", __name__, order.model_dump_json()]


def _layout(server: McpServer, order: _Order, empty: Path) -> tuple[Layout, list[str]]:
    home = Home(order.config, order.data)

    def placed(path: Path | str) -> Path:
        return home.config / Path(path).expanduser()

    command = server.command or ""
    found = str(placed(command)) if "/" in command else find_program(command) or shutil.which(command)
    if command in ("python", "python3"):
        found = found or sys.executable
    if found is None or not os.path.isfile(found):
        raise UsageError(f"there is no program {command}; install it first, since the sandbox has no network")
    environment = Path(found).parent.parent
    python = environment if (environment / "pyvenv.cfg").is_file() else None
    start = usable_folder(placed(server.cwd), home, "folder") if server.cwd else None
    folder = usable_folder(placed(server.write), home, "folder") if server.write else empty
    access = Access(hidden=order.hidden, folders=(*map(placed, server.read), *filter(None, [start])), python=python)
    surroundings = MountPlan(folder, access, home, (*order.programs, *order.commands), empty)
    sight = surroundings.look({})
    layout = surroundings.layout(
        sight, [("--bind" if server.write else "--ro-bind", str(folder), str(folder))], lock=True
    )
    # A file that the owner names, such as the server's script, is part of the server. What is mounted stays as it is.
    shown = [Path(mount[-1]) for mount in layout.mounts] + list(filter(None, [python]))
    files = [Path(word) for word in (found, *server.args) if word.startswith("/") and os.path.isfile(word)]
    own = [read_only(file) for file in files if not any(map(file.is_relative_to, shown))]
    return replace(
        layout,
        folder=start or folder,
        path=[place for place in layout.path if place != PROGRAMS],  # A server keeps the system's Python.
        above_masks=[*layout.above_masks, *own],
        environment={**layout.environment, **server.env},
    ), [found, *server.args]


def _when_orphaned(stop: threading.Event) -> None:
    """A server that hangs would not notice that its input has closed."""
    watch = select.poll()
    watch.register(sys.stdin, select.POLLHUP | select.POLLRDHUP)
    watch.poll()
    threading.Timer(1, stop.set).run()


def main() -> int:
    order = _Order.model_validate_json(sys.argv[1])
    server = McpServer.model_validate_json(os.environ["APPLIANCE_MCP_SERVER"])
    stop = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stop.set())
    threading.Thread(target=_when_orphaned, args=(stop,), daemon=True).start()
    limits = Limits(math.inf, 16 * _MB, order.memory_mb * _MB, order.processes, 2**40, cgroup=False)
    try:
        with tempfile.TemporaryDirectory(prefix="appliance-mcp-") as empty:
            layout, argv = _layout(server, order, Path(empty).resolve())
            outcome = launch(layout, Command(argv, attached=True), limits, stop)
    except ApplianceError as error:
        print(error, file=sys.stderr)
        return 1
    sys.stderr.buffer.write(outcome.stdout[-4096:])
    if outcome.limit:
        print(f"\nstopped at its {outcome.limit} limit", file=sys.stderr)
    return outcome.exit_code


if __name__ == "__main__":
    sys.exit(main())
