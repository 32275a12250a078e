"""A move is one change, made by renaming, however the model made it."""

import os

import pytest

from appliance.core.config.home import Home
from appliance.core.errors import ConflictError, UsageError
from appliance.sandbox.staging import large_moves
from tests.sandbox.box import metadata
from tests.sandbox.faults import refuse_link


def inodes(box):
    return {path: (box.workspace / path).lstat().st_ino for path in box.tree()}


@pytest.mark.parametrize(
    "script",
    [None, "mv in out", "cp -r in out; rm -r in", 'python -S -c \'import shutil; shutil.move("in", "out")\''],
    ids=["tool", "mv", "copy and delete", "python"],
)
def test_a_moved_folder_is_renamed_and_never_stored(box, script):
    box.write({"in/a": "first", "in/deep/b": "second"})
    before = inodes(box)
    box.open().do(script) if script else box.open().move("in", "out")
    assert box.moves() == {"out/a": "in/a", "out/deep/b": "in/deep/b"}
    assert box.see("ls; cat out/deep/b") == "out\nsecond"
    box.call("apply")
    assert inodes(box) == {path.replace("in", "out", 1): inode for path, inode in before.items()}
    box.call("undo")
    assert inodes(box) == before and box.stored() == b""


def test_renumbering_keeps_each_files_date(either):
    box = either.write({"1": "one", "2": "two", "3": "three"})
    for number in (1, 2, 3):
        os.utime(box.workspace / str(number), (number, number))
    box.open().do("mv 2 1; mv 3 2").call("apply")
    assert [(box.workspace / name).stat().st_mtime for name in "12"] == [2, 3]
    box.call("undo")
    assert [(box.text(name), (box.workspace / name).stat().st_mtime) for name in "13"] == [("one", 1), ("three", 3)]


def test_the_tool_moves_more_than_a_stage_can_hold(box):
    box.write({"films/a": ""})
    os.truncate(box.workspace / "films/a", 2**33)
    box.open(config={"staged_mb": 1, "undo_mb": 1}).move("films", "archive/2020")
    assert box.see("stat -c %s archive/2020/a") == f"{2**33}\n"
    assert box.call("holds") == [] and b"rename to archive/2020/a" in box.call("diff")
    box.call("apply")
    assert (box.workspace / "archive/2020/a").stat().st_nlink == 1


def test_editing_a_moved_file_leaves_the_original_alone_until_it_is_applied(box):
    box.write({"a": "one\n"})
    os.setxattr(box.workspace / "a", "user.tag", b"red")
    before = metadata(box.workspace / "a")
    box.open().move("a", "b").do("echo two >> b")
    assert box.text("a") == "one\n" and box.moves() == {"b": "a"}
    box.call("apply")
    assert box.text("b") == "one\ntwo\n" and os.getxattr(box.workspace / "b", "user.tag") == b"red"
    box.call("undo")
    assert box.text("a") == "one\n" and metadata(box.workspace / "a") == before


@pytest.mark.parametrize("script", ["mv inbox/a car/b", "mv inbox/a car/b; echo seen >> car/b"])
@pytest.mark.parametrize("named", ["inbox", "car/b"])
def test_applying_one_end_of_a_move_applies_the_other(box, script, named):
    box.write({"inbox/a": "letter\n"}).open().do(f"mkdir car; touch other; {script}")
    assert box.call("confined", [named]) == []
    box.call("apply", [named])
    assert box.tree().keys() == {"inbox", "car", "car/b"}


def test_a_choice_that_would_pull_in_more_is_refused_and_names_it(box):
    before = box.write({"tax/a": "1", "tax/b": "2"}).tree()
    box.open().do("mv tax 'tax 2026'; rm 'tax 2026/b'")
    for choice in ("tax 2026/a", "tax 2026"):
        with pytest.raises(ConflictError, match="together with: tax/b"):
            box.call("apply", [choice])
    assert box.tree() == before


def test_many_moves_are_one_step_and_each_is_refused_alone(box):
    box.write(dict.fromkeys(["a", "b", "c", "d"], "1")).open(writable=("a", "b", "c", "out/"))
    refused = box.call("move_all", [("a", "out/a"), ("b", "out/a"), ("d", "out/d"), ("c", "out/deep/c")])
    assert refused.keys() == {"b", "d"}
    assert (box.moves(), box.stage.snapshot) == ({"out/a": "a", "out/deep/c": "c"}, 1)


def test_a_backup_copy_followed_by_an_edit_is_no_move(box):
    assert box.write({"a": "1"}).open().do("cp -p a a.bak; echo 2 > a").moves() == {}


@pytest.mark.parametrize("kept", [".git/HEAD", ".env", "sub/.env"])
@pytest.mark.parametrize("script", ["mv proj old/", "cp -r proj old/new; rm -rf proj"])
def test_a_folder_with_something_that_cannot_move_stays_whole(either, kept, script):
    box = either.write({"proj/code": "code", f"proj/{kept}": "kept", "old/x": ""}).open(hidden=(".env",))
    (sentence,) = box.run(script).refused
    assert "All of this command's changes were taken back" in sentence
    assert box.changes() == {}


def test_files_can_leave_a_folder_that_holds_a_secret(box):
    box.write({"proj/a": "1", "proj/b": "2", "proj/.env": "secret"}).open(hidden=(".env",))
    assert box.do("mkdir out; mv proj/a out").moves() == {"out/a": "proj/a"}


@pytest.mark.parametrize(
    ("source", "destination", "cause"),
    [
        ("proj", "old", r"proj/\.git is protected"),
        (".env", "plain", "is hidden"),
        ("a", "new/.env", "is hidden"),
        ("a", ".bashrc", "host runs it"),
        ("a", "tests/a", "is protected"),
        ("tests/t", "t", "is protected"),
        ("a", "b", "already exists"),
        ("a", "b/c", "not a folder"),
        ("a", "../a", "outside the workspace"),
        ("a", "link/a", "not a folder"),
        ("d", "d/inner", "into itself"),
        ("missing", "x", "no file or folder"),
        (".", "x", "workspace itself"),
    ],
)
def test_the_tool_refuses_with_the_reason(box, source, destination, cause):
    box.write(dict.fromkeys(["proj/.git/HEAD", ".env", "a", "b", "tests/t", "d/x"], ""))
    (box.workspace / "link").symlink_to(box.root)
    with pytest.raises(UsageError, match=cause):
        box.open(hidden=(".env",), protected=("tests/",)).move(source, destination)
    assert box.changes() == {}


@pytest.mark.parametrize(("source", "destination"), [("keep/a", "out/a"), ("out/b", "keep/b")])
def test_both_ends_of_a_move_must_be_writable(box, source, destination):
    box.write({"keep/a": "1", "out/b": "2"}).open(writable=("out/",))
    with pytest.raises(UsageError, match="outside the paths"):
        box.move(source, destination)
    assert box.run(f"mv {source} {destination}").refused and box.changes() == {}


def test_a_file_that_the_owner_replaced_is_not_moved_in_its_stead(box):
    box.write({"scan": "invoice"}).open().move("scan", "invoice").write({"scan": "a newer scan"})
    with pytest.raises(ConflictError, match="scan was changed"):
        box.call("apply")


def test_an_outcome_lists_what_that_one_command_changed(box):
    box.write({"a": "1", "b": "2", "c": "3"}).open().move("a", "x").do("echo 4 > earlier")
    changed = box.run("mv x y; echo 5 > b; rm c; touch earlier").changed
    assert [(change.path, change.kind, change.moved_from) for change in changed] == [
        ("b", "modified", None),
        ("c", "deleted", None),
        ("x", "deleted", None),
        ("y", "added", "x"),
    ]


@pytest.mark.parametrize("home_inside", [False, True], ids=["another file system", "home in the workspace"])
def test_without_links_large_moves_are_mounted_rather_than_copied(box, monkeypatch, home_inside):
    monkeypatch.setattr(large_moves, "WORTH_A_MOUNT", 10_000)
    monkeypatch.setattr("os.link", refuse_link)
    if home_inside:
        box.home = Home(box.workspace / "home", box.workspace / "home")
    large = "x" * 20_000
    box.write({"in/large": large, "in/gone": "1", "in/leaves": "2", "in/edited": "3\n", "film": large})
    box.open().move("in", "out").move("film", "films/film").move("out/leaves", "left")
    box.do("rm out/gone; echo 4 >> out/edited; echo 5 > out/new")
    assert box.see("ls out; cat left out/edited; wc -c < films/film") == "edited\nlarge\nnew\n23\n4\n20000\n"
    assert not [path for path in box.home.stages.rglob("*") if path.is_file() and path.stat().st_size == len(large)]
    box.run("mv films other")
    box.call("apply")
    assert sorted(os.listdir(box.workspace / "out")) == ["edited", "large", "new"]
    assert box.text("films/film") == large


def test_a_folders_new_mode_does_not_draw_a_move_out_of_it_along(box):
    box.write({"inbox/a": "letter"}).open().do("mkdir car; mv inbox/a car; chmod 700 inbox")
    assert box.call("confined", ["inbox", "inbox/a"]) == []
