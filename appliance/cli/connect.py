"""A client for a command, with a daemon started for the duration if none is up.

`--help` loads this module, so the client's own are imported where they are used.
"""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from typing import TYPE_CHECKING

from appliance.cli.output import note
from appliance.core.config.home import Home
from appliance.core.errors import ApplianceError, UnreachableError, UsageError

if TYPE_CHECKING:
    from appliance.client import Client

_START_SECONDS = 120


def on_box() -> bool:
    from appliance.client.discovery import local_url, remote_url

    url = remote_url(home := Home.find())
    return not url or url.rstrip("/") == local_url(home)


def box_home() -> Home:
    if not on_box():
        raise UsageError(
            "this command must be typed on the box; if this is the box, run `appliance logout`, and unset APPLIANCE_URL"
        )
    return Home.find()


def own_client(home: Home) -> "Client":
    """The box's own daemon, whatever else the environment names."""
    from appliance.client import Client
    from appliance.client.discovery import local_url

    if (url := local_url(home)) is None:
        raise UnreachableError("no daemon is running; start one with `appliance serve`")
    return Client(url, home.owner_key.read_text(), patience=2)


@contextmanager
def connected() -> Iterator["Client"]:
    from appliance.client import Client
    from appliance.client.discovery import remote_url

    home = Home.find()
    if on_box():
        with nullcontext() if remote_url(home) else _daemon(home), Client() as client:
            yield client
        return
    from appliance.laptop.client import LaptopClient

    with LaptopClient(home, note) as laptop:
        laptop.recover()
        yield laptop


@contextmanager
def connected_on_box(home: Home) -> Iterator["Client"]:
    with _daemon(home), own_client(home) as client:
        yield client


@contextmanager
def _daemon(home: Home) -> Iterator[None]:
    from appliance.client.discovery import local_url

    if not home.config_file.exists() and not local_url(home):
        raise UsageError(f"there is no {home.config_file}; run `appliance init`, or `appliance login` to reach a box")
    import fcntl

    home.data.mkdir(mode=0o700, parents=True, exist_ok=True)
    started = None
    try:
        with home.users_file.open("a") as users:
            # A daemon that is stopping holds this exclusively, so we never take its address for a live one.
            fcntl.flock(users, fcntl.LOCK_SH)
            if not local_url(home):
                started = _start(home)
            yield
    finally:
        if started and started.stdout:
            with started.stdout:
                # It says whether it stays, for another command or for a run that goes on.
                if started.stdin:
                    started.stdin.close()
                if started.stdout.readline() != b"staying\n":
                    started.wait()


def _start(home: Home) -> subprocess.Popen[bytes]:
    from appliance.client.discovery import is_claimed, local_url

    log = home.data / "daemon.log"
    with open(log, "wb", opener=lambda path, flags: os.open(path, flags, 0o600)) as errors:
        daemon = subprocess.Popen(
            [sys.executable, "-P", "-m", "appliance", "serve", "--for-the-duration"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=errors,
            cwd="/",
            env=os.environ | ({"APPLIANCE_HOME": str(home.data)} if home.data == home.config else {}),
            start_new_session=True,
        )
    deadline = time.monotonic() + _START_SECONDS
    while not local_url(home):
        # A daemon that lost the race to another command's is no failure: the winner will do.
        if daemon.poll() is not None and not is_claimed(home):
            lines = log.read_text(errors="replace").splitlines()
            with suppress(OSError):
                daemon.communicate()
            kind = UsageError if daemon.returncode == UsageError.exit_code else ApplianceError
            raise kind(lines[-1].removeprefix("appliance: ") if lines else "the daemon stopped as it started")
        if time.monotonic() > deadline:
            daemon.kill()
            raise UnreachableError(f"the daemon did not start within {_START_SECONDS} s; see {log}")
        time.sleep(0.02)
    return daemon
