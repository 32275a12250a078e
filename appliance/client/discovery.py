"""Finding the daemon: from the environment, or from the files that it leaves on the box."""

import json
import os

from appliance.core.errors import UnreachableError, UsageError
from appliance.core.home import Home


def local_url(home: Home) -> str | None:
    """The address of this home's daemon, if one is up."""
    try:
        with home.daemon_file.open() as file:
            import fcntl  # Only a box has this file, and only Unix this module.

            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return str(json.load(file)["url"])
    except (FileNotFoundError, NotADirectoryError, ValueError):
        pass
    # The address in an unlocked file is stale, and whoever has that port now must not be sent the owner's key.
    return None


def find_daemon(url: str | None, key: str | None) -> tuple[str, str]:
    url, key = url or os.environ.get("APPLIANCE_URL"), (key or os.environ.get("APPLIANCE_KEY", "")).strip()
    home = Home.find()
    local = local_url(home)
    url = url or local
    if url is None:
        raise UnreachableError("no daemon is running; start one with `appliance serve`, or set APPLIANCE_URL")
    if not url.lower().startswith(("http://", "https://")):
        raise UsageError(f"the daemon's address {url!r} should look like http://10.0.0.5:8700")
    if not key:
        if url.rstrip("/") != local:
            raise UsageError(f"no key for {url}; set APPLIANCE_KEY to one from `appliance keys add` on the box")
        key = home.owner_key.read_text()
    if not (key.strip().isascii() and key.strip().isprintable()):
        raise UsageError("the key holds characters that no key has; copy it again")
    return url, key.strip()
