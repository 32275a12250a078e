"""Apply and undo, and the owner's work meanwhile."""

import asyncio
import os
import shutil
from pathlib import Path

import pytest

from appliance.changes import system
from appliance.core.errors import ConflictError, NotFoundError, StorageError
from appliance.core.stage import Access, Command


@pytest.mark.parametrize(
    ("meddle", "named"),
    [
        (lambda w: (w / "a").write_text("owner"), "a was changed"),
        (lambda w: (w / "a").chmod(0o600), "a was changed"),
        (lambda w: (w / "a").unlink(), "a was deleted"),
        (lambda w: (w / "kept/new").write_text("owner"), "kept/new was added"),
        (lambda w: (w / "d/sub/owners").write_text("owner"), "d/sub/owners was added"),
        (lambda w: (w / "d/sub/b").write_text("owner"), "d/sub/b was changed"),
        (lambda w: shutil.rmtree(w / "kept"), "kept was moved"),
    ],
)
def test_apply_refuses_whole_and_names_what_the_owner_changed(box, meddle, named):
    box.write({"a": "1", "d/sub/b": "b", "kept/c": "c"}).open().do("echo 2 | tee a kept/new other; rm -r d")
    meddle(box.workspace)
    before = box.tree()
    with pytest.raises(ConflictError, match=named):
        box.call("apply")
    assert box.tree() == before and "other" in box.changes()


def test_what_the_owner_changes_while_a_command_runs_is_a_conflict(either):
    async def race():
        script = "echo run >> a; rm -r d; touch ready; until test -e ../signals/go; do sleep 0.01; done"
        task = asyncio.create_task(box.stage.run(Command(["sh", "-c", script], view="write")))
        while not (box.home.stages / "run/layer/files/ready").exists() and not task.done():
            await asyncio.sleep(0.01)
        box.write({"a": "owner", "d/owners": "owner", "../signals/go": ""})
        await task

    (either.root / "signals").mkdir()
    box = either.write({"a": "1", "d/b": "b"}).open(folders=(either.root / "signals",))
    asyncio.run(race())
    with pytest.raises(ConflictError, match=r"a was changed.*d/owners was"):
        box.call("apply")


def test_an_edit_in_the_middle_of_an_apply_is_not_lost(box, monkeypatch):
    box.write({"a": "1", "z": "1"}).open().do("echo 2 | tee a z")
    flush = system.flush

    def edit_once_the_new_files_are_written(paths):
        if any(Path(path).parent == box.workspace for path in paths):
            box.write({"z": "owner"})
        flush(paths)

    monkeypatch.setattr(system, "flush", edit_once_the_new_files_are_written)
    with pytest.raises(ConflictError, match="z was edited"):
        box.call("apply")
    assert {path: content for path, (_, content) in box.tree().items()} == {"a": b"1", "z": b"owner"}


def test_apply_never_follows_a_link_out_of_the_workspace(box):
    (outside := box.root / "outside").mkdir()
    (box.workspace / "was-link").symlink_to(outside)
    box.write({"d/a": "1"}).open().do("echo 2 > d/new; rm was-link; mkdir was-link; echo 2 > was-link/new")
    shutil.rmtree(box.workspace / "d")
    (box.workspace / "d").symlink_to(outside)
    with pytest.raises(ConflictError, match="d was moved, deleted or replaced"):
        box.call("apply")
    box.call("apply", ["was-link/"])
    assert box.text("was-link/new") == "2\n" and os.listdir(outside) == []


def test_chosen_files_are_applied_and_the_rest_stays_staged(either):
    box = either.write({"a": "1\n"}).open().do("mkdir -p x/y z; echo 2 | tee a x/y/one x/two z/three")
    assert [change.path for change in box.call("apply", ["./x/y/one", "z/"])] == ["x/y/one", "z/three"]
    assert box.text("a") == "1\n" and box.changes() == {"a": "modified", "x/two": "added"}
    assert box.see("cat a x/y/one x/two") == "2\n2\n2\n"
    with pytest.raises(NotFoundError, match="nothing"):
        box.call("apply", ["nothing"])


def test_a_stage_goes_on_after_an_apply_and_undo_reverses_all_of_them(either):
    box = either.write({"a": "1\n", "b": "1\n"})
    before = box.tree()
    box.open().do("echo 2 > a; mkdir d; touch d/x").call("apply")
    box.write({"owners": "hello\n"})
    box.do("cat owners >> a; rm b").call("apply")
    assert box.text("a") == "2\nhello\n"
    assert box.open().changes("applied") == {"a": "modified", "b": "deleted", "d/x": "added"}
    with pytest.raises(ConflictError, match="applied"):
        box.call("rewind", 1)
    assert box.changes("undo") == {"a": "modified", "b": "deleted", "d/x": "added"}
    assert box.tree() == before | {"owners": box.tree()["owners"]}
    assert box.call("applied") == box.call("undo") == []


@pytest.mark.parametrize(("path", "named"), [("a", "a was changed"), ("d/owners", "d/owners was added")])
def test_undo_refuses_to_erase_the_owners_later_work(box, path, named):
    box.write({"a": "1"}).open().do("echo 2 > a; mkdir d").call("apply")
    before = box.write({path: "owner"}).tree()
    with pytest.raises(ConflictError, match=named):
        box.call("undo")
    assert box.tree() == before


@pytest.mark.parametrize("first", ["echo 2 > d/a", "rm -r d; mkdir e; mv e d; echo 2 > d/a", "mv d/b d/a"])
@pytest.mark.parametrize("second", ["echo 3 >> d/a", "rm d/a", "rm -r d", "mv d e"])
def test_undo_gives_back_what_the_owner_wrote_between_two_applies(box, first, second):
    box.write({"d/b": "1"}).open().do(first).call("apply")
    box.write({"d/a": "owner"}).do(second).call("apply")
    box.call("undo")
    assert b"owner" in [content for _, content in box.tree().values()]


def test_an_apply_from_before_the_owners_edit_comes_up_once_the_later_one_is_undone(box):
    box.write({"a": "1"}).open().do("echo 2 > a").call("apply")
    box.write({"a": "owner"}).do("echo 3 >> a").call("apply")
    box.open().call("undo")
    with pytest.raises(ConflictError, match="a was changed"):
        box.call("undo")
    box.write({"a": "2\n"}).call("undo")
    assert box.text("a") == "1"


def test_applies_that_cancel_out_are_undone_one_by_one(box):
    box.open().do("echo milk > shop.txt").call("apply")
    box.do("rm shop.txt").call("apply")
    box.call("undo")
    assert box.text("shop.txt") == "milk\n"
    box.call("undo")
    assert box.tree() == {}


def test_of_two_runs_that_change_one_file_exactly_one_is_applied(box):
    async def both():
        other = await box.stages.open("other", box.workspace, Access())
        await other.run(Command(["sh", "-c", "echo other | tee a b"], view="write"))
        return await asyncio.gather(box.stage.apply(), other.apply(), return_exceptions=True)

    box.write({"a": "1", "b": "1"}).open().do("echo run | tee a b")
    assert sorted(type(result).__name__ for result in asyncio.run(both())) == ["ConflictError", "list"]
    assert box.text("a") == box.text("b") != "1"


def test_two_runs_may_each_create_the_same_folder(box):
    box.open("one").do("mkdir reports; touch reports/one")
    box.open("two").do("mkdir reports; touch reports/two").call("apply")
    box.open("one").call("apply")
    box.call("undo")
    assert os.listdir(box.workspace / "reports") == ["two"]


def test_dates_survive_a_move_and_an_undo(either):
    box = either.write({"in/photo": "pixels"})
    os.utime(box.workspace / "in/photo", (10**9, 10**9))
    box.open().do("mv in out").call("apply")
    assert (box.workspace / "out/photo").stat().st_mtime == 10**9
    box.call("undo")
    assert (box.workspace / "in/photo").stat().st_mtime == 10**9


def test_read_only_folders_are_changed_and_stay_read_only(either):
    box = either.write({"closed/a": "1", "gone/b": "1"})
    for name in ("closed", "gone"):
        (box.workspace / name).chmod(0o555)
    before = box.tree()
    box.open().do("echo 2 > closed/a; chmod u+w gone; rm -r gone").call("apply")
    assert box.tree() == {"closed": ("dr-xr-xr-x", None), "closed/a": (before["closed/a"][0], b"2\n")}
    box.call("undo")
    assert box.tree() == before


def test_files_keep_their_owner(box):
    box.staging = "auto"
    owner = (12345, 12345) if os.geteuid() == 0 else (os.geteuid(), os.getegid())
    box.write({"a": "1", "b": "1"})
    for name in ("", "a", "b"):
        os.chown(box.workspace / name, *owner)
    box.open().do("echo 2 > a; rm b; mkdir d; touch d/new").call("apply")
    assert {(path.stat().st_uid, path.stat().st_gid) for path in box.workspace.rglob("*")} == {owner}
    box.call("undo")
    assert {(path.stat().st_uid, path.stat().st_gid) for path in box.workspace.rglob("*")} == {owner}


def test_a_damaged_stored_copy_is_never_installed(box):
    box.open().do("echo 1 > a")
    next(box.home.stages.glob("run/blobs/*")).write_text("rot")
    with pytest.raises(StorageError, match="damaged"):
        box.call("apply")
    assert box.tree() == {}


def test_conflicts_name_what_has_to_be_left_out_for_the_rest_to_apply(box):
    box.write({"a": "1", "in/b": "2", "d/c": "3"}).open().do("echo 4 | tee a d/new fine; mv in out")
    shutil.rmtree(box.workspace / "d")
    box.write({"a": "owner", "in/owners": "owner"})
    assert [item.path for item in box.call("review").items if item.conflict] == ["a", "d/new", "out/b"]
    assert [change.path for change in box.call("apply", skip_conflicts=True)] == ["fine"]
