"""The box's Python environments, from a laptop."""

from collections.abc import Callable, Sequence
from pathlib import Path
from urllib.parse import quote

from appliance.client.discovery import find_daemon
from appliance.client.link import Link
from appliance.core.config.home import Home
from appliance.laptop import folders

_BUILD_SECONDS = 3600


class RemoteEnvironments:
    def __init__(self, home: Home, say: Callable[[str], None]) -> None:
        self._home, self._say, self._link = home, say, Link(find_daemon(None, None, None), None)

    def add(self, name: str, packages: Sequence[str], project: Path | None) -> None:
        mirror = folders.at(self._home, project).name if project else None
        self._say("The box is installing the packages.")
        body = {"name": name, "packages": list(packages), "mirror": mirror}
        self._link.call("POST", "/v1/envs", json=body, timeout=_BUILD_SECONDS)

    def remove(self, name: str) -> None:
        self._link.call("DELETE", f"/v1/envs/{quote(name, safe='', errors='replace') or '-'}")

    def available(self) -> dict[str, list[str]]:
        return dict(self._link.call("GET", "/v1/envs").json()["envs"])

    def close(self) -> None:
        self._link.close()
