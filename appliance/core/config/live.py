"""The daemon's one holder of config.toml, which changes while the daemon runs."""

import logging
from collections.abc import Awaitable, Callable

from appliance.core.config.schema import Config

log = logging.getLogger(__name__)

NEEDS_RESTART = ("server", "embedding", "index")
"""Sections that are read only at the start. Everything else must be read through `LiveConfig`."""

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
        kept = {section: getattr(self.current, section) for section in NEEDS_RESTART}
        self.needs_restart = [
            f"{section}.{key}"
            for section, values in kept.items()
            for key, value in values
            if getattr(getattr(edited, section), key) != value
        ]
        edited = edited.model_copy(update=kept)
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
