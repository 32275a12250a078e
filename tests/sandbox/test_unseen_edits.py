"""The owner edits a file between two messages of a conversation, and a later command writes to it."""

import asyncio
import hashlib
import time

import pytest

from appliance.core.stage import Access, Known
from tests.sandbox.test_properties import on_host

WAITS = ["it replaces what you changed between two messages, and may not have seen that: shop"]
STALE = r"printf 'milk\ntea\nbread\n' > shop"


class Chat:
    def __init__(self, box):
        self.box, self.first, self.named = box.write({"other": "1"}), None, ""

    def asks(self):
        since = time.time()
        self.first = self.first or since
        self.box.open().call("note_files", since, self.first)
        return since

    def turn(self, *scripts, digests=()):
        """Returns why its changes wait."""
        since, known = self.asks(), Known(digests, named=self.named)
        self.named += " ".join(["", *scripts])
        for script in scripts:
            assert self.box.run(script, since=since, known=known).exit_code == 0
        self.box.call("note_files", None)
        return self.box.open().call("holds")

    def owner(self, script="echo eggs >> shop"):
        time.sleep(0.01)  # Files are stamped by a coarse clock.
        on_host(self.box.workspace, script)


@pytest.fixture
def read(box):
    """The model has read the list."""
    chat = Chat(box.write({"shop": "milk\ntea\n"}))
    chat.turn("cat shop")
    return chat


@pytest.fixture
def written(box):
    """The model has written the list."""
    chat = Chat(box)
    chat.turn(r"printf 'milk\ntea\n' > shop")
    box.call("apply")
    return chat


@pytest.mark.parametrize("scripts", [[STALE], ["rm shop", STALE], ["mv other shop"], ["mv shop b", "echo milk > b"]])
def test_a_command_that_drops_the_edit_waits(read, scripts):
    read.owner()
    assert read.turn(*scripts) == WAITS


def test_it_waits_through_later_messages_and_can_be_applied_and_undone(box, read):
    read.owner()
    read.turn(STALE)
    assert read.turn("echo 2 > other") == WAITS
    box.call("apply")
    box.call("undo")
    assert box.text("shop") == "milk\ntea\neggs\n"


@pytest.mark.parametrize("script", ["echo bread >> shop", "sed -i 1ijam shop", "mv shop b; echo 1 > shop", "rm shop"])
def test_one_that_keeps_the_edit_or_deletes_the_file_does_not(read, script):
    read.owner()
    assert read.turn(script) == []


def test_nor_does_one_that_works_on_the_file_until_another_types_the_old_text(box, read):
    read.owner()
    assert read.turn("sed -i s/tea/jam/ shop", "sed -i /milk/d shop") == []
    assert read.turn(STALE, "echo rice >> shop") == WAITS


def test_nor_does_one_on_a_file_that_no_earlier_message_dealt_with(read):
    read.owner("touch other; echo mine > added")
    assert read.turn("echo 2 | tee other added") == []


def test_nor_does_one_after_the_model_has_read_the_owners_version(box, read):
    read.owner()
    assert read.turn(STALE) == WAITS
    box.call("discard")
    assert read.turn(STALE, digests=[hashlib.sha256(b"milk\ntea\neggs\n").hexdigest()[:16]]) == []


def test_nor_does_a_file_tool_which_has_just_loaded_the_file(box, read):
    read.owner()
    read.asks()
    box.run("sed -i s/tea/jam/ shop", since=time.time())
    assert box.call("holds") == []


def test_the_runs_own_applies_and_undos_are_not_the_owners_edits(box, read):
    assert read.turn("echo 1 > shop; mv other moved") == []
    box.call("apply")
    assert read.turn("echo 2 | tee shop moved") == []
    box.call("apply")
    box.call("undo")
    assert read.turn("echo 3 | tee shop other") == []


@pytest.mark.parametrize(
    ("edit", "script", "waits"),
    [
        ("echo eggs >> shop", "sed -i s/tea/jam/ shop", []),
        ("echo eggs >> shop", "sed -i s/^/-/ shop", []),
        ("sed -i /milk/d shop", STALE, WAITS),
    ],
)
def test_where_the_older_text_is_kept_only_the_owners_own_lines_count(written, edit, script, waits):
    written.owner(edit)
    assert written.turn(script) == waits


def test_an_edit_that_one_message_kept_is_still_guarded_in_the_next(box, written):
    written.owner()
    written.turn("echo bread >> shop")
    box.call("apply")
    assert written.turn(STALE) == WAITS


@pytest.mark.parametrize(("edit", "waits"), [("true", []), ("echo eggs >> shop", WAITS)])
def test_an_attempt_is_held_to_the_same(box, written, edit, waits):
    written.owner(edit)
    since, own = written.asks(), box.stage
    attempt = box.stage = asyncio.run(box.stages.open("attempt", box.workspace, Access()))
    box.call("take_over", own)
    box.run("echo jam > shop", since=since)
    box.stage = own
    box.call("take_over", attempt)
    assert box.call("holds") == waits
