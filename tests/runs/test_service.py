import asyncio
import sqlite3
import subprocess
import sys
from contextlib import closing

import psutil
import pytest

from appliance.agent.state import RunState
from appliance.client.discovery import local_url
from appliance.core.async_tasks import supervised
from appliance.sandbox.stages import StageFolder
from appliance.store.database import open_database
from appliance.store.keys import Keys
from tests.box import until
from tests.scripted import Raw, shell


@pytest.mark.parametrize(
    ("replies", "options", "code"),
    [
        ([shell("true")], {"max_steps": 1}, "max_steps"),
        ([shell("touch new"), "Done."], {"mode": "review"}, "review"),
        ([shell("touch new")], {"mode": "manual"}, "approval"),
        ([Raw(status=400)], {}, "invalid_request"),
        (["Hello."], {}, None),
    ],
)
def test_a_run_gives_its_reason_as_a_code(box, replies, options, code):
    assert box.run(*replies, **options).reason_code == code


def test_a_resting_run_is_shown_without_folding_its_log(box, monkeypatch):
    run = box.run(shell("echo hi > new"), "Done.", mode="review")
    box.stop()
    box.start()
    monkeypatch.setattr(RunState, "fold", None)
    assert box.client.get(run.id) == run
    assert b"+hi" in box.client.diff(run.id)


def test_a_chore_that_fails_is_logged_and_started_again(caplog):
    failures, finished = [KeyError("the cause")], []

    async def chore():
        if failures:
            raise failures.pop()
        finished.append(True)

    asyncio.run(supervised("sweeping", chore, pause=0))
    assert "sweeping failed" in caplog.text
    assert "the cause" in caplog.text
    assert finished


def test_a_run_that_cannot_be_deleted_does_not_keep_the_others(box, monkeypatch, caplog):
    stuck, other = box.run("One."), box.run("Two.")
    box.stop()
    remove = StageFolder.remove

    async def refuse_one(stages, name, folders=()):
        if name == stuck.id:
            raise RuntimeError("immutable")
        await remove(stages, name, folders)

    monkeypatch.setattr(StageFolder, "remove", refuse_one)
    box.configure(top="keep_days = 1e-9")
    until(lambda: [run.id for run in box.client.runs()] == [stuck.id])
    assert f"{stuck.id} could not be deleted: immutable" in caplog.text
    assert other.id not in caplog.text


def test_a_run_with_a_damaged_log_does_not_hold_up_the_others(box, caplog):
    sound, damaged = box.run("One."), box.run("Two.")
    box.stop()
    with closing(sqlite3.connect(box.home.database)) as db, db:
        db.execute("DELETE FROM events WHERE type = 'status'")
        db.execute("DELETE FROM resting_runs")
        db.execute("UPDATE runs SET status = 'running'")
        db.execute("UPDATE events SET data = '{' WHERE run = ? AND seq = 2", (damaged.id,))
    assert box.client.wait(sound.id).status == "done"
    assert f"run {damaged.id} cannot be resumed" in caplog.text


def test_the_event_loop_never_waits_for_the_disk(box, tmp_path):
    """Without -f, strace follows only the main thread, which runs the loop."""
    box.configure('[routes.capped]\ndefault = "main"\ndaily_requests = { main = 9 }')
    trace = tmp_path / "trace"
    serve = ["strace", "-o", trace, "-e", "fsync,fdatasync,syncfs", sys.executable, "-m", "appliance", "serve"]
    box.process = subprocess.Popen(serve, env=box.environment, stderr=subprocess.DEVNULL)
    try:
        until(lambda: local_url(box.home))
        at_start = trace.read_text().count("sync")
        run = box.run(shell("echo hi > new"), "Done.", model="capped")
        box.client.undo(run.id)
        box.client.remember("bins", "Friday")
        box.client.add_collection("files", str(box.workspace))
        box.client.index(wait=30)
        box.client.remove_collection("files")
        with closing(open_database(box.home.database)) as db:
            code = Keys(db).offer("phone", ["run"])
        assert box.http("POST", "/v1/pair", code).status_code == 200
        assert trace.read_text().count("sync") == at_start
    finally:
        for daemon in psutil.Process(box.process.pid).children():
            daemon.terminate()
