"""Files that other programs are using, folders that are not what they were, and files of other users."""

import os
import shutil
import sqlite3
import time
from contextlib import closing

import pytest

from appliance.core.errors import ConflictError, SandboxError
from tests.sandbox.box import metadata
from tests.sandbox.test_properties import on_host

STRANGER = (12345, 12345)


def sql(statement, uri="app.db"):
    program = f'import sqlite3; db = sqlite3.connect("{uri}", uri=True); print(db.execute("{statement}").fetchall())'
    return f"python -S -c '{program}; db.commit(); db.close()'"


@pytest.fixture
def database(box):
    with closing(sqlite3.connect(box.workspace / "app.db", isolation_level=None)) as db:
        db.executescript("pragma journal_mode = wal; create table t (n); insert into t values (1)")
        yield db


def test_reading_a_live_database_leaves_no_change(either, database):
    outcome = either.open().run(sql("select count(*) from t"))
    assert (outcome.stdout, outcome.refused, either.changes()) == (b"[(1,)]\n", (), {})
    database.execute("insert into t values (2)")
    assert either.run(sql("select count(*) from t")).stdout == b"[(2,)]\n"


def test_reading_a_closed_database_leaves_no_change(box, database):
    database.close()
    assert box.open().do(sql("select count(*) from t", "file:app.db?mode=ro")).changes() == {}


def test_a_change_to_a_live_database_is_a_conflict_that_names_it(box, database):
    box.open().do(sql("insert into t values (2)"))
    with pytest.raises(ConflictError, match=r"app\.db is open for writing"):
        box.call("apply")


def test_a_change_to_a_closed_database_is_applied(box, database):
    database.close()
    box.open().do(sql("insert into t values (2)")).call("apply")
    with closing(sqlite3.connect(box.workspace / "app.db")) as db:
        assert db.execute("select count(*) from t").fetchone() == (2,)


@pytest.mark.parametrize("script", ["echo run >> logs/log", "rm logs/log", "mv logs/log old", "mv logs old"])
def test_a_file_that_is_open_for_writing_is_a_conflict_until_it_is_closed(box, script):
    box.write({"logs/log": "1\n"}).open().do(script)
    with (box.workspace / "logs/log").open("a"), pytest.raises(ConflictError, match="logs/log is open for writing"):
        box.call("apply")
    with (box.workspace / "logs/log").open():
        assert box.call("apply")


def test_undo_refuses_a_file_that_is_open_for_writing(box):
    box.open().do("echo 1 > log").call("apply")
    with (box.workspace / "log").open("a"), pytest.raises(ConflictError, match="log is open for writing"):
        box.call("undo")


def overwritten_after(box, meddling):
    """The run is set to work and reads a file. The owner does something, and then the run writes over the file."""
    box.write({"docs/a": "first", "new/a": "other", "b": "other"})
    os.setxattr(box.workspace / "docs/a", "user.DOSATTRIB", b"1")
    for name in ("docs/a", "new/a", "b"):
        os.utime(box.workspace / name, (10**9, 10**9))
    since = time.time()
    box.open().call("note_files", since)
    box.do("cat docs/a")
    meddling() if callable(meddling) else on_host(box.workspace, meddling)
    box.open().run("echo run > docs/a", since=since)
    return box


@pytest.mark.parametrize(
    "script", ["cp -p b docs/a", "mv docs old; mv new docs", "mv docs old; mv new docs; : > docs/x"]
)
def test_a_file_that_the_owner_replaced_while_the_run_worked_is_a_conflict(box, script):
    with pytest.raises(ConflictError, match="docs/a was changed"):
        overwritten_after(box, script).call("apply")


@pytest.mark.parametrize("script", ["cp -p b docs/a", "mv docs old; mv new docs"])
def test_so_it_is_where_the_files_were_not_noted(box, script):
    box.write({"docs/a": "first", "new/a": "other", "b": "other"}).open()
    since = time.time()
    box.do("cat docs/a")
    on_host(box.workspace, script)
    box.run("echo run > docs/a", since=since)
    with pytest.raises(ConflictError, match="docs/a was changed"):
        box.call("apply")


@pytest.mark.parametrize(
    "script", ["touch docs/a", "cp docs/a saved; mv saved docs/a", "cp -r docs d; rm -r docs; mv d docs"]
)
def test_the_same_bytes_with_a_new_date_are_no_conflict(box, script):
    overwritten_after(box, script).call("apply")
    assert box.text("docs/a") == "run\n"


def test_a_tag_set_by_a_sync_program_is_no_conflict_and_stays(box):
    overwritten_after(box, lambda: os.setxattr(box.workspace / "docs/a", "user.sync", b"1")).call("apply")
    assert os.getxattr(box.workspace / "docs/a", "user.sync") == b"1"


def test_another_runs_discarded_move_is_no_conflict(box):
    overwritten_after(box, lambda: box.open("other").move("docs/a", "gone").call("discard")).call("apply")
    assert box.text("docs/a") == "run\n"


@pytest.mark.parametrize("by_tool", [True, False])
def test_a_moved_file_with_a_new_date_is_moved_and_moved_back(box, by_tool):
    box.write({"a": "1"}).open()
    box.move("a", "b") if by_tool else box.do("mv a b")
    os.utime(box.workspace / "a", (1, 1))
    box.call("apply")
    os.utime(box.workspace / "b", (2, 2))
    box.call("undo")
    assert box.tree().keys() == {"a"}


def test_undo_gives_a_deleted_file_its_attributes_and_holes_back(box):
    file = box.write({"disk": "start"}).workspace / "disk"
    os.truncate(file, 2**23)
    os.setxattr(file, "user.tag", b"red")
    before = metadata(file)
    box.open().do("rm disk").call("apply")
    box.call("undo")
    assert metadata(file) == before and file.stat().st_size == 2**23 and file.stat().st_blocks * 512 < 2**20


@pytest.mark.parametrize("method", ["apply", "undo"])
@pytest.mark.parametrize("look_alike", [False, True], ids=["bare", "another drive"])
def test_another_folder_in_the_workspaces_place_is_refused_until_the_real_one_is_back(box, method, look_alike):
    box.write({"old": "1"}).open().do("echo 1 > new")
    if method == "undo":
        box.call("apply")
    drive = box.workspace.rename(box.root / "unmounted")
    shutil.copytree(drive, box.workspace) if look_alike else box.workspace.mkdir()
    before = box.tree()
    with pytest.raises(ConflictError, match="not the folder that the run saw"):
        box.open().call(method)
    with pytest.raises(SandboxError, match="not the folder that the run saw"):
        box.see("true")
    assert box.tree() == before
    shutil.rmtree(box.workspace)
    drive.rename(box.workspace)
    assert box.open().call(method)


@pytest.mark.parametrize("method", ["apply", "discard"])
def test_a_workspace_that_moved_and_left_a_link_is_followed(box, method):
    box.open().do("echo 1 > new")
    box.workspace.symlink_to(box.workspace.rename(box.root / "moved"))
    box.open().call(method)
    assert box.open().changes() == {} and (box.root / "moved/new").exists() == (method == "apply")


def test_a_run_whose_workspace_became_a_link_to_elsewhere_can_only_be_discarded(box):
    box.open().do("echo 1 > new")
    (box.root / "other").mkdir()
    box.workspace.rmdir()
    box.workspace.symlink_to(box.root / "other")
    with pytest.raises(ConflictError, match="not the folder"):
        box.open().call("apply")
    assert box.call("discard") and box.changes() == {}


def test_files_of_another_user_or_group_are_changed_and_keep_their_owner(box):
    others = [group for group in os.getgroups() if group != os.getegid()]
    owner = STRANGER if os.geteuid() == 0 else (os.geteuid(), (others or [os.getegid()])[0])
    box.write({"edited": "1\n", "theirs/moved": "2", "theirs/deleted": "3", "mine": ""})
    for name in ("edited", "theirs", "theirs/moved", "theirs/deleted"):
        os.chown(box.workspace / name, *owner)
    box.open().do("echo 2 >> edited; mv theirs/moved moved; rm theirs/deleted").do("echo 4 >> moved").call("apply")
    assert box.text("edited") == "1\n2\n" and box.text("moved") == "24\n"
    assert {metadata(box.workspace / name)[1:3] for name in ("edited", "moved", "theirs")} == {owner}


def test_a_file_of_another_user_that_cannot_be_changed_is_explained(box, monkeypatch):
    box.write({"theirs": "123"}).open()
    (theirs := box.workspace / "theirs").chmod(0o444)
    monkeypatch.setattr("appliance.changes.system.group", lambda: theirs.stat().st_gid + 1)
    monkeypatch.setattr(os, "geteuid", lambda: theirs.stat().st_uid + 1)
    monkeypatch.setattr(os, "access", lambda path, mode, real=os.access: path != theirs and real(path, mode))
    (sentence,) = box.run("test ! -e theirs").refused
    assert sentence.startswith("theirs belongs to another user or group")
