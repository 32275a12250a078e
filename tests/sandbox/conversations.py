"""A random conversation, in which the owner chooses parts, changes their mind and edits files meanwhile.

The folder must always end up as the review said that it would, and the owner's own words are never lost.

    python -m tests.sandbox.conversations FOLDER STEPS [FIRST_SEED] [plain|drive]

`drive` mounts one inside the workspace, so put `unshare --map-root-user --mount` before the command.
"""

import itertools
import os
import random
import shlex
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from unittest.mock import ANY

from appliance.changes import fs
from appliance.changes.names import unescaped
from appliance.core.errors import ApplianceError, ConflictError, NotFoundError
from tests.sandbox.box import Box, read_tree
from tests.sandbox.test_properties import NAMES, on_host, script

STEPS_IN_A_CONVERSATION = 40
DRIVE = "b"
OWNERS = b"the owner's words"


class OnBox:
    def __init__(self, box):
        self.box, self.folder = box, box.workspace

    def turn(self, text, meanwhile):
        since = time.time()
        self.box.open().call("note_files", since)
        meanwhile()
        self.box.run(text, since=since)

    def __getattr__(self, method):
        return lambda *arguments, **options: self.box.call(method, *arguments, **options)

    def set_aside(self):
        return self.box.stage.ledger.state.set_aside


class OnLaptop:
    def __init__(self, laptop):
        self.laptop, self.folder, self.run = laptop, laptop.folder, None

    def turn(self, text, meanwhile):
        self.run = self.laptop.run(text, **{"continues": self.run} if self.run else {}).id
        meanwhile()

    def __getattr__(self, method):
        return lambda *arguments, **options: getattr(self.laptop.client, method)(self.run, *arguments, **options)

    def read(self, path, version, of):
        query = {"path": path, "version": version, "of": of}
        answer = self.laptop.box.http("GET", f"/v1/runs/{self.run}/file", params=query)
        if answer.status_code == NotFoundError.http_status:
            raise NotFoundError(path)
        return answer.raise_for_status().content

    def set_aside(self):
        return self.get().standing.set_aside


@contextmanager
def drive_at(folder, source):
    """Only in a mount namespace of the test's own."""
    subprocess.run(["mount", "--bind", source, folder], check=True)
    try:
        yield
    finally:
        subprocess.run(["umount", folder], check=True)


class Conversation:
    def __init__(self, run, chance, drive=None):
        self.run, self.chance, self.folder, self.drive = run, chance, run.folder, drive
        self.numbers, self.unseen = itertools.count(), set()
        on_host(self.folder, script(chance, 40))
        for _ in range(4):
            self.owner_writes()

    def live(self, steps):
        weights = {self.turn: 5, self.apply: 4, self.undo: 3, self.owner_writes: 2, self.owner_moves: 0.5}
        weights |= {self.discard: 0.7, self.restore: 1.5, self.unplugged: bool(self.drive)}
        self.turn()
        for step in self.chance.choices(list(weights), list(weights.values()), k=steps - 1):
            step()

    def files(self):
        """Links too, each with its target."""
        found = read_tree(self.folder).items()
        assert not [path for path, _ in found if ".appliance-" in path]
        return {path: os.fsencode(content) for path, (mode, content) in found if mode[0] != "d"}

    def words(self):
        return {content for content in self.files().values() if content.startswith(OWNERS) and content.endswith(b"!")}

    def some_path(self):
        return shlex.quote(self.chance.choice([*sorted(read_tree(self.folder)), *NAMES]))

    def turn(self):
        def meanwhile():
            if self.chance.random() < 0.3:
                self.unseen.add(self.owner_writes())

        moves = "".join(f"\nmv -T {self.some_path()} {self.some_path()}" for _ in range(self.chance.randint(0, 2)))
        self.unseen.clear()
        self.run.turn(script(self.chance, self.chance.randint(1, 5)) + moves, meanwhile)

    def owner_writes(self):
        """In place, or by putting another file there. Sometimes with the old date, as `cp -p` would."""
        plain = [path for path in sorted(self.files()) if not (self.folder / path).is_symlink()]
        file = self.folder / self.chance.choice([*plain, "mine"])
        words, status = b"%s %d!" % (OWNERS, next(self.numbers)), fs.lstat(file)
        if file.is_dir() or file.is_symlink():
            return None
        if self.chance.random() < 0.5:
            file.unlink(missing_ok=True)
        file.write_bytes(words)
        if status and status.st_size != len(words) and self.chance.random() < 0.3:
            os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
        return words

    def owner_moves(self):
        on_host(self.folder, f"mv -nT {self.some_path()} {self.some_path()} 2>/dev/null" * (not self.drive))

    def choice(self, items):
        """Whole groups, as the page offers them, which must be accepted; or any items, which may be refused."""
        if self.chance.random() < 0.25:
            return [item for item in items if self.chance.random() < 0.5], False
        share = self.chance.choice([0.5, 1])
        ticked = {key: self.chance.random() < share for key in (item.group or item.path for item in items)}
        return [item for item in items if ticked[item.group or item.path] and not item.conflict], True

    def settle(self, method, of, predict):
        items = self.run.review(of).items
        chosen, must_work = self.choice(items)
        if not chosen:
            return None
        before = self.files()
        try:
            expected = predict(dict(before), chosen)
            if must_work and len(chosen) == sum(not item.conflict for item in items) and self.chance.random() < 0.5:
                getattr(self.run, method)(skip_conflicts=True)
            else:
                getattr(self.run, method)([item.path for item in chosen])
        except ConflictError:
            if must_work:
                raise
            assert self.files() == before
            return None
        assert self.files() == expected, chosen
        return chosen

    def content(self, path, version, of):
        """None where the review shows a folder."""
        with suppress(NotFoundError):
            return self.run.read(path, version, of)
        return None

    def apply(self):
        def predict(files, items):
            for path in (unescaped(path) for item in items for path in (item.moved_from, item.path) if path):
                files.pop(path, None)
            made = ((item, self.content(item.path, "after", "staged")) for item in items if item.kind != "deleted")
            return files | {unescaped(item.path): content for item, content in made if content is not None}

        before = self.words()
        if self.settle("apply", "staged", predict):
            gone = before - self.words()
            assert not gone & self.unseen, "the run wrote over what it cannot have seen"
            undoable = self.run.review("applied").items if gone else ()
            kept = [
                each
                for item in undoable
                if not (item.conflict and item.moved_from)
                for each in self.originals(item, undoable).values()
            ]
            assert all(words in kept for words in gone) or any(item.conflict and item.moved_from for item in undoable)

    def originals(self, item, items):
        """What an undo of this item puts back, by path. `before` shows the source of a move only under its own path."""
        found = {}
        if item.kind != "added" and not (item.kind == "moved" and item.folder):
            origin = item.path if item.kind == "replaced" else item.moved_from or item.path
            found[origin] = self.content(item.path, "before", "applied")
        if item.kind == "replaced" and item.moved_from and not item.folder:
            refilled = any(other.path == item.moved_from and other.moved_from for other in items)
            found[item.moved_from] = ANY if refilled else self.content(item.moved_from, "before", "applied")
        return {unescaped(path): content for path, content in found.items() if content is not None}

    def undo(self):
        def predict(files, items):
            for item in items:
                files.pop(unescaped(item.path), None)
                if not item.only_moved:  # The run may have made a copy of the owner's words, which is its own work.
                    before.discard(self.content(item.path, "after", "applied"))
            return files | {path: content for item in items for path, content in self.originals(item, items).items()}

        before = self.words()
        chosen = self.settle("undo", "applied", predict)
        assert before <= self.words(), chosen

    def discard(self):
        if self.run.review("staged").items:
            before = self.files()
            self.run.discard()
            assert self.files() == before

    def restore(self):
        """Whatever was set aside can be reviewed, and staged again: at the latest once nothing else is."""
        if numbers := self.run.set_aside():
            number = self.chance.choice(numbers)
            items = [(item.path, item.kind) for item in self.run.review(number).items if not item.folder]
            self.unseen.clear()
            with suppress(ConflictError):
                return self.run.restore(number)
            self.run.discard()
            self.run.restore(number)
            assert [(item.path, item.kind) for item in self.run.review("staged").items if not item.folder] == items
        return None

    def unplugged(self):
        subprocess.run(["umount", self.folder / DRIVE], check=True)
        try:
            self.chance.choice([self.apply, self.undo])()
            assert os.listdir(self.folder / DRIVE) == []
        finally:
            subprocess.run(["mount", "--bind", self.drive, self.folder / DRIVE], check=True)


def on_box(root, seed, steps, with_drive):
    chance = random.Random(seed)
    box = Box(root, "auto" if with_drive else chance.choice(["overlay", "copy"]))
    if not with_drive:
        return Conversation(OnBox(box.open()), chance).live(steps)
    for folder in (root / "drive", box.workspace / DRIVE):
        folder.mkdir()
    with drive_at(box.workspace / DRIVE, root / "drive"):
        return Conversation(OnBox(box.open()), chance, root / "drive").live(steps)


def main(folder, steps, first_seed="0", kind="plain"):
    for seed in range(int(first_seed), int(first_seed) + -(-int(steps) // STEPS_IN_A_CONVERSATION)):
        (root := Path(folder, f"conversation-{seed}")).mkdir(parents=True)
        try:
            on_box(root, seed, STEPS_IN_A_CONVERSATION, kind == "drive")
        except (AssertionError, ApplianceError) as error:
            raise AssertionError(f"the conversation with the seed {seed} failed; it is kept in {root}") from error
        fs.remove(root)
        print(f"seed {seed}: {STEPS_IN_A_CONVERSATION} steps", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
