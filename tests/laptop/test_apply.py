"""Applying and undoing in the laptop's folder."""

import hashlib
import itertools
import os
import random
import unicodedata
from functools import partial

import pytest

from appliance.changes import system
from appliance.changes.edits import Edit, Entry
from appliance.changes.listing import edits_from_wire
from appliance.client import ApplianceError
from appliance.laptop import folders
from appliance.laptop.admission import admitted
from tests.sandbox.box import git, read_tree
from tests.sandbox.conversations import Conversation, OnLaptop
from tests.sandbox.test_stateful import SEEDS, STEPS
from tests.scripted import call, shell

FILES = {"edit": "old\n", "gone": "g\n", "src/moved": "m\n", "src/also": "a\n"}
WORK = "echo new > edit; rm gone; mv src lib; mkdir -p d/e; echo made > d/run; chmod +x d/run; ln -s edit link; : > nil"
slow = partial(pytest.param, marks=pytest.mark.slow)
NEW = Entry("file", 0o644, hashlib.sha256(b"").hexdigest())


def expected(laptop, tmp_path):
    assert os.system(f"cp -a {laptop.folder} {tmp_path}/expected && cd {tmp_path}/expected && {WORK}") == 0
    return read_tree(tmp_path / "expected")


def test_the_commands_review_apply_and_undo_in_the_laptops_folder(box, laptop, tmp_path):
    laptop.write(FILES)
    before, after = laptop.tree(), expected(laptop, tmp_path)
    box.model.says(shell(WORK), "Done.")
    started = laptop.cli("run", "--here", "Work.")
    (run,) = box.client.runs()
    assert started.returncode == 3 and "4 files" in started.stderr and laptop.tree() == before
    assert b"+new" in laptop.client.diff(run.id)
    assert laptop.cli("runs", "apply", run.id).stderr.startswith("Applied.") and laptop.tree() == after
    assert box.client.get(run.id).status == "done" and b"+new" in box.client.diff(run.id)
    assert laptop.client.undo(run.id).changes == () and laptop.tree() == before == read_tree(laptop.mirror())
    laptop.client.restore(run.id)
    assert laptop.client.apply(run.id).status == "done" and laptop.tree() == after


def test_a_conversation_sees_its_own_work_and_the_owners_and_is_undone_as_one(laptop):
    laptop.write({"a": "0\n"})
    run = laptop.run("echo 1 >> a; echo 1 > b")
    assert [change.path for change in laptop.client.apply(run.id, ["a"]).staged] == ["b"]
    laptop.write({"mine": "2\n"})
    assert laptop.run("cat mine >> a", continues=run.id, mode="auto").status == "done"
    assert (laptop.folder / "a").read_text() == "0\n1\n2\n" and (laptop.folder / "b").exists()
    laptop.client.undo(run.id)
    assert {path: content for path, (_, content) in laptop.tree().items()} == {"a": b"0\n", "mine": b"2\n"}


def test_a_yes_on_the_phone_waits_for_the_laptop_and_says_so(box, laptop):
    laptop.login("run")
    run = laptop.run("echo 1 > a")
    asked = box.client.apply(run.id)
    assert (asked.status, asked.reason_code, len(asked.staged)) == ("waiting", "laptop", 1) and laptop.tree() == {}
    assert not [event for event in box.events(run, "files") if event.action == "applied"]
    assert "applied" not in asked.reason.lower() and asked.account.startswith("Staged, and not applied")
    assert box.http("POST", f"/v1/runs/{run.id}/errand", json={"id": 1}).status_code == 403
    assert laptop.client.runs()[0].status == "done" and list(laptop.tree()) == ["a"]
    assert box.client.undo(run.id).reason_code == "laptop" and box.client.get(run.id).changes
    laptop.run()
    assert laptop.tree() == {} and box.client.get(run.id).status == "done" and laptop.sent() == set()


def test_a_yes_can_be_taken_back_before_the_laptop_asks(box, laptop):
    run = laptop.run("echo 1 > a")
    box.client.apply(run.id)
    box.client.discard(run.id)
    assert laptop.client.get(run.id).status == "cancelled" and laptop.tree() == {}


def test_an_edit_on_the_laptop_stops_the_whole_apply_and_the_whole_undo(box, laptop):
    laptop.write({"a": "0", "b": "0"})
    run = laptop.run("echo 1 | tee a b")
    for act, original in ((laptop.client.apply, "0"), (laptop.client.undo, "1\n")):
        laptop.write({"b": "mine"})
        with pytest.raises(ApplianceError, match="b was changed"):
            act(run.id)
        assert (laptop.folder / "a").read_text() == original and box.client.get(run.id).reason_code == "conflict"
        laptop.write({"b": original})
        assert act(run.id).reason is None


def test_files_that_were_never_sent_are_neither_replaced_nor_deleted(laptop):
    laptop.write({".gitignore": "*.log\n", "a.log": "mine", "pkg/x.py": "x", "pkg/.env": "K=1"})
    run = laptop.run("echo theirs > a.log; mv pkg lib")
    with pytest.raises(ApplianceError, match=r"a\.log is here but was not sent"):
        laptop.client.apply(run.id)
    laptop.client.apply(run.id, ["lib"])
    assert set(laptop.tree()) == {".gitignore", "a.log", "lib", "lib/.env", "lib/x.py"}


PRIVATE = {".gitignore": "/cfg/cache/\n", "cfg/.gitignore": "token.json\n", "cfg/token.json": "t", "cfg/.env": "K=1"}


def test_a_moved_folder_takes_its_unsent_files_along_and_they_stay_unsent(laptop):
    laptop.write(PRIVATE | {"cfg/app": "1", "cfg/cache/deep/x": "x"})
    before = laptop.tree()
    run = laptop.run("mv cfg conf", mode="auto")
    assert laptop.tree() == {path.replace("cfg", "conf"): entry for path, entry in before.items()}
    laptop.run()
    assert laptop.sent() == {".gitignore", "conf/.gitignore", "conf/app"}
    laptop.client.undo(run.id)
    assert laptop.tree() == before
    assert laptop.sent() == {".gitignore", "cfg/.gitignore", "cfg/app"}


@pytest.mark.parametrize("script", ["mv cfg old; mv new cfg", slow("mv cfg old; mkdir cfg; echo 1 > cfg/README")])
def test_unsent_files_are_not_left_in_another_folder_of_the_same_name(laptop, script):
    laptop.write({"cfg/.env": "K=1", "cfg/deep/a.ini": "a", "new/b.ini": "b"})
    before, run = laptop.tree(), laptop.run(script)
    with pytest.raises(ApplianceError, match=r"cfg/\.env was not sent to the box, and its folder was moved"):
        laptop.client.apply(run.id)
    assert laptop.tree() == before
    (laptop.folder / "cfg/.env").unlink()
    laptop.client.apply(run.id)
    assert "old/deep/a.ini" in laptop.tree()


@pytest.mark.parametrize(
    "script", ["rm -r cfg .gitignore", slow(": > cfg/.gitignore"), slow("mv cfg/.gitignore rules")]
)
def test_an_ignored_file_is_not_sent_because_a_run_took_its_rule_away(laptop, script):
    laptop.write(PRIVATE)
    laptop.client.apply(laptop.run(script).id)
    laptop.run()
    assert "cfg/token.json" not in laptop.sent()
    laptop.run(include=["cfg/token.json"])
    assert "cfg/token.json" in laptop.sent()


def test_another_folder_in_the_place_of_the_one_that_was_sent_is_refused(laptop, tmp_path):
    laptop.write({"old": "1"})
    run = laptop.run("echo 1 > new")
    laptop.folder.rename(tmp_path / "unplugged")
    laptop.folder.mkdir()
    with pytest.raises(ApplianceError, match="not the folder that the run saw"):
        laptop.client.apply(run.id)
    assert (laptop.tree(), laptop.sent()) == ({}, {"old"})


def test_undo_gives_back_what_the_owner_wrote_between_two_turns(laptop):
    run = laptop.run("echo milk > shop.txt", mode="auto")
    laptop.write({"shop.txt": "milk\neggs\n"})
    laptop.run("rm shop.txt", continues=run.id, mode="auto")
    laptop.client.undo(run.id)
    assert (laptop.folder / "shop.txt").read_text() == "milk\neggs\n"


def test_a_moved_file_with_a_new_date_is_no_conflict(laptop):
    laptop.write({"a": "1"})
    run = laptop.run("mv a b")
    os.utime(laptop.folder / "a", (1, 1))
    laptop.client.apply(run.id)
    assert laptop.tree().keys() == {"b"}


def test_a_remembered_fact_is_applied_on_the_box_with_the_files_on_the_laptop(box, laptop):
    box.model.says([shell("echo 1 > a"), call("remember", name="bins", text="Friday")], "Done.")
    run = laptop.client.wait(laptop.client.start("Work.", here=laptop.folder).id)
    assert laptop.client.apply(run.id).status == "done" and (box.home.memory / "bins.md").exists()
    assert laptop.client.undo(run.id).changes == () and not (box.home.memory / "bins.md").exists()


def test_a_kill_at_any_step_of_an_apply_leaves_it_whole_or_not_begun(box, laptop, tmp_path, monkeypatch):
    class Killed(BaseException):
        pass

    def dying(real):
        def counted(*arguments, **options):
            if str(laptop.home.data) in str(arguments) or ".appliance-" in str(arguments):
                left[0] -= 1
                if left[0] < 0:
                    raise Killed
            return real(*arguments, **options)

        return counted

    laptop.write(FILES)
    before, after, left = laptop.tree(), expected(laptop, tmp_path), [0]
    run = box.client.apply(laptop.run(WORK).id)
    for step in itertools.count():
        with monkeypatch.context() as patch, pytest.raises(Killed):
            left[0] = step
            for name in ("rename", "replace", "unlink"):
                patch.setattr(os, name, dying(getattr(os, name)))
            laptop.client.get(run.id)
        laptop.client.recover()
        if box.client.get(run.id).status == "done":
            break
        assert laptop.tree() == before
    assert step > 10 and laptop.tree() == after
    assert laptop.client.undo(run.id).changes == () and laptop.tree() == before


@pytest.mark.parametrize("path", ["../x", "/etc/x", "a/../../x", "", "a//b"])
def test_a_path_from_the_box_that_leaves_the_folder_is_refused(path):
    with pytest.raises(ApplianceError, match="not a plain path"):
        edits_from_wire({path: (None, ("folder", 0o755, "", 0, 0), False, None, False)})


def admit(laptop, edits):
    folder = folders.at(laptop.home, laptop.folder)
    with folder.taken():
        return admitted(edits, folder, folder.scan())


@pytest.mark.parametrize(
    "path", [".git/hooks/pre-commit", ".GIT/config", ".g\u200cit/x", "sub/.BashRC", ".Env", "tools/hook", "TOOLS/x"]
)
def test_the_laptop_holds_its_own_protected_paths_in_any_spelling(laptop, path):
    git(laptop.folder, "init", "-q")
    git(laptop.folder, "config", "core.hooksPath", "tools")
    assert admit(laptop, {"plain": Edit(None, NEW)})
    with pytest.raises(ApplianceError, match=r"protected|hidden"):
        admit(laptop, {path: Edit(None, NEW)})


@pytest.mark.parametrize("path", ["..\\x", "C:x", "GIT~1/config", ".git./x", "a:stream", "nul.txt"])
def test_names_that_mean_something_else_on_windows_are_refused_there(laptop, monkeypatch, path):
    monkeypatch.setattr(system, "WINDOWS", True)
    with pytest.raises(ApplianceError, match="Windows"):
        admit(laptop, {path: Edit(None, NEW)})


def test_a_name_with_its_accents_apart_is_sent_joined_and_found_again(laptop, monkeypatch):
    apart = unicodedata.normalize("NFD", "é/à")
    laptop.write({apart: ""})
    monkeypatch.setattr("appliance.laptop.scan.sys", type("sys", (), {"platform": "darwin"}))
    assert list(admit(laptop, {"é/à": Edit(NEW, None)})) == [apart]


@pytest.mark.parametrize("linux", [True, False])
def test_nothing_is_written_through_a_link(laptop, tmp_path, monkeypatch, linux):
    laptop.write({"d/a": ""})
    run = laptop.run("echo 1 > d/b")
    monkeypatch.setattr(system, "LINUX", linux)
    (laptop.folder / "d").rename(tmp_path / "outside")
    (laptop.folder / "d").symlink_to(tmp_path / "outside")
    with pytest.raises(ApplianceError, match="d was moved"):
        laptop.client.apply(run.id)
    assert os.listdir(tmp_path / "outside") == ["a"]


@pytest.mark.parametrize("seed", range(SEEDS))
def test_a_conversation_applies_and_undoes_just_what_its_reviews_showed(laptop, seed):
    Conversation(OnLaptop(laptop), random.Random(seed)).live(STEPS // 2)
