"""Messages, as a file each: those that are still to be sent, and the latest of the others.

Any process may add one. Whoever holds the lock sends them, which is the daemon whenever one runs.
"""

import asyncio
import fcntl
import hashlib
import json
import logging
import os
import re
import secrets
import sys
import time
from asyncio.subprocess import PIPE
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from urllib.parse import unquote

from appliance.core.config.home import Home
from appliance.core.config.notify import destination_of
from appliance.core.config.schema import Config
from appliance.core.io.files import save
from appliance.core.notifications import Delivery, Notification

log = logging.getLogger(__name__)

KEPT = 500
RETRY_SECONDS = (5, 15, 60, 300, 900, 3600)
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
        self._data, folder = home.data, home.task_state / "notifications"
        self._due_folder, self._done_folder = folder / "due", folder / "done"
        self._unsaved: dict[str, Notification] = {}
        """What the disk refused. That it is full is the very thing to be told."""

    def add(self, config: Config, message: Notification) -> Notification:
        urls = dict.fromkeys(urls_of(config, message.person))
        deliveries = tuple(Delivery(to=destination_of(url), url_digest=_digest(url)) for url in urls)
        name = f"{time.time_ns():020}-{secrets.token_hex(2)}"
        message = message.model_copy(update={"id": name, "created": time.time(), "deliveries": deliveries})
        self._store(message)
        return message

    def messages(self) -> Iterator[Notification]:
        """The newest first."""
        ids = {*self._unsaved, *_ids(self._due_folder), *_ids(self._done_folder)}
        return filter(None, map(self.find, sorted(ids, reverse=True)))

    def find(self, id_: str) -> Notification | None:
        # In the order in which it moves, so that it is found at one end or the other.
        stored = (_read(folder / f"{id_}.json") for folder in (self._due_folder, self._done_folder))
        return self._unsaved.get(id_) or next(filter(None, stored), None)

    def undelivered(self, person: str | None) -> list[Notification]:
        """Those that wait for another attempt, and the last to end if it was given up. The owner sees everyone's."""
        found = map(self.find, [*_ids(self._done_folder)[-1:], *self._due()])
        return [each for each in found if each and each.trouble and person in (None, each.person)]

    def forget(self, person: str) -> None:
        for message in (each for each in self.messages() if each.person == person):
            self._unsaved.pop(message.id, None)
            for folder in (self._due_folder, self._done_folder):
                (folder / f"{message.id}.json").unlink(missing_ok=True)

    async def send_due(self, config: Config, box_url: str | None) -> float | None:
        """Returns when the next attempt is due, if any is."""
        if not self._due():
            return None
        with ExitStack() as stack:
            stack.callback(os.close, lock := os.open(self._data, os.O_RDONLY))
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return time.time() + 1
            sending = _Round(config, config.notify.link or box_url)
            upcoming = []
            for message in filter(None, map(self.find, self._due())):
                deliveries = await asyncio.gather(*(sending.attempt(message, each) for each in message.deliveries))
                changed = tuple(deliveries) != message.deliveries or message.id in self._unsaved
                if changed and self.find(message.id):  # It may have been deleted meanwhile, with its person.
                    self._store(message.model_copy(update={"deliveries": tuple(deliveries)}))
                upcoming += [each.next_attempt for each in deliveries if each.state == "due"]
            return min([*upcoming, time.time() + RETRY_SECONDS[0]] if self._unsaved else upcoming, default=None)

    def _due(self) -> list[str]:
        return sorted({*self._unsaved, *_ids(self._due_folder)})

    def _store(self, message: Notification) -> None:
        name, is_due = f"{message.id}.json", any(each.state == "due" for each in message.deliveries)
        try:
            save((self._due_folder if is_due else self._done_folder) / name, message.model_dump_json().encode())
        except OSError:
            self._unsaved[message.id] = message
            return
        self._unsaved.pop(message.id, None)
        if not is_due:
            (self._due_folder / name).unlink(missing_ok=True)
            for old in _ids(self._done_folder)[:-KEPT]:
                (self._done_folder / f"{old}.json").unlink(missing_ok=True)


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
        expired = time.time() - message.created > _GIVE_UP_SECONDS and attempts >= len(RETRY_SECONDS)
        later = time.time() + RETRY_SECONDS[min(attempts, len(RETRY_SECONDS)) - 1]
        state = "failed" if expired else "due"
        return delivery.model_copy(update={"state": state, "attempts": attempts, "error": error, "next_attempt": later})

    async def _send(self, url: str, message: Notification) -> str | None:
        link = self._box_url and f"{self._box_url}/#{f'chat/{message.run}' if message.run else 'tasks'}"
        job = {"url": url, "title": message.title, "body": message.body, "kind": message.kind, "link": link}
        try:
            async with self._turns, asyncio.timeout(_SEND_SECONDS):
                output, errors = await _run_sender(json.dumps(job).encode())
        except OSError as error:
            return str(error) or f"it took more than {_SEND_SECONDS} s"
        if not output:
            last = errors.decode(errors="replace").strip().rpartition("\n")[2]
            return _without_secrets(f"the sender crashed: {last}", url)
        said = json.loads(output)["error"]
        return said and _without_secrets(said, url)


async def _run_sender(job: bytes) -> tuple[bytes, bytes]:
    """Through pipes, which need no room on the disk."""
    argv = [sys.executable, "-P", "-m", "appliance.tasks.push.sender"]
    sender = await asyncio.create_subprocess_exec(
        *argv, stdin=PIPE, stdout=PIPE, stderr=PIPE, cwd="/", env=os.environ | _ENVIRONMENT
    )
    try:
        return await sender.communicate(job)
    finally:
        if sender.returncode is None:
            sender.kill()
            await sender.wait()


def _without_secrets(text: str, url: str) -> str:
    public = destination_of(url)
    for part in re.findall(r"[^/:@?&=]{8,}", url):
        if part not in public:
            text = text.replace(part, "…").replace(unquote(part), "…")
    return " ".join(text.split())[:300]


def _digest(url: str) -> str:
    """Short, so that it tells a person's few URLs apart and cannot confirm a guess at a password."""
    return hashlib.sha256(url.encode(errors="replace")).hexdigest()[:6]


def _ids(folder: Path) -> list[str]:
    return sorted(file.stem for file in folder.glob("[!.]*.json"))


def _read(file: Path) -> Notification | None:
    """One that is damaged, or from a newer version, is left alone."""
    with suppress(OSError, ValueError):
        if (message := Notification.model_validate_json(file.read_bytes())).version == 1:
            return message
    return None
