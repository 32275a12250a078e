"""Finding the daemon: from the environment, from `appliance login`, or from the files that it leaves on the box."""

import json
import os
from contextlib import suppress

from appliance.core.config.home import Home
from appliance.core.errors import UnreachableError, UsageError
from appliance.core.formats.parsing import parse_json
from appliance.core.io.files import read_small
from appliance.core.value import Value


class Login(Value):
    version: int = 1
    url: str
    key: str
    ca: str | None = None
    """A file of certificates to trust, in place of the system's."""


def read_login(home: Home) -> Login | None:
    if not home.login_file.is_file():
        return None
    login = parse_json(Login, read_small(home.login_file), f"{home.login_file} (`appliance logout` deletes it)")
    if login.version > 1:
        raise UsageError(f"{home.login_file} was written by a newer version of appliance; upgrade, or log in again")
    return login


def remote_url(home: Home) -> str | None:
    """The daemon that the owner has named, if any."""
    return os.environ.get("APPLIANCE_URL") or ((login := read_login(home)) and login.url) or None


def is_claimed(home: Home) -> bool:
    """Whether a daemon holds this home, though it may still be starting and have no address yet."""
    with suppress(OSError):
        return _claim(home) is not None
    return False


def local_url(home: Home) -> str | None:
    """The address of this home's daemon, if one is up."""
    with suppress(FileNotFoundError, NotADirectoryError, ValueError):
        return str(json.loads(_claim(home) or "")["url"])
    return None


def _claim(home: Home) -> bytes | None:
    """The address in an unlocked file is stale, and whoever has that port now must not be sent the owner's key."""
    with home.daemon_file.open("rb") as file:
        import fcntl  # Only a box has this file, and only Unix this module.

        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return file.read()
    return None


def find_daemon(url: str | None, key: str | None, ca: str | None) -> Login:
    home = Home.find()
    local = local_url(home)
    url = url or remote_url(home) or local
    if url is None:
        raise UnreachableError("no daemon is running; start one with `appliance serve`, or use `appliance login`")
    if not url.lower().startswith(("http://", "https://")):
        raise UsageError(f"the daemon's address {url!r} should look like http://10.0.0.5:8700")
    url, key = url.rstrip("/"), (key or os.environ.get("APPLIANCE_KEY", "")).strip()
    ca = ca or os.environ.get("APPLIANCE_CA")
    # A stored key goes only to the address that it was stored for.
    if not key and (login := read_login(home)) and login.url == url:
        key, ca = login.key, ca or login.ca
    if not key:
        if url != local:
            raise UsageError(f"no key for {url}; use `appliance login`, or set APPLIANCE_KEY")
        key = home.owner_key.read_text().strip()
    if not (key.isascii() and key.isprintable()):
        raise UsageError("the key holds characters that no key has; copy it again")
    return Login(url=url, key=key, ca=ca)
