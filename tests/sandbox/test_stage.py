"""Snapshots, views and the life of a stage."""

import asyncio
import gc
import os
import subprocess
import sys
import threading
import time
import weakref

import pytest

from appliance.core.errors import ConflictError, NotFoundError, SandboxError, StorageError, UsageError
from appliance.core.stage import Access, Command
from appliance.sandbox.locks import FolderLocks


def test_changes_stay_staged_until_applied_and_discard_drops_them(either):
    box = either.write({"a": "1\n", "d/b": "b", "same": "same"})
    before = box.tree()
    box.open().do("echo 2 > a; rm -r d; mkdir empty; echo n > new; touch same")
    assert box.changes() == {"a": "modified", "d/b": "deleted", "empty": "added", "new": "added"}
    assert box.see("cat a; ls") == "2\na\nempty\nnew\nsame\n"
    assert box.call("read", "new") == b"n\n"
    box.call("discard")
    assert box.changes() == {} and box.tree() == before
    assert box.see("cat a") == "1\n"


def test_a_change_that_is_changed_back_is_no_change(box):
    box.write({"d/a": "1\n"}).open().do("rm -r d").do("mkdir d; echo 1 > d/a")
    assert box.changes() == {}


def test_rewind_returns_to_any_snapshot_also_after_a_restart(either):
    box = either.write({"a": "0\n"}).open()
    snapshots = [box.stage.snapshot, box.do("echo 1 > a").stage.snapshot, box.do("rm a; echo 2 > b").stage.snapshot]
    assert snapshots == [0, 1, 2] and box.do("true").stage.snapshot == 2
    box.open()
    for snapshot in (1, 2, 0):
        box.call("rewind", snapshot)
        assert box.see("cat *") == f"{snapshot}\n"
    with pytest.raises(UsageError, match="no snapshot 99"):
        box.call("rewind", 99)


def test_the_owners_edits_show_through_what_the_run_only_touched_or_replaced(either):
    box = either.write({"touched": "old\n", "d/old": ""}).open().do("touch touched; rm -r d; mkdir d")
    box.write({"touched": "owner\n", "d/owners": ""})
    assert box.see("cat touched; ls d") == "owner\nowners\n"
    box.do("echo run >> touched").call("apply")
    assert box.text("touched") == "owner\nrun\n" and os.listdir(box.workspace / "d") == ["owners"]


def test_reading_neither_copies_nor_stores_anything(box):
    box.staging = "copy"
    box.write({"large": bytes(2**21)}).open(config={"copy_mb": 1})
    assert box.see("wc -c < large") == f"{2**21}\n"
    assert not box.home.stages.exists()
    with pytest.raises(SandboxError, match=r"limit of 1 MB.*copy_mb"):
        box.run("true")


def test_a_released_stage_is_rebuilt_from_its_snapshots(either):
    either.write({"gone": ""}).open().do("rm gone; mkdir -m 555 closed; ln -s x link; echo 1 > tool; chmod +x tool")
    either.call("release")
    assert either.see("stat -c '%n %A' *") == "closed dr-xr-xr-x\nlink lrwxrwxrwx\ntool -rwxr-xr-x\n"


def test_readers_run_side_by_side_and_a_writer_waits_for_them(box):
    async def mixed():
        # The first reader can only end once a second one has, however slow the machine is.
        waiting = Command(["sh", "-c", "until test -e ../signals/go; do sleep 0.01; done; cat a"], seconds=20)
        first = asyncio.create_task(box.stage.run(waiting))
        second = asyncio.create_task(box.stage.run(Command(["cat", "a"])))
        writer = asyncio.create_task(box.stage.run(Command(["sh", "-c", "echo 2 > a"], view="write")))
        last = asyncio.create_task(box.stage.run(Command(["cat", "a"])))
        await second
        (box.root / "signals/go").touch()
        return [outcome.stdout for outcome in await asyncio.gather(first, second, writer, last)]

    (box.root / "signals").mkdir()
    box.open(folders=(box.root / "signals",)).do("echo 1 > a")
    assert asyncio.run(mixed()) == [b"1\n", b"1\n", b"", b"2\n"]


DAEMON = """
import asyncio, pathlib, sys
from tests.sandbox.box import Access, Command, Home, SandboxConfig, StageFolder
root = pathlib.Path(sys.argv[1])
async def main():
    stages = StageFolder(Home(root / "home", root / "home"), SandboxConfig(staging=sys.argv[2]))
    stage = await stages.open("run", root / "workspace", Access())
    await stage.run(Command(["sh", "-c", "rm old; echo half > a; touch ready; sleep 20"], view="write"))
asyncio.run(main())
"""


def test_what_a_command_wrote_survives_the_daemons_death(either, request):
    box = either.write({"old": ""})
    with subprocess.Popen([sys.executable, "-c", DAEMON, box.root, box.staging], cwd=request.config.rootpath) as daemon:
        while not (box.home.stages / "run/layer/files/ready").exists() and daemon.poll() is None:
            time.sleep(0.01)
        daemon.kill()
    assert box.open().stage.snapshot == 1
    assert box.changes() == {"a": "added", "old": "deleted", "ready": "added"}
    assert box.see("cat a") == "half\n"


def test_a_stage_that_nobody_holds_is_forgotten_and_remove_deletes_it(box):
    box.open().do("touch a")
    reference, box.stage = weakref.ref(box.stage), None
    for thread in threading.enumerate():
        if thread.name.startswith("stage"):
            thread.join()  # It holds its last piece of work for a moment after handing over the result.
    gc.collect()
    assert reference() is None
    asyncio.run(box.stages.remove("run"))
    assert os.listdir(box.home.stages) == []


def test_a_stage_belongs_to_one_workspace_and_outlives_it(box):
    box.open().do("echo 1 > a")
    with pytest.raises(UsageError, match="cannot move"):
        asyncio.run(box.stages.open("run", box.root, Access()))
    box.workspace.rmdir()
    assert box.open().call("read", "a") == b"1\n"
    with pytest.raises(SandboxError, match="no longer exists"):
        box.see("true")
    with pytest.raises(ConflictError, match="moved, deleted or replaced"):
        box.call("apply")


def test_a_stage_from_a_newer_version_is_refused_untouched(box):
    box.open().do("touch a")
    ledger = box.home.stages / "run/ledger.json"
    ledger.write_text('{"format": 99}')
    with pytest.raises(StorageError, match="another version"):
        box.open()
    assert ledger.read_text() == '{"format": 99}'


def test_old_undo_data_is_pruned_but_waiting_changes_are_not(box):
    box.open("waiting").do("echo 1 > waits")
    for name in ("older", "newer"):
        box.open(name).do(f"echo 1 > {name}").call("apply")
    box.open("older", config={"undo_mb": 0})
    assert box.changes("applied") == {"older": "added"} and not list(box.home.stages.glob("older/blobs/*"))
    with pytest.raises(ConflictError, match="pruned"):
        box.call("undo")
    assert b"newer" in box.open("newer").call("diff")
    with pytest.raises(NotFoundError, match="pruned"):
        box.open("newer", config={"undo_days": 0}).call("diff")
    assert box.open("waiting").call("read", "waits") == b"1\n"


def test_pruning_does_not_count_what_it_has_dropped(box):
    for name, size in (("small", "1K"), ("large", "2M"), ("latest", "1K")):
        box.open(name).do(f"head -c {size} /dev/urandom > {name}").call("apply")
    assert box.open("small", config={"undo_mb": 1}).changes("undo") == {"small": "added"}
    with pytest.raises(ConflictError, match="pruned"):
        box.open("large").call("undo")


def test_a_change_too_large_to_be_undone_says_so(box):
    box.write({"film": bytes(2**21)}).open(config={"undo_mb": 1}).do("rm film")
    assert "too large to be undone" in box.call("holds")[0]


@pytest.mark.parametrize("steps", [["discard"], ["apply", "undo"]])
def test_discarded_or_undone_work_can_be_had_back_until_it_is_pruned(box, steps):
    box.open().do("echo work > a")
    for step in steps:
        box.call(step)
    assert box.open().call("read", "a") == b"work\n"
    box.call("restore")
    assert box.changes() == {"a": "added"}
    box.call("discard")
    assert box.open(config={"undo_days": 0}).stored() == b""


def test_a_purge_deletes_the_work_at_once(box):
    assert not box.open().do("echo work > a").call("discard", purge=True)
    assert box.stored() == b""


def test_a_large_stage_writes_each_step_as_its_difference(box):
    box.write({f"in/{n}": "" for n in range(200)}).open().move("in", "out").move("out/1", "one").move("one", "out/1")
    sizes = [(box.home.stages / f"run/snapshots/{n}.json").stat().st_size for n in (1, 2, 3)]
    assert 50 * max(sizes[1:]) < sizes[0]
    box.open().call("rewind", 2)
    assert box.moves()["one"] == "in/1" and len(box.moves()) == 200


def test_an_apply_waits_only_for_those_in_the_same_folder(tmp_path):
    locks, order = FolderLocks(), []

    def apply(folder):
        with locks.take([tmp_path / folder]):
            order.append(folder)

    with locks.take([tmp_path / "large"]):
        inner, other = (threading.Thread(target=apply, args=(folder,)) for folder in ("large/inner", "other"))
        inner.start()
        other.start()
        other.join()
        order.append("large")
    inner.join()
    assert order == ["other", "large", "large/inner"]
