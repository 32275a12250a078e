"""A stage and a plain folder go through the same random life. They must agree, and nothing may ever be lost."""

import hashlib
import io
import os
import random
import subprocess
import tarfile
from contextlib import suppress

import pytest

from appliance.changes import fs
from appliance.changes.names import unescaped
from appliance.core.errors import ConflictError, StorageError, UsageError
from tests.isolated import in_namespaces
from tests.sandbox.box import metadata, read_tree
from tests.sandbox.conversations import on_box
from tests.sandbox.faults import Crash, injected, refuse_link
from tests.sandbox.test_properties import NAMES, on_host, script

SEEDS = int(os.environ.get("APPLIANCE_TEST_SEEDS", "1"))
STEPS = int(os.environ.get("APPLIANCE_TEST_STEPS", "30"))


def files_of(tree):
    return {path: content for path, (mode, content) in tree.items() if mode[0] == "-"}


class Life:
    def __init__(self, box, chance):
        self.box, self.chance, self.reference = box, chance, box.root / "reference"
        on_host(box.workspace, script(chance, 50))
        for number, path in enumerate(sorted(box.tree())):
            place = box.workspace / path
            if not place.is_symlink():
                os.setxattr(place, "user.tag", b"%d" % number)
            if place.is_file() and chance.random() < 0.7:
                place.write_text(f"original {number}\n")
            os.utime(place, (10**9 + number, 10**9 + number), follow_symlinks=False)
        self.original, self.metadata = box.tree(), self.own_metadata()
        self.start_afresh()
        box.open()

    def start_afresh(self):
        """The reference's files get second names, by which they can be followed wherever they move."""
        pins = self.box.root / "pins"
        for folder in (self.reference, pins):
            fs.remove(folder)
        subprocess.run(["cp", "-a", self.box.workspace, self.reference], check=True)
        pins.mkdir()
        self.untouched = {}
        for number, path in enumerate(files_of(self.box.tree())):
            os.link(self.reference / path, pin := pins / str(number))
            self.untouched[pin] = metadata(pin), (self.box.workspace / path).stat().st_ino

    def own_metadata(self):
        """A folder's date follows what happens in it."""
        found = {path: metadata(self.box.workspace / path) for path in self.box.tree()}
        return {
            path: (*row[:3], row[4]) if os.path.isdir(self.box.workspace / path) else row for path, row in found.items()
        }

    def seen(self):
        packed = self.box.run("tar cf - --hard-dereference .", "read", merge_output=False).stdout
        with tarfile.open(fileobj=io.BytesIO(packed)) as archive:
            return {
                entry.name[2:]: archive.extractfile(entry).read() if entry.isfile() else entry.linkname or None
                for entry in archive
                if entry.name != "."
            }

    def some_path(self):
        present = sorted(read_tree(self.reference))
        return self.chance.choice(present) if present else "a"

    def command(self):
        text = script(self.chance, self.chance.randint(1, 6))
        assert self.box.run(text).refused == ()
        on_host(self.reference, text)

    def shell_move(self):
        text = f"mv -T '{self.some_path()}' '{self.chance.choice([self.some_path(), *NAMES, 'new'])}' 2>/dev/null"
        assert self.box.run(text).refused == ()
        on_host(self.reference, text)

    def tool_move(self):
        source = self.some_path()
        destination = "/".join(self.chance.choices([*NAMES, "new"], k=self.chance.randint(1, 2)))
        with suppress(UsageError):
            target = self.reference / unescaped(self.box.call("move", source, destination).path)
            assert not os.path.lexists(target)
            target.parent.mkdir(parents=True, exist_ok=True)
            os.rename(self.reference / source, target)

    def look(self):
        assert self.seen() == {path: content for path, (_, content) in read_tree(self.reference).items()}

    def restart(self):
        self.box.open()

    def apply_some(self):
        if items := self.box.call("review", "staged").items:
            item = self.chance.choice(items)
            self.box.call(
                "apply", [each.path for each in items if each is item or item.group == each.group is not None]
            )

    def apply(self):
        self.with_faults("apply")
        assert self.box.tree() == read_tree(self.reference)
        places = {(self.reference / path).stat().st_ino: path for path in files_of(self.box.tree())}
        for pin, (_, inode) in self.untouched.items():
            if (path := places.get(pin.stat().st_ino)) and pin.read_bytes().startswith(b"original"):
                assert (self.box.workspace / path).stat().st_ino == inode, "a move was a copy"

    def discard_and_restore(self):
        if changes := self.box.call("changes"):
            self.box.call("discard")
            self.box.open().call("restore")
            assert self.box.call("changes") == changes

    def undo(self):
        self.box.call("discard")
        self.with_faults("undo")
        while self.box.call("undo"):
            pass
        assert self.box.tree() == self.original
        assert self.own_metadata() == self.metadata
        self.start_afresh()

    def owner_meddles(self):
        """Whatever the run does next, the owner's words stay. They are taken out again, so that life can go on."""
        if not (files := sorted(files_of(self.box.tree()))):
            return
        file = self.box.workspace / self.chance.choice(files)
        status, content, words = file.stat(), file.read_bytes(), b"the owner's words"
        file.write_bytes(words)
        before = self.box.tree()
        try:
            self.box.call("apply")
        except ConflictError:
            assert self.box.tree() == before
        assert file.read_bytes() == words
        file.write_bytes(content)
        os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))

    def with_faults(self, method):
        before, snapshot = self.box.tree(), self.box.stage.snapshot
        with injected(self.chance.choice(["crash", "full"]), self.chance.randint(1, 60)), suppress(Crash, StorageError):
            self.box.call(method)
        assert self.box.open().stage.snapshot > snapshot or self.box.tree() == before
        self.box.call(method)

    def check_nothing_is_lost(self):
        reachable = {hashlib.sha256(content).hexdigest() for content in files_of(self.box.tree()).values()}
        reachable |= {blob.name for blob in self.box.home.stages.glob("run/blobs/*")}
        assert {hashlib.sha256(content).hexdigest() for content in files_of(self.original).values()} <= reachable
        self.untouched = {pin: known for pin, known in self.untouched.items() if metadata(pin) == known[0]}


@pytest.mark.parametrize("seed", range(SEEDS))
@pytest.mark.parametrize("staging", ["overlay", "copy", "without links"])
def test_a_stage_agrees_with_a_plain_folder_and_loses_nothing(box, monkeypatch, staging, seed):
    box.staging = "copy" if staging == "copy" else "overlay"
    if staging == "without links":
        monkeypatch.setattr("os.link", refuse_link)
    life = Life(box, random.Random(f"{seed} {staging}"))
    weights = {life.command: 5, life.shell_move: 4, life.tool_move: 5, life.look: 2, life.restart: 1}
    weights |= {life.apply_some: 3, life.apply: 1, life.discard_and_restore: 1, life.undo: 0.5, life.owner_meddles: 1}
    for step in (
        *life.chance.choices(list(weights), list(weights.values()), k=STEPS),
        life.look,
        life.apply,
        life.undo,
    ):
        step()
        life.check_nothing_is_lost()


@pytest.mark.parametrize("seed", range(SEEDS))
def test_a_conversation_applies_and_undoes_just_what_its_reviews_showed(tmp_path, seed):
    on_box(tmp_path, seed, STEPS, with_drive=False)


@pytest.mark.parametrize("scenario", ["drives", pytest.param("more_drives", marks=pytest.mark.slow)])
def test_drives_in_the_workspace_are_told_from_their_mount_points(tmp_path, scenario):
    in_namespaces(f"tests.sandbox.{scenario}_scenario", tmp_path)
