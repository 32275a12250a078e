"""SIGKILL at random moments, while runs work, changes are applied and documents are indexed."""

import multiprocessing
import random
import shutil
import threading
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

from appliance.app import serve
from appliance.client import ApplianceError, Client
from appliance.client.discovery import local_url
from tests.box import Box, tree, until
from tests.knowledge.shelf import Shelf
from tests.scripted import call, shell

ROUNDS = 2000
FILES, PHOTOS, PAGES = 30, 10, 3
_INDEXED_EVERY = 20
"""Documents change in one round of this many, since their reader is a process that takes long to start."""


def _model(body: dict) -> object:
    name = next(word for word in body["messages"][1]["content"].split() if word.startswith("round-"))
    step = sum(message["role"] == "assistant" for message in body["messages"])
    steps = [
        shell(f"cd {name} && echo once >> effect && for n in $(seq {FILES}); do echo new > $n; done"),
        call("move", source=f"{name}/in", destination=f"{name}/sorted/2020"),
        shell(f"cd {name} && mv second third && mv first second"),
    ]
    return steps[step] if step < len(steps) else "Done."


class _Daemon:
    """Forked from a process that has its modules loaded, which spares each round the time to import them."""

    def __init__(self, box: Box) -> None:
        self._box, self._context = box, multiprocessing.get_context("forkserver")
        self._context.set_forkserver_preload(["scripts.faults.kills"])

    def start(self) -> Client:
        self._process = self._context.Process(target=serve, args=(self._box.home,))
        self._process.start()
        url = until(lambda: local_url(self._box.home), 300)
        return Client(url, self._box.home.owner_key.read_text(), patience=0)

    def kill(self) -> None:
        self._process.kill()
        self._process.join()


def _work(client: Client, name: str, mode: str, acknowledged: list[str]) -> None:
    with suppress(ApplianceError):
        acknowledged.append(client.start(name, workspace="files", mode=mode, profile="plain").id)
        if client.wait(acknowledged[0]).status == "waiting":
            client.apply(acknowledged[0])


def _identities(folder: Path) -> dict[bytes, int]:
    """The files that only ever move, each with its inode."""
    return {content: (folder / path).stat().st_ino for path, content in tree(folder).items() if b"moves" in content}


def _verify(client: Client, folder: Path, run_id: str, before: dict[str, bytes], identities: dict[bytes, int]) -> None:
    run, files = client.wait(run_id), tree(folder)
    on_disk = {f"{folder.name}/{path}" for path in files.keys() | before.keys() if files.get(path) != before.get(path)}
    assert run.status in ("done", "waiting"), run
    assert on_disk == {change.path for change in set(run.changes) - set(run.staged)}, f"{run_id} is half applied"
    assert not (run.staged and on_disk), f"{run_id} is half applied"
    if run.staged:
        client.apply(run_id)
    assert tree(folder).get("effect", b"").count(b"once") <= 1, f"{run_id} repeated an effect"
    assert _identities(folder) == identities, f"{run_id} lost or copied a file that it moved"


def kills(box: Box, rounds: int = ROUNDS) -> str:
    shelf, chance, counts = Shelf(box, box.workspace.with_name("docs")), random.Random(0), Counter[str]()
    shelf.configure("[sandbox]\nundo_days = 0")
    box.model.always(_model)
    daemon, span = _Daemon(box), 1.0
    client = daemon.start()
    try:
        for number in range(rounds):
            name, acknowledged = f"round-{number}", list[str]()
            box.write({f"{name}/{n}": "old\n" for n in range(1, FILES + 1)})
            box.write({f"{name}/{n}": f"{n} moves" for n in ("first", "second", *(f"in/{n}" for n in range(PHOTOS)))})
            if number % _INDEXED_EVERY == 0:
                shelf.write({f"{n}.md": f"# Page {n}\n\nword{number}x{n} " + "text " * 500 for n in range(PAGES)})
            before, identities = tree(box.workspace / name), _identities(box.workspace / name)
            worker = threading.Thread(
                target=_work, args=(client, name, chance.choice(["auto", "review"]), acknowledged)
            )
            began = time.monotonic()
            worker.start()
            # The span follows how long the work takes here, so that the kills fall all over it.
            worker.join(chance.uniform(0, span))
            span = span * 1.02 if worker.is_alive() else 1.1 * (time.monotonic() - began)
            daemon.kill()
            worker.join()
            client.close()
            counts["in an apply"] += any(box.home.stages.glob("*/journal*"))
            client = daemon.start()
            counts["runs acknowledged"] += len(acknowledged)
            recorded = [run.id for run in client.runs(limit=1) if run.task == name]
            assert set(acknowledged) <= set(recorded), f"{acknowledged} was lost"
            for run_id in recorded:
                _verify(client, box.workspace / name, run_id, before, identities)
                events = list(client.events(run_id, follow=False))
                counts["resumed"] += any(event.type == "resumed" for event in events)
                counts["in a call"] += any(getattr(event, "outcome", "") == "unknown" for event in events)
            shutil.rmtree(box.workspace / name)
            box.model.requests.clear()
            if (number + 1) % 25 == 0:
                print(f"  after {number + 1} kills: {dict(counts)}", flush=True)
    finally:
        client.close()
        daemon.kill()
    last = (rounds - 1) // _INDEXED_EVERY * _INDEXED_EVERY
    assert shelf.sync().files == PAGES and not shelf.search(f"word{last - _INDEXED_EVERY}x0")
    assert all(shelf.sources(f"word{last}x{n}") == [f"{n}.md"] for n in range(PAGES))
    return f"{rounds} kills, nothing lost, repeated or half applied: {dict(counts)}"
