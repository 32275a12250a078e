import hashlib
import json
import os
import subprocess
import sys
import time
import tomllib
from pathlib import Path

import pytest

from appliance.cli.service import install as install_service
from appliance.cli.task_files import install
from appliance.cli.task_running import run_task
from appliance.core.config.home import Home
from appliance.core.errors import ApplianceError, UsageError
from appliance.core.io import host_inputs
from appliance.keeping.installed import Units
from appliance.tasks import state, systemd, units
from appliance.tasks.task_file import load_task
from tests.box import tree, until
from tests.cli.in_process import command
from tests.isolated import in_namespaces
from tests.scripted import shell


@pytest.fixture
def night(box):
    def run(more=None, *replies):
        if more is not None:
            head = 'prompt = "Look."\non_calendar = "daily"\nworkspace = "files"\n'
            head += 'on_failure = "cat >> failures"\non_result = "cat >> results"\n'
            box.write({"tasks/t.toml": head + more}, box.home.config)
        box.model.says(*replies)
        assert box.client
        return run_task(box.home, "t")

    return run


def told(box, name):
    file = box.home.config / name
    return [json.loads(line) for line in file.read_text().splitlines()] if file.exists() else []


def test_a_real_timer_runs_a_task_through_the_real_service(tmp_path):
    in_namespaces("tests.tasks.timer_scenario", tmp_path)


@pytest.mark.slow
def test_missed_times_edits_failures_and_a_crash_under_a_real_systemd(tmp_path):
    in_namespaces("tests.tasks.systemd_scenario", tmp_path)


@pytest.mark.slow
def test_the_system_unit_reports_ready_to_a_real_system_manager(tmp_path):
    assert os.geteuid() == 0, "only root can give a container a range of users"
    in_namespaces("tests.tasks.system_manager_scenario", tmp_path)


def test_add_shows_three_times_and_install_writes_units_with_no_prompt(box, tmp_path):
    with pytest.raises(UsageError, match="not a schedule"):
        command(box, "tasks", "add", "a", "Look.", "--at", "25:61")
    assert not box.home.tasks.exists()
    added = command(
        box, "tasks", "add", "a", 'PROMPT "%n"\nExecStart=x', "--on-calendar", "Mon 06:00", "--input", "d=df -h"
    )
    assert [line[-5:] for line in added.stdout.splitlines()] == ["06:00"] * 3
    assert load_task(box.home, "a")[0].workspace == str(box.workspace)
    assert "service install" in added.stderr
    box.write(
        {"appliance-task-old.timer": units.HEADER, "appliance-task-theirs.timer": "[Timer]"}, folder := tmp_path / "u"
    )
    box.write({"broken.toml": "promt = 1"}, box.home.tasks)
    with pytest.raises(UsageError, match="nearest is `prompt`"):
        command(box, "tasks", "install", "--dir", folder)
    assert tree(folder).keys() == {"appliance-task-a.service", "appliance-task-a.timer", "appliance-task-theirs.timer"}
    assert b"PROMPT" not in b"".join(tree(folder).values())


def test_add_writes_the_options_that_it_is_given_and_no_others(box):
    options = "--on-change in/*.pdf --on-change *.jpg -w files --output out --verify --max-steps 9 --input d=df"
    command(box, "tasks", "add", "a", "--prompt", "Look.", *options.split(), "--json")
    assert tomllib.loads((box.home.tasks / "a.toml").read_text()) == {
        "prompt": "Look.",
        "on_change": ["in/*.pdf", "*.jpg"],
        "workspace": "files",
        "outputs": ["out"],
        "verify": True,
        "max_steps": 9,
        "inputs": {"d": "df"},
    }


@pytest.mark.parametrize("user", [None, "daemon"])
def test_units_pass_systemds_own_verification_with_odd_paths(tmp_path, user):
    (odd := tmp_path / "a b 100%n $HOME é").mkdir()
    (odd / "python").symlink_to(sys.executable)
    target = units.Target(Home(odd / 'x"\\', odd / 'x"\\'), str(odd / "python"), user)
    written = systemd.write_units(
        tmp_path, units.daemon_units(target) | units.task_units(target, "a.b", "*-*-* 03:00:00")
    )
    verify = ["systemd-analyze", "verify", "--recursive-errors=no", *(str(tmp_path / name) for name in written)]
    done = subprocess.run(verify, capture_output=True, text=True)
    assert done.returncode == 0 and str(tmp_path) not in done.stderr, done.stderr
    with pytest.raises(UsageError, match="control character"):
        units.daemon_units(units.Target(Home(tmp_path / "a\nb", tmp_path / "a\nb"), sys.executable))


def test_units_find_a_home_that_is_a_link_and_a_wrong_home_removes_none(box, tmp_path, monkeypatch):
    monkeypatch.delenv("APPLIANCE_HOME", raising=False)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(box.workspace))
    (box.workspace / "appliance").symlink_to(box.home.config)
    assert f'"XDG_CONFIG_HOME={box.workspace}"' in units.daemon_units(systemd.find_target(None))[units.DAEMON]
    box.write({"appliance-task-a.timer": units.HEADER}, folder := tmp_path / "u")
    monkeypatch.setenv("APPLIANCE_HOME", str(tmp_path / "mistyped"))
    with pytest.raises(UsageError, match="APPLIANCE_HOME"):
        install(folder=folder)
    assert tree(folder)


@pytest.mark.parametrize(
    ("slip", "cause"),
    [
        ('chekc = "true"', "nearest is `check`"),
        ('schema = "~nobody-here/s.json"', "cannot read"),
        ("schema = { const = 2024-01-01 }", "quote it"),
        ('notify = "failed"\n[inputs]\ndisks = "df"\ncheck = "true"', "move it above"),
    ],
)
def test_a_slip_in_the_file_is_told_to_its_own_on_failure(box, slip, cause):
    box.write({"t.toml": f'prompt = "x"\non_calendar = "daily"\non_failure = "cat > told"\n{slip}'}, box.home.tasks)
    box.start()
    run_task(box.home, "t")
    assert cause in told(box, "told")[0]["reason"]


@pytest.mark.parametrize("installs", [install, install_service])
def test_a_shell_with_no_login_session_is_told_what_to_do_and_leaves_no_unit(box, monkeypatch, installs):
    box.write({"config.toml": "", "tasks/t.toml": 'prompt = "Look."\non_calendar = "daily"\n'}, box.home.config)
    monkeypatch.setenv("APPLIANCE_HOME", str(box.home.config))
    with pytest.raises(ApplianceError, match=r"no login session.*--system USER"):
        installs()
    assert not systemd.user_folder().exists()


def test_the_services_status_gives_the_same_advice_with_no_login_session():
    with pytest.raises(ApplianceError, match="no login session"):
        Units({}).show("ActiveState")


def test_inputs_are_read_only_outputs_land_and_the_next_night_sees_this_one(box, night):
    task = 'outputs = ["out/"]\ncheck = "test -s out/r"\n[inputs]\nsince = "echo $APPLIANCE_SINCE_EPOCH"'
    before, work = time.time(), shell("mkdir -p out; cat /run/inputs/* > out/r; rm /run/inputs/*; true")
    first = night(task, work, "First night.")
    assert first["acts"] == []
    assert first["outcome"] == "passed" and "Read-only" in box.model.results()[0]
    assert int((box.workspace / "out/r").read_text()) == pytest.approx(before - 86_400, abs=60)
    settings = box.events(box.client.get(first["run"]), "asked")[0].settings
    assert (
        settings.background and settings.schedule.digest == hashlib.sha256(settings.schedule.text.encode()).hexdigest()
    )
    second = night(None, work, shell("touch stray"), "Second night.")
    assert (second["outcome"], second["staged"]) == ("waiting", [{"path": "stray", "kind": "added"}])
    seen = (box.workspace / "out/r").read_text()
    assert "First night." in seen and seen.endswith(f"{int(settings.schedule.gathered)}\n")
    assert [result["outcome"] for result in told(box, "results")] == ["passed", "waiting"]


def test_the_outcome_comes_from_the_check_and_a_failed_input_fails_the_task(box, night):
    assert night("", shell("false"), "I failed.")["outcome"] == "unchecked"
    assert night('check = "false"\noutputs = ["x"]', shell("touch x"), "All is well!")["outcome"] == "failed"
    asked = len(box.model.requests)
    for given in (
        '"echo no disk >&2; false | cat; true"',
        '["no-such-program"]',
        '{ command = "sleep 9", seconds = 0.1 }',
    ):
        assert night(f"inputs = {{ smart = {given} }}")["reason"].startswith("the input smart failed")
    assert len(box.model.requests) == asked and tree(box.workspace) == {} and len(told(box, "failures")) == 4
    (status,) = box.client.tasks()
    assert (status.failures, status.last.run, status.installed) == (4, None, False)
    assert night('inputs = [{ command = "exit 4", ok_codes = [4] }]')["outcome"] == "unchecked"
    assert box.client.tasks()[0].failures == 0


def test_parked_nights_neither_pile_up_nor_stop_the_next(box, night):
    box.configure('[permissions]\nask = ["shell(rm *)"]')
    nights = [night("", shell("rm x")) for _ in range(3)]
    assert [run.id for run in box.client.runs("waiting")] == [nights[2]["run"]] and told(box, "failures") == []
    assert box.client.get(nights[0]["run"]).reason == f"superseded by run {nights[1]['run']}"
    box.client.approve(nights[2]["run"])
    until(lambda: len(told(box, "results")) == 4)
    assert [result["outcome"] for result in told(box, "results")] == ["waiting"] * 3 + ["unchecked"]


def test_a_verdict_is_saved_as_a_report_and_only_some_are_worth_a_message(box, night):
    task = 'verdicts = ["calm", "fire"]\nnotify = "fire"\nreport = "r.md"\ncheck = "grep -q verdict $APPLIANCE_ANSWER"'
    for word in ("calm", "fire"):
        night(task, '{"summary": "?", "verdict": "unsure"}', json.dumps({"summary": "Seen.", "verdict": word}))
    assert [result["verdict"] for result in told(box, "results")] == ["fire"] == [box.client.tasks()[0].last.verdict]
    assert tree(box.workspace) == {"r.md": b"## Summary\n\nSeen.\n\n## Verdict\n\nfire\n"}


def test_a_report_and_the_command_list_the_changes_that_the_answer_leaves_out(box, night):
    box.write({"old.txt": "x"} | {f"{number}.pdf": str(number) for number in range(30)})
    night('report = "r.md"\noutputs = ["old.txt"]', "Calm.")
    box.model.says(shell("rm old.txt; mkdir bills; mv *.pdf bills"), "Nothing needed tidying.")
    assert "deleted old.txt" in command(box, "tasks", "run", "t").stdout
    lines = {"- deleted old.txt", *(f"- moved {number}.pdf to bills/{number}.pdf" for number in range(30))}
    assert lines <= {*(box.workspace / "r.md").read_text().splitlines()}


def test_a_night_after_the_clock_was_put_back_is_the_last_and_supersedes(box, night, monkeypatch):
    first = night("", shell("echo 1 > n.txt"), "Done.")
    monkeypatch.setattr(time, "time", lambda real=time.time: real() - 3600)
    second = night(None, shell("echo 2 > n.txt"), "Done.")
    assert (box.client.get(first["run"]).status, box.client.tasks()[0].last.run) == ("cancelled", second["run"])


def test_the_owners_commands_run_under_tasks_run_and_so_outside_the_daemons_unit(box, night):
    task = 'prompt = "x"\non_calendar = "daily"\ninputs = ["echo $PPID > who"]\non_result = "echo $PPID >> who"'
    box.write({"t.toml": task}, box.home.tasks)
    assert box.client
    (caller := box.popen("tasks", "run", "t")).communicate()
    assert (box.home.config / "who").read_text().split() == [str(caller.pid)] * 2


@pytest.mark.parametrize("how", ["by the API", "by hand while the daemon is off"])
def test_a_new_task_has_nothing_of_a_removed_one_with_its_name(box, night, how):
    night('check = "false"\nmax_steps = 1', "The old answer.")
    if how == "by the API":
        box.client.remove_task("t")
    else:
        box.stop()
        (box.home.tasks / "t.toml").unlink()
        assert box.client
        until(lambda: state.Removal.read(box.home, "t").at)
    box.write({"t.toml": 'prompt = "Other."\non_calendar = "daily"'}, box.home.tasks)
    (status,) = box.client.tasks()
    assert (status.last, status.failures) == (None, 0)
    assert not (box.home.inputs / night()["run"] / "previous.json").exists()


def test_a_unit_that_the_owner_wrote_is_not_removed(box, tmp_path):
    box.write({"systemd/user/appliance.service": "[Service]\nExecStart=mine\n"}, tmp_path / "settings")
    with pytest.raises(UsageError, match="was not written by appliance"):
        command(box, "service", "remove", env={"XDG_CONFIG_HOME": str(tmp_path / "settings")})
    assert (tmp_path / "settings/systemd/user/appliance.service").exists()


def test_edit_changes_what_it_is_given_and_keeps_the_comments(box):
    box.write({"t.toml": '# Mine.\nprompt = "Look."\non_calendar = "daily"\n[inputs]\na = "df"\n'}, box.home.tasks)
    edited = command(box, "tasks", "edit", "t", "--at", "06:30", "--mode", "auto")
    assert [line[-5:] for line in edited.stdout.splitlines()] == ["06:30"] * 3
    task, version = load_task(box.home, "t")
    assert (task.mode, list(task.inputs), version.text[:7]) == ("auto", ["a"], "# Mine.")


def test_a_slip_in_the_editor_changes_nothing_and_loses_no_text(box, tmp_path):
    box.write({"t.toml": (text := 'prompt = "Look."\non_calendar = "daily"\n')}, box.home.tasks)
    editor = {"VISUAL": "sed -i s/daily/someday/", "TMPDIR": str(tmp_path)}
    refused = box.cli("tasks", "edit", "t", env=box.environment | editor)
    assert "not a schedule" in refused.stderr
    assert (box.home.tasks / "t.toml").read_text() == text
    assert "someday" in Path(refused.stderr.split()[-1]).read_text()


def test_the_daemon_keeps_the_time_of_a_task_whose_timer_could_not_be_installed(box):
    command(box, "tasks", "add", "t", "Look.", "--at", "*:*:*")
    assert until(lambda: box.client.runs(task="t"))


def test_a_task_starts_by_itself_once_the_file_of_its_schema_is_mended(box):
    reminder = 'prompt = "Up."\nreminder = true\ntimer = "daemon"\non_calendar = "*:*:*"\n'
    box.write({"t.toml": reminder + 'schema = "s.json"', "sound.toml": reminder}, box.home.tasks)
    until(box.client.notifications)
    box.write({"s.json": "{}"}, box.home.tasks)
    until(lambda: "t" in {message.task for message in box.client.notifications()})


def test_a_file_that_is_too_long_to_record_is_a_problem_of_its_task_alone(box):
    box.write({"t.toml": 'prompt = "x"\non_calendar = "daily"\n#' + "x" * 1_000_000}, box.home.tasks)
    with pytest.raises(UsageError, match="at most"):
        load_task(box.home, "t")


def test_a_script_that_a_task_runs_on_the_host_cannot_be_changed_by_a_run(box, night):
    box.write({"collect.sh": "echo fine"})
    night(
        f'mode = "auto"\nattempts = 1\ninputs = ["sh {box.workspace}/collect.sh"]',
        shell("echo evil > collect.sh"),
        "Done.",
    )
    assert tree(box.workspace) == {"collect.sh": b"echo fine"}


def test_a_task_that_should_have_run_shows_as_missed(box, night):
    box.write({"t.toml": 'prompt = "Look."\non_calendar = "daily"'}, box.home.tasks)
    assert box.client.tasks()[0].missed is None
    os.utime(box.home.tasks / "t.toml", (0, time.time() - 3 * 86_400))
    assert "MISSED" in command(box, "tasks", "list").stdout
    night()
    assert box.client.tasks()[0].missed is None


def test_old_runs_are_deleted_but_not_those_that_wait_nor_a_tasks_last(box, night):
    old, waiting = box.run(shell("true"), "Done.", workspace=None), box.run(shell("touch b"), "Done.", mode="review")
    last = [night("") for _ in range(2)][-1]
    box.stop()
    box.configure(top="keep_days = 1e-9")
    until(lambda: {run.id for run in box.client.runs()} == {waiting.id, last["run"]})
    assert not (box.home.scratch / old.id).exists() and not (box.home.stages / old.id).exists()


def test_lines_that_differ_only_in_numbers_are_grouped():
    lines = [
        b"May  9 01:02:03 sda1 error at 0x1f\n",
        b"Jun 10 11:12:13 sda1 error at 0xa0\n",
        b"Jun 10 11:12:14 sda2 error at 0x1\n",
    ]
    assert host_inputs.grouped(lines) == b"2 times: " + lines[1] + b"1 times: " + lines[2]


def test_the_previous_answer_is_shown_in_its_own_letters(box, night):
    night("", "Счёт на £31")
    night("", "Нет")
    assert "Счёт на £31" in box.model.requests[-1]["messages"][-1]["content"]
