"""Upgrading, uninstalling, the log, and taking things away."""

import json
import logging
import sys

import pytest
import typer.main

from appliance.cli import keeping, sections, workspaces
from appliance.cli.main import app
from appliance.client import ApplianceError
from appliance.core.config.home import Home
from appliance.keeping import daemon_log, programs, upgrade
from appliance.keeping.installed import Units
from appliance.store.config import load_config
from appliance.tasks import systemd, units
from tests.cli.in_process import command
from tests.isolated import in_namespaces
from tests.scripted import shell


@pytest.fixture
def user(box, tmp_path, monkeypatch):
    """An owner whose program is a stand-in, so that nothing real can be removed."""
    (prefix := tmp_path / "user/clone/.venv").mkdir(parents=True)
    box.write({"setup.json": "{}", "bin/appliance": ""}, prefix)
    monkeypatch.setattr(programs, "sys", type("sys", (), {"prefix": str(prefix)}))
    monkeypatch.setattr("appliance.keeping.uninstall.sys", programs.sys)
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    monkeypatch.setenv("APPLIANCE_HOME", str(box.home.data))
    for name in ("XDG_CONFIG_HOME", "XDG_CACHE_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(systemd, "SYSTEM_FOLDER", tmp_path / "system")
    return prefix


@pytest.mark.slow
def test_an_upgrade_keeps_everything_and_a_failed_one_goes_back(tmp_path):
    in_namespaces("tests.keeping.upgrade_scenario", tmp_path, seconds=500)


def test_an_upgrade_refuses_what_is_older_or_no_program_or_a_daemon_that_it_cannot_restart(box, user, tmp_path):
    box.write({"older/pyproject.toml": '[project]\nname = "agent-appliance"\nversion = "0.0.9"', "junk": "x"}, tmp_path)
    box.write({"pyproject.toml": '[project]\nname = "agent-appliance"\nversion = "99"'}, user.parent)
    box.start()
    for source, cause in ((tmp_path / "older", "is older"), (tmp_path / "junk", "neither"), (None, "not the service")):
        with pytest.raises(ApplianceError, match=cause):
            upgrade.upgrade(box.home, source, print)
    assert not list(box.home.data.glob("before-upgrade-*"))


def test_uninstall_asks_first_lists_what_it_keeps_and_deletes_data_only_when_told(box, user, capsys):
    box.write({"mine": "x"})
    with pytest.raises(ApplianceError, match="--yes"):
        keeping.uninstall()
    assert user.exists() and str(box.home.data) in capsys.readouterr().out.partition("This keeps:")[2]
    keeping.uninstall(yes=True)
    assert not user.exists() and user.parent.exists() and box.home.config_file.exists()
    keeping.uninstall(data=True, yes=True)
    assert not box.home.data.exists() and (box.workspace / "mine").exists()


def test_uninstall_spares_a_home_that_holds_a_workspace_and_another_homes_units(box, user, tmp_path):
    (inside := box.home.data / "notes").mkdir()
    workspaces.add_workspace("notes", inside)
    with pytest.raises(ApplianceError, match="notes, so it is not deleted"):
        keeping.uninstall(data=True, yes=True)
    other = Home(tmp_path / "other 100%", tmp_path / "other 100%")
    systemd.write_units(systemd.user_folder(), units.daemon_units(units.Target(other, sys.executable)))
    assert Units.of(other).has_daemon and not Units.of(box.home).files and user.exists()


def test_a_unit_that_the_owner_wrote_is_passed_over_whatever_it_holds(box, user):
    box.write({units.DAEMON: "[Service]\nEnvironment=\nEnvironment=NAME=o'clock\n"}, systemd.user_folder())
    assert not Units.of(box.home).files


def test_the_log_says_why_the_daemon_did_not_start(box):
    box.configure("misspelt = 1")
    assert box.cli("serve").stderr.count("misspelt") == 1
    assert "misspelt" in command(box, "logs").stdout


def test_the_log_is_bounded_and_is_read_across_its_files(box, monkeypatch):
    monkeypatch.setattr(daemon_log, "FILE_BYTES", 200)
    handler = daemon_log.handler(box.home)
    for number in range(100):
        handler.emit(logging.makeLogRecord({"msg": f"line {number}", "levelname": "INFO"}))
    handler.close()
    assert [line.split()[-1] for line in daemon_log.last_lines(box.home, 6)] == [*map(str, range(94, 100))]
    assert len(daemon_log.last_lines(box.home, 100)) <= 12


def test_a_deleted_run_leaves_nothing_but_what_it_applied(box):
    applied, waiting = box.run(shell("touch a"), "Done."), box.run(shell("touch b"), "Done.", mode="review")
    with pytest.raises(ApplianceError, match="--force"):
        box.client.delete(waiting.id)
    assert box.http("DELETE", f"/v1/runs/{applied.id}", box.key("run")).status_code == 403
    assert [box.client.delete(applied.id[:8]), box.client.delete(waiting.id, force=True)] == [applied.id, waiting.id]
    assert box.client.runs() == [] and not list(box.home.stages.iterdir()) and (box.workspace / "a").exists()


def test_whatever_can_be_added_can_be_removed(box, user):
    groups = {name: getattr(each, "commands", {}) for name, each in typer.main.get_command(app).commands.items()}
    assert [name for name, commands in groups.items() if "add" in commands and "remove" not in commands] == []
    box.configure('[people.guest]\nworkspaces = ["files"]')
    box.write({"own/appliance.json": json.dumps({"format": 1, "packages": []})}, box.home.envs)
    for remove, name in ((workspaces.remove_workspace, "files"), (workspaces.remove_env, "own")):
        remove(name)
        with pytest.raises(ApplianceError, match=f"no .* '{name}'"):
            remove(name)
    assert load_config(box.home).people["guest"].workspaces == () and box.workspace.exists()


def test_help_sorts_the_commands_and_the_shell_completes_a_runs_id(box):
    text = command(box, "--help").stdout
    assert (
        text.index("Get work done") < text.index("\n  run ") < text.index("Keep the box") < text.index("\n  upgrade ")
    )
    run = box.run("Done.")
    words = {"_APPLIANCE_COMPLETE": "complete_bash", "COMP_WORDS": "appliance runs show ", "COMP_CWORD": "3"}
    assert box.cli(env=box.environment | words).stdout.split() == [run.id]


def test_on_a_laptop_a_command_goes_to_the_box_or_says_to_type_it_there(box, tmp_path, monkeypatch):
    environment = {"APPLIANCE_HOME": str(tmp_path / "laptop"), "APPLIANCE_URL": box.client.url}
    listed = command(box, "models", "list", env=environment | {"APPLIANCE_KEY": box.key("run")})
    assert "main" in listed.stdout and "init" not in listed.stdout
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    for words in ("doctor", "keys add x", "models pull x", "tasks install"):
        with pytest.raises(ApplianceError, match="must be typed on the box"):
            sections.refuse_on_a_laptop(words.split())
    for words in ("doctor --help", "tasks run x", "runs list", ""):
        sections.refuse_on_a_laptop(words.split())
