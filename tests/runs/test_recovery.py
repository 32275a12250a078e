import asyncio
import sqlite3
from contextlib import closing

import pytest

from appliance.agent.state import RunState
from appliance.app import run_daemon
from appliance.changes.fs import remove
from appliance.core.errors import ApplianceError
from appliance.store.log import EventLog
from tests.box import tree, until
from tests.isolated import copy_whole
from tests.scripted import Raw, call, shell

STEPS = [
    shell("echo one >> log"),
    [call("read_file", path="log"), call("list_files")],
    shell("echo two >> log"),
    "Done.",
]


def by_position(body):
    return STEPS[sum(message["role"] == "assistant" for message in body["messages"])]


@pytest.mark.parametrize("which", ["the first of each kind", pytest.param("all", marks=pytest.mark.slow)])
def test_a_run_cut_after_any_event_resumes_and_repeats_nothing(box, tmp_path, monkeypatch, which):
    """The home and the workspace are copied at each event, which is what a power cut there would leave."""

    cuts, append = {}, EventLog.append

    async def append_and_copy(log, event, *run):
        await append(log, event, *run)
        if (name := event.seq if which == "all" else event.type) not in cuts:
            cuts[name] = tmp_path / f"cut-{event.seq}"
            cuts[name].mkdir()
            copy_whole(box.home.data, box.workspace, cuts[name])

    box.model.always(by_position)
    with monkeypatch.context() as patch:
        patch.setattr(EventLog, "append", append_and_copy)
        run = box.run(check="test -e log || true")
    box.stop()
    assert tree(box.workspace) == {"log": b"one\ntwo\n"} and len(cuts) > (15 if which == "all" else 7)

    for cut in cuts.values():
        for folder in (box.home.data, box.workspace):
            remove(folder)
            (cut / folder.name).rename(folder)
        assert box.client.wait(run.id).status == "done", cut.name
        finished = box.events(run, "tool_finished")
        assert len(finished) == len(box.events(run, "tool_started")) == 4, cut.name
        ran = [event.call.arguments["command"].split()[1] for event in finished if event.exit_code == 0]
        assert (box.workspace / "log").read_text().split() == ran, cut.name
        box.stop()


def test_after_kill_9_in_mid_command_the_command_is_not_run_again(box):
    box.spawn()
    box.model.says(shell("echo once >> log; sleep 600"), shell("cat log"), "Done.")
    run = box.client.start("Work.", workspace="files", mode="auto")
    until(lambda: any(path.stat().st_size for path in box.home.stages.rglob("log")))
    box.stop(kill=True)
    assert box.client.wait(run.id).status == "done"
    assert "Outcome unknown" in box.model.results()[0]
    assert tree(box.workspace) == {"log": b"once\n"}


def test_a_run_whose_model_is_down_fails_clearly_and_can_be_resumed(box):
    box.model.says(shell("echo once >> log"), *[Raw(status=500)] * 3, "Done.")
    run = box.run()
    assert run.status == "failed" and "500" in run.reason
    assert box.client.wait(box.client.resume(run.id).id).status == "done"
    assert tree(box.workspace) == {"log": b"once\n"}


def test_a_runs_view_is_nothing_but_its_log(box):
    run = box.run(*STEPS)
    assert RunState.fold(run.id, box.events(run)).view() == run


def test_data_from_a_newer_version_is_refused_untouched(box):
    box.key("run")
    with closing(sqlite3.connect(box.home.database)) as db, db:
        db.execute("INSERT INTO _sqlite_migrations (migration_set, name, applied_at) VALUES ('appliance', 'later', '')")
    before = box.home.database.read_bytes()
    (stop := asyncio.Event()).set()
    with pytest.raises(ApplianceError, match="newer version") as refusal:
        asyncio.run(run_daemon(box.home, stop))
    assert refusal.value.exit_code == 1
    assert box.home.database.read_bytes() == before
