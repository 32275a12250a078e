"""The box's programs are stand-ins, and its disk is a folder."""

import asyncio
import json
import os

import pytest

from appliance.core.tool import ToolError
from appliance.tools import box_reports
from tests.box import Box, until
from tests.scripted import call

RESTART = call("run_action", name="restart", argument="films")


@pytest.fixture
def stand_in(tmp_path, monkeypatch):
    (folder := tmp_path / "bin").mkdir()
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")

    def stand_in(name, script):
        (folder / name).write_text(f"#!/bin/sh\n{script}\n")
        (folder / name).chmod(0o755)

    for name in ("df", "systemctl", "journalctl", "docker", "podman", "free", "uptime", "ps"):
        stand_in(name, f'echo {name} "$@"')
    return stand_in


def actions(log, script='echo "$1" >> "$0"'):
    return f'[actions.restart]\ncommand = {json.dumps(["sh", "-c", script, str(log)])}\narguments = ["films"]\n'


def approve(box, run, **options):
    return box.client.wait(box.client.approve(run.id, **options).id)


def test_a_full_disk_is_named_with_the_folder_that_fills_it(box, stand_in, tmp_path):
    box.write({"media/old films/a.mkv": os.urandom(2_000_000), "notes/a.txt": "Hello"}, disk := tmp_path / "my disk")
    stand_in(
        "df", f"echo Filesystem 1024-blocks Used Available Capacity Mounted on; echo sdb 2100 2058 42 98% '{disk}'"
    )
    assert box.run(call("inspect_box", report="disk"), "Done.", mode="manual").status == "done"
    state, _, *folders = box.model.results()[0].splitlines()
    assert state.startswith(f"The disk at {disk} is 98% used")
    assert [line.partition(" in ")[2] for line in folders] == [f"{disk}/media/old films"]


def test_a_report_that_cannot_be_had_does_not_read_as_all_well(stand_in):
    stand_in("systemctl", '[ "$1" = --user ] || exit 0; echo "Failed to connect to bus" >&2; exit 1')
    assert asyncio.run(box_reports.units()).splitlines()[1::2] == [
        "(none)",
        "(This could not be read in full: Failed to connect to bus)",
    ]


def test_a_long_report_is_bounded(stand_in):
    stand_in("docker", "seq 1000")
    assert len(asyncio.run(box_reports.containers()).splitlines()) < 70


@pytest.mark.parametrize("unit", ["--vacuum-time=1s", "a; b", "*", "a b"])
def test_a_unit_is_one_plain_name(stand_in, unit):
    with pytest.raises(ToolError, match="name of one unit"):
        asyncio.run(box_reports.journal(unit))


def test_the_journal_asks_first_also_in_a_plan(box, stand_in):
    run = box.run(call("inspect_box", report="journal", unit="backup.service"), "Done.", mode="plan")
    assert run.question.grounds == ("inspect_box(journal)",)
    approve(box, run)
    assert "--unit=backup.service" in box.model.results()[0]


def test_a_rule_allows_one_input_and_no_other(box):
    inputs = '[tasks.inputs.ups]\ncommand = "echo charged"\n[tasks.inputs.mail]\ncommand = "echo private"\n'
    box.configure(inputs + '[permissions]\nallow = ["inspect_box(ups)"]')
    calls = [call("inspect_box", **given) for given in ({"report": "ups"}, {"report": "mail", "unit": "ups"})]
    run = box.run(*calls)
    assert box.model.results() == ["charged"]
    assert "echo private" in run.question.reason


def test_a_person_can_neither_see_the_box_nor_act_on_it(box, stand_in, tmp_path):
    box.configure(actions(tmp_path / "log") + "[people.guest]")
    run = box.run(call("inspect_box", report="units"), RESTART, "Done.", person="guest", workspace=None)
    assert [event.outcome for event in box.events(run, "tool_finished")] == ["invalid", "invalid"]


def test_an_action_asks_each_time_whatever_allows_it_and_shows_its_command(box, tmp_path):
    box.configure(actions(log := tmp_path / "log") + '[permissions]\nallow = ["run_action"]')
    run = box.run(RESTART, RESTART, "Done.")
    assert run.question.reason.endswith(f"""sh -c 'echo "$1" >> "$0"' {log} films""")
    assert not log.exists()
    assert approve(box, run, for_run=True).question is not None
    assert log.read_text() == "films\n"


@pytest.mark.parametrize(("script", "ending"), [("true", "films."), ("exit 3", "(failed with the exit code 3).")])
def test_the_account_tells_of_an_action(box, script, ending):
    box.configure(actions("log", script))
    account = approve(box, box.run(RESTART, "Done.")).account
    assert "Ran on the box: sh -c" in account and account.endswith(ending)


@pytest.mark.parametrize("options", [{"argument": "films; reboot"}, {}, {"mode": "plan", "argument": "films"}], ids=str)
def test_an_argument_that_is_not_listed_or_a_plan_runs_nothing(box, tmp_path, options):
    box.configure(actions(log := tmp_path / "log"))
    mode = options.pop("mode", "auto")
    assert box.run(call("run_action", name="restart", **options), "Done.", mode=mode).status == "done"
    assert not log.exists()


def test_an_action_is_not_repeated_after_a_restart(tmp_path):
    box = Box(tmp_path)
    box.configure(actions(log := tmp_path / "log", 'echo "$1" >> "$0"; sleep 60'))
    try:
        run = box.run(RESTART, "Done.")
        box.client.approve(run.id)
        until(lambda: log.exists() and log.read_text())
        box.stop()
        assert box.client.wait(run.id).status == "done"
        assert (log.read_text(), box.events(run, "tool_finished")[0].outcome) == ("films\n", "unknown")
    finally:
        box.stop()
        box.model.close()
