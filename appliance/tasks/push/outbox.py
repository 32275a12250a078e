"""Messages, as a file each: those that are still to be sent, and the latest of the others.

Any process may add one. Whoever holds the lock sends them, which is the daemon whenever one runs.
"""

import asyncio
import fcntl
import hashlib
import json
import logging
import re
import secrets
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

from appliance.core.config.home import Home
from appliance.core.config.notify import destination_of
from appliance.core.config.schema import Config
from appliance.core.errors import ApplianceError
from appliance.core.io.files import save
from appliance.core.io.host_command import run_on_host
from appliance.core.notifications import Delivery, Notification

log = logging.getLogger(__name__)

KEPT = 500
_PAUSES = (5, 15, 60, 300, 900, 3600)
"""Seconds before each further attempt. The last is repeated."""
_GIVE_UP_SECONDS = 86_400
_SEND_SECONDS = 60
_SIDE_BY_SIDE = 4
# A proxy would connect for us, to anywhere.
_ENVIRONMENT = {"no_proxy": "*", "NO_PROXY": "*", "NETRC": "/dev/null"}


def urls_of(config: Config, person: str | None) -> tuple[str, ...]:
    """A person's messages never go to the owner's URLs."""
    if person is None:
        return config.notify.urls
    return config.people[person].notify if person in config.people else ()


class Outbox:
    def __init__(self, home: Home) -> None:
        self._folder = home.task_state / "notifications"
        self.due_folder, self._done_folder = self._folder / "due", self._folder / "done"

    def add(self, config: Config, message: Notification) -> Notification:
        urls = dict.fromkeys(urls_of(config, message.person))
        deliveries = tuple(Delivery(to=destination_of(url), url_digest=_digest(url)) for url in urls)
        name = f"{time.time_ns():020}-{secrets.token_hex(2)}"
        message = message.model_copy(update={"id": name, "created": time.time(), "deliveries": deliveries})
        self._store(message)
        return message

    def messages(self) -> Iterator[Notification]:
        """The newest first."""
        files = {file.name: file for folder in (self.due_folder, self._done_folder) for file in _files(folder)}
        return filter(None, (self.find(name.removesuffix(".json")) for name in sorted(files, reverse=True)))

    def find(self, id_: str) -> Notification | None:
        # In the order in which it moves, so that it is found at one end or the other.
        return _read(self.due_folder / f"{id_}.json") or _read(self._done_folder / f"{id_}.json")

    def undelivered(self, person: str | None) -> list[Notification]:
        """Those that wait for another attempt, and the last to end if it was given up. The owner sees everyone's."""
        files = [*_files(self._done_folder)[-1:], *_files(self.due_folder)]
        return [each for each in map(_read, files) if each and each.trouble and person in (None, each.person)]

    def forget(self, person: str) -> None:
        for message in self.messages():
            for folder in (self.due_folder, self._done_folder) if message.person == person else ():
                (folder / f"{message.id}.json").unlink(missing_ok=True)

    async def send_due(self, config: Config, box_url: str | None) -> float | None:
        """Returns when the next attempt is due, if any is."""
        if not self.due_folder.is_dir():
            return None
        with (self._folder / "lock").open("a") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return time.time() + 1
            sending = _Round(config, config.notify.link or box_url)
            upcoming = []
            for message in filter(None, map(_read, _files(self.due_folder))):
                deliveries = await asyncio.gather(*(sending.attempt(message, each) for each in message.deliveries))
                # It may have been deleted meanwhile, with its person.
                if (tuple(deliveries) != message.deliveries) and self.find(message.id):
                    self._store(message.model_copy(update={"deliveries": tuple(deliveries)}))
                upcoming += [each.next_attempt for each in deliveries if each.state == "due"]
            return min(upcoming, default=None)

    def _store(self, message: Notification) -> None:
        due = self.due_folder / f"{message.id}.json"
        if any(each.state == "due" for each in message.deliveries):
            save(due, message.model_dump_json().encode())
            return
        save(self._done_folder / due.name, message.model_dump_json().encode())
        due.unlink(missing_ok=True)
        for old in _files(self._done_folder)[:-KEPT]:
            old.unlink(missing_ok=True)


class _Round:
    """One pass over the messages that are due, the oldest first."""

    def __init__(self, config: Config, box_url: str | None) -> None:
        self._config, self._box_url = config, box_url
        self._turns = asyncio.Semaphore(_SIDE_BY_SIDE)
        self._down: dict[str, str] = {}
        """A URL that has just failed is not tried again for each message that waits for it."""

    async def attempt(self, message: Notification, delivery: Delivery) -> Delivery:
        if delivery.state != "due" or delivery.next_attempt > time.time():
            return delivery
        known = {_digest(url): url for url in urls_of(self._config, message.person)}
        if (url := known.get(delivery.url_digest)) is None:
            return delivery.model_copy(update={"state": "failed", "error": "its URL is no longer in config.toml"})
        error = self._down.get(url) or await self._send(url, message)
        attempts = delivery.attempts + 1
        if error is None:
            return delivery.model_copy(update={"state": "sent", "attempts": attempts, "error": None})
        self._down[url] = error
        log.warning("a message could not be sent to %s: %s", delivery.to, error)
        expired = time.time() - message.created > _GIVE_UP_SECONDS and attempts >= len(_PAUSES)
        later = time.time() + _PAUSES[min(attempts, len(_PAUSES)) - 1]
        state = "failed" if expired else "due"
        return delivery.model_copy(update={"state": state, "attempts": attempts, "error": error, "next_attempt": later})

    async def _send(self, url: str, message: Notification) -> str | None:
        link = self._box_url and f"{self._box_url}/#{f'run/{message.run}' if message.run else 'tasks'}"
        job = {"url": url, "title": message.title, "body": message.body, "kind": message.kind, "link": link}
        argv = [sys.executable, "-P", "-m", "appliance.tasks.push.sender"]
        try:
            async with self._turns:
                finished = await run_on_host(
                    argv, cwd=Path("/"), environment=_ENVIRONMENT, stdin=json.dumps(job).encode(), seconds=_SEND_SECONDS
                )
        except (ApplianceError, OSError) as error:
            return str(error)
        if finished.exit_code:
            return _without_secrets(f"the sender crashed: {finished.stderr_tail.rpartition(chr(10))[2]}", url)
        said = json.loads(finished.stdout)["error"]
        return said and _without_secrets(said, url)


def _without_secrets(text: str, url: str) -> str:
    public = destination_of(url)
    for part in re.findall(r"[^/:@?&=]{8,}", url):
        if part not in public:
            text = text.replace(part, "…").replace(unquote(part), "…")
    return " ".join(text.split())[:300]


def _digest(url: str) -> str:
    """Short, so that it tells a person's few URLs apart and cannot confirm a guess at a password."""
    return hashlib.sha256(url.encode(errors="replace")).hexdigest()[:6]


def _files(folder: Path) -> list[Path]:
    return sorted(folder.glob("[!.]*.json"))


def _read(file: Path) -> Notification | None:
    """One that is damaged, or from a newer version, is left alone."""
    with suppress(FileNotFoundError, ValueError):
        if (message := Notification.model_validate_json(file.read_bytes())).version == 1:
            return message
    return None
