"""Moving a home to a newer program, and back if that does not work.

The program's files may be replaced while this runs, so it imports all that it needs first. It asks everything else
of the new program, through commands that every later version keeps: `upgrade --check`, `service install` and
`tasks install`.
"""

import json
import os
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path

from appliance.client.discovery import is_claimed
from appliance.core.config.home import Home
from appliance.core.errors import ApplianceError, ConflictError, UsageError
from appliance.keeping import programs
from appliance.keeping.installed import Units, run
from appliance.server.home_lock import claim
from appliance.store import backup, migrating
from appliance.tasks.units import DAEMON

Say = Callable[[str], None]

_STOP_SECONDS = 120


def upgrade(home: Home, source: Path | None, say: Say) -> tuple[str, Path]:
    """Returns the new version, and the backup. Without a source, the new program is the one that is running."""
    if not home.config_file.exists():
        raise UsageError(f"there is no {home.config_file}, and so nothing to upgrade; scripts/start sets a box up")
    source = source.resolve() if source else programs.own_checkout()
    if source:
        programs.require_not_older(source)
    units = Units.of(home)
    was_running = units.has_daemon and units.show("ActiveState")["ActiveState"] in ("active", "activating")
    if is_claimed(home) and not was_running:
        raise ConflictError("a daemon is running that is not the service; stop it, and upgrade again")
    in_place = source is not None and source == programs.own_checkout()
    python = Path(sys.executable)
    if source and not in_place:
        say("Installing the new version beside this one, which goes on working meanwhile.")
        python = programs.set_up(source) if source.is_dir() else programs.unpack(source)
    saved = migrating.before_upgrade(home)
    try:
        with _on_failure(partial(_start_again, units, was_running)):
            if units.files:
                say("Stopping the service and the timers.")
                units.stop()
            with claim(home):
                say(f"Backing up to {saved}.")
                for line in backup.back_up(home, saved):
                    say(f"Left out, since it cannot be read: {line}")
            with programs.changed_in_place(source, say) if source and in_place else nullcontext():
                if source and in_place:
                    python = programs.set_up(source)
                with _on_failure(partial(_take_back, home, units, saved, say)):
                    new = _switch(units, python, say)
    except (ApplianceError, OSError) as error:
        raise ApplianceError(f"the upgrade failed: {error}") from None
    _point_link_at(python.with_name("appliance"), say)
    return new, saved


@contextmanager
def _on_failure(mend: Callable[[], None]) -> Iterator[None]:
    """Also on Ctrl-C."""
    try:
        yield
    except BaseException:
        mend()
        raise


def _switch(units: Units, python: Path, say: Say) -> str:
    """The new daemon migrates the data as it starts."""
    program: list[str | Path] = [python, "-P", "-m", "appliance"]
    say("Starting the new version, and checking it.")
    units.install_with(python)
    run([*program, "upgrade", "--check"], "the new version does not work")
    return run([*program, "--version"], "the new version does not work").split()[-1]


def _take_back(home: Home, units: Units, saved: Path, say: Say) -> None:
    say("Going back to the earlier version.")
    if units.files:
        units.put_back()
        units.stop()
    _stop_temporary_daemon(home)
    with claim(home):
        backup.restore_runs(home, saved)
    say("The runs and the keys are as they were before.")


def _stop_temporary_daemon(home: Home) -> None:
    """The check starts one where there is no service, and it stays for as long as a resumed run works."""
    with suppress(OSError, ValueError):
        if is_claimed(home):
            os.kill(json.loads(home.daemon_file.read_text())["pid"], signal.SIGTERM)
    give_up = time.monotonic() + _STOP_SECONDS
    while is_claimed(home) and time.monotonic() < give_up:
        time.sleep(0.1)


def _start_again(units: Units, was_running: bool) -> None:
    if names := [DAEMON, *units.timers] if was_running else units.timers:
        units.systemctl("start", *names)


def _point_link_at(program: Path, say: Say) -> None:
    link = programs.link()
    if link.is_symlink() and link.readlink().match("bin/appliance") and link.resolve() != program.resolve():
        earlier = link.resolve().parent.parent
        link.unlink()
        link.symlink_to(program)
        say(f"{link} now leads to the new version. The earlier one is still in {earlier}, and can be deleted.")
