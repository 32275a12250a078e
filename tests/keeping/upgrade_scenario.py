"""From this version to a made-up later one, which migrates the database, under a real `systemd --user`.

There is no network here, so each checkout borrows the tests' own packages, and its set-up finds nothing to install.
"""

import json
import os
import shutil
import sqlite3
import subprocess
import tomllib
import venv
from contextlib import closing
from pathlib import Path

import typer

from appliance.client.discovery import local_url
from scripts.setup.environment import Environment
from tests.box import Box
from tests.isolated import ROOT, run_scenario, sh
from tests.sandbox.box import git
from tests.scripted import shell
from tests.tasks.systemd_scenario import shown, start_manager

VERSION = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
MIGRATION = '\n\n@migrations()\ndef later(db):\n    db.table("later").create({"id": int})\n'
BREAKS_AFTER_MIGRATING = "        await runs.resume_interrupted()\n"


def give_environment(checkout, version):
    venv.create(folder := checkout / ".venv", symlinks=True)
    (site,) = folder.glob("lib/*/site-packages")
    (site / "own.pth").write_text(f"{checkout}\n{Path(typer.__file__).parents[1]}\n")
    (info := site / f"agent_appliance-{version}.dist-info").mkdir()
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: agent-appliance\nVersion: {version}\n")
    (folder / "bin/appliance").write_text(f'#!/bin/sh\nexec {folder}/bin/python -P -m appliance "$@"\n')
    (folder / "bin/appliance").chmod(0o755)
    Environment(checkout).record("venv", "borrowed")
    Environment(checkout).record("commit", head_of(checkout))


def head_of(checkout):
    return git(checkout, "rev-parse", "HEAD").decode().strip()


def commit_this_version(checkout, later=True, broken=False):
    """On top of what is there, as `git pull` would."""
    git(checkout, "rm", "-rq", "--ignore-unmatch", ".")
    for name in ("appliance", "models", "sandbox", "scripts", "systemd"):
        ignored = shutil.ignore_patterns("__pycache__")
        shutil.copytree(ROOT / name, checkout / name, symlinks=True, dirs_exist_ok=True, ignore=ignored)
    for name in ("pyproject.toml", "constraints.txt", ".gitignore"):
        shutil.copy(ROOT / name, checkout)
    (checkout / "scripts/setup/run").write_text('touch "$(dirname "$0")/../../.venv/newer-package"\n')
    if later:
        with (checkout / "appliance/store/database.py").open("a") as source:
            source.write(MIGRATION)
    if broken:
        source = (app := checkout / "appliance/app.py").read_text()
        assert BREAKS_AFTER_MIGRATING in source
        failure = '        from appliance.core.errors import UsageError\n        raise UsageError("broken")\n'
        app.write_text(source.replace(BREAKS_AFTER_MIGRATING, failure))
    git(checkout, "add", ".")
    git(checkout, "commit", "-qm", "Newer")


def main(folder):
    units = start_manager(folder)
    (old := folder / "old").mkdir()
    git(old, "init", "-q")
    commit_this_version(old, later=False)
    earlier = head_of(old)
    give_environment(old, "0.0.1")
    (link := folder / ".local/bin/appliance").parent.mkdir(parents=True)
    link.symlink_to(old / ".venv/bin/appliance")
    box = Box(folder)
    box.configure('[embedding]\nmodel = "absent"\n[permissions]\nask = ["shell(rm *)"]')
    box.write({"water.md": "The stopcock is under the stairs.\n", "a": "0\n", "gone": "x"})

    def cli(*arguments, code=0, program=link):
        done = subprocess.run(
            [program, *arguments], env=box.environment, cwd=box.workspace, capture_output=True, text=True
        )
        assert done.returncode == code, done.stdout + done.stderr
        return json.loads(done.stdout) if "--json" in arguments else done.stdout + done.stderr

    def run(script, *options, code):
        box.model.says(shell(script), "Done.")
        return cli("run", "Work.", "--json", *options, code=code)["id"]

    def state():
        with closing(sqlite3.connect(box.home.database)) as db:
            return list(db.iterdump()), {file.name: file.read_text() for file in units.glob("appliance*")}

    cli("service", "install")
    # Units may name the GPU, and an upgrade from another shell must not lose that.
    sh(f"sed -i '/^Type=/a Environment=CUDA_VISIBLE_DEVICES=1' {units}/appliance.service")
    sh("systemctl --user daemon-reload")
    applied, staged = run("echo 1 > a", "--mode", "auto", code=0), run("echo 1 > b", code=3)
    asking = run("rm gone", code=3)
    cli("tasks", "add", "long", "Look.", "--on-calendar", "yearly")
    cli("tasks", "install")
    cli("index", "add", "papers", ".")
    cli("index", "sync")
    before = state()

    def is_as_before():
        assert state() == before and "0.0.1" in cli("status") and link.resolve() == old / ".venv/bin/appliance"
        assert shown("appliance-task-long.timer", "ActiveState") == "active"
        assert "+1" in cli("runs", "diff", staged)

    # A broken version, first pulled into the checkout that is in use, then in a checkout of its own.
    commit_this_version(old, broken=True)
    sh(f"git clone -q {old} {(new := folder / 'new')}")
    assert "the upgrade failed" in cli("upgrade", code=1)
    assert head_of(old) == earlier and not (old / ".venv/newer-package").exists()
    is_as_before()
    give_environment(new, VERSION)
    assert "the upgrade failed" in cli(program=new / "scripts/upgrade", code=1)
    is_as_before()

    commit_this_version(new)
    assert f"Upgraded to {VERSION}" in cli(program=new / "scripts/upgrade")
    unit = (units / "appliance.service").read_text()
    assert f"{new}/.venv" in unit and "CUDA_VISIBLE_DEVICES=1" in unit and link.resolve() == new / ".venv/bin/appliance"
    assert f"{new}/.venv" in (units / "appliance-task-long.service").read_text() and state()[0] != before[0]
    assert shown("appliance-task-long.timer", "ActiveState") == "active"
    box.model.says("Done.")
    cli("runs", "undo", applied)
    cli("runs", "apply", staged)
    cli("runs", "approve", asking, code=3)
    cli("runs", "apply", asking)
    assert {file.name: file.read_text()[:1] for file in box.workspace.iterdir()} == {
        "a": "0",
        "b": "1",
        "water.md": "T",
    }
    cli("index", "sync")
    assert "water.md" in cli("search", "stopcock") and cli("tasks", "list", "--json")[0]["installed"]

    daemon = shown("appliance", "MainPID")
    cli("service", "restart")
    assert shown("appliance", "MainPID") != daemon and cli("service", "status", "--json")["state"] == "active"
    assert f"version {VERSION} has started" in cli("logs")
    assert str(box.home.data) in cli("uninstall", "--yes").partition("This keeps:")[2]
    assert not (list(units.rglob("appliance*")) or local_url(box.home) or os.path.lexists(link))
    assert not (new / ".venv").exists() and Path(new, "pyproject.toml").exists() and box.home.database.exists()


if __name__ == "__main__":
    run_scenario(main)
