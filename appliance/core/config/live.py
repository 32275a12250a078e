"""The daemon's one holder of config.toml, which changes while the daemon runs."""

import logging
from collections.abc import Awaitable, Callable
from typing import Any

from pydantic import BaseModel

from appliance.core.config.schema import Config

log = logging.getLogger(__name__)

NEEDS_RESTART = ("server", "embedding", "index")
"""Sections, or dotted keys, that are read only at the start. Everything else must be read through `LiveConfig`."""

Follower = Callable[[Config], Awaitable[None]]


class LiveConfig:
    """Read `current` at each use. A part that builds something from it also gives `follow` a way to rebuild that."""

    def __init__(self, config: Config) -> None:
        self.current = config
        self.problem: str | None = None
        """Why the file as it is now was refused."""
        self.needs_restart: list[str] = []
        """Keys that were changed in the file, and still have their old values here."""
        self._followers: list[Follower] = []

    def follow(self, follower: Follower) -> None:
        """It is called after each change to any key, and requests wait for it, so it must be quick."""
        self._followers.append(follower)

    async def adopt(self, edited: Config) -> None:
        self.problem = None
        self.needs_restart = []
        for key in NEEDS_RESTART:
            path = key.split(".")
            kept = _value_at(self.current, path)
            self.needs_restart += _differences(key, kept, _value_at(edited, path))
            edited = _with_value(edited, path, kept)
        # The order of the models matters too: the first is the default.
        if edited == self.current and list(edited.models) == list(self.current.models):
            return
        self.current = edited
        for follower in self._followers:
            try:
                await follower(edited)
            except Exception as error:
                log.exception("a change to config.toml could not be applied in full")
                self.problem = f"part of the last change could not be applied, so restart the daemon: {error}"


def _value_at(section: Any, path: list[str]) -> Any:
    for name in path:
        section = getattr(section, name)
    return section


def _with_value(section: Any, path: list[str], value: Any) -> Any:
    if not path:
        return value
    return section.model_copy(update={path[0]: _with_value(getattr(section, path[0]), path[1:], value)})


def _differences(key: str, old: Any, new: Any) -> list[str]:
    if isinstance(old, BaseModel) and isinstance(new, BaseModel):
        return [f"{key}.{name}" for name, value in old if getattr(new, name) != value]
    return [key] if old != new else []
