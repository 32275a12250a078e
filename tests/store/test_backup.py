import gzip
import json
import os
import shutil
import sqlite3
import stat
import subprocess
import tarfile
from contextlib import closing
from pathlib import Path

import pytest

from appliance.bundle import installer
from appliance.core.config.home import Home
from appliance.core.errors import ApplianceError, UsageError
from appliance.store.archive import add
from appliance.store.backup import back_up, restore
from appliance.store.database import open_database
from appliance.store.keys import Keys
from tests.box import tree
from tests.scripted import shell

FORMATS = Path(__file__).with_name("formats")


def test_a_backup_made_while_running_brings_everything_back(box, tmp_path):
    box.write(
        {"memory/bins.md": "Friday", "tasks/t.toml": 'prompt = "x"\non_calendar = "daily"', "models/big": ""},
        box.home.config,
    )
    box.write({"kept.md": "Mine."}, tmp_path / "dotfiles")
    (box.home.config / "agents").symlink_to(tmp_path / "dotfiles")
    key, applied, waiting = (
        box.key("run"),
        box.run(shell("echo 1 > a"), "One."),
        box.run(shell("echo 2 > b"), "Two.", mode="review"),
    )
    box.model.says(shell("sleep 60"), "Three.")
    running, file = box.client.start("Work.", workspace="files"), tmp_path / "b.tar.gz"
    assert box.cli("backup", file).returncode == 0 and stat.S_IMODE(file.stat().st_mode) == 0o600
    assert "already running" in box.cli("restore", file, "--force").stderr
    box.stop()
    shutil.rmtree(box.home.data)
    assert box.cli("restore", file).returncode == 0 and not box.home.models.exists()
    box.model.says("Three.")
    assert (
        box.http("GET", f"/v1/runs/{waiting.id}", box.owner_key).is_success
        and box.http("GET", "/v1/runs", key).is_success
    )
    box.client.cancel(running.id)
    box.client.apply(waiting.id)
    box.client.undo(applied.id)
    assert tree(box.workspace) == {"b": b"2\n"} and (box.home.agents / "kept.md").read_text() == "Mine."
    assert (box.client.facts().facts[0].text, box.client.tasks()[0].name) == ("Friday", "t")


def test_a_restored_chat_has_its_links_modes_and_dates_and_can_be_applied(box, tmp_path):
    script = (
        "echo 1 > a; chmod 444 a; mkdir -m 750 d; echo 2 > d/b; chmod 666 d/b; ln -s a link; echo 3 > /tmp/each.csv"
    )
    run = box.run(shell(script), "Saved.", workspace=None)
    box.run(shell("mv d/b c"), "Moved.", continues=run.id, mode="review")
    box.stop()

    def found():
        statuses = {path: path.lstat() for path in (box.home.scratch / run.id).rglob("*")}
        return {path.name: (status.st_mode, status.st_mtime_ns) for path, status in statuses.items()}

    before = found()
    back_up(box.home, tmp_path / "b.tar.gz")
    restore(box.home, tmp_path / "b.tar.gz", force=True)
    assert found() == before and before.keys() == {"a", "d", "b", "link"}
    assert (box.home.stages / run.id / "tmp/each.csv").read_text() == "3\n"
    box.client.apply(run.id)
    assert (box.home.scratch / run.id / "c").read_text() == "2\n"


def test_a_key_that_was_revoked_after_the_backup_stays_revoked(box, tmp_path):
    lost, kept = box.key("run"), box.key("chat")
    back_up(box.home, tmp_path / "b.tar.gz")
    with closing(open_database(box.home.database)) as db:
        Keys(db).revoke("run")
    restore(box.home, tmp_path / "b.tar.gz", force=True)
    assert [box.http("GET", "/v1/status", key).status_code for key in (lost, kept)] == [401, 200]


def test_nothing_is_restored_through_a_runs_link(tmp_path):
    (outside := tmp_path / "outside").mkdir()
    with tarfile.open(file := tmp_path / "b.tar.gz", "w:gz") as archive:
        link = tarfile.TarInfo("data/scratch/run/link")
        link.type, link.linkname = tarfile.SYMTYPE, str(outside)
        archive.addfile(link)
        archive.addfile(tarfile.TarInfo("data/scratch/run/link/out"))
    with pytest.raises(UsageError, match="damaged"):
        restore(Home(tmp_path, tmp_path), file, force=True)
    assert not list(outside.iterdir())


def test_a_damaged_backup_changes_nothing_and_a_forced_one_loses_nothing(tmp_path):
    home, file = Home(tmp_path / "config", tmp_path / "data"), tmp_path / "b.tar.gz"
    home.config.mkdir()
    home.config_file.write_text("# old")
    back_up(home, file)
    home.config_file.write_text("# new")
    whole, before = file.read_bytes(), (tree(home.config), tree(home.data))
    for content in (whole[:-4], whole[:200] + bytes([whole[200] ^ 1]) + whole[201:], b"", gzip.compress(b"text")):
        (tmp_path / "bad").write_bytes(content)
        with pytest.raises(ApplianceError, match="nothing was changed"):
            restore(home, tmp_path / "bad", force=True)
    with pytest.raises(ApplianceError, match="--force"):
        restore(home, file, force=False)
    assert (tree(home.config), tree(home.data)) == before
    assert (
        restore(home, file, force=True) / "config.toml"
    ).read_text() == "# new" and home.config_file.read_text() == "# old"


@pytest.mark.parametrize(
    ("name", "kind"), [("../../out", tarfile.REGTYPE), ("{}/out", tarfile.REGTYPE), ("config/out", tarfile.SYMTYPE)]
)
def test_a_backup_with_a_link_or_a_path_that_leads_out_is_refused(tmp_path, name, kind):
    home, file = Home(tmp_path / "config", tmp_path / "data"), tmp_path / "b.tar.gz"
    home.config.mkdir()
    home.config_file.write_text("")
    back_up(home, file)
    (plain := tmp_path / "b.tar").write_bytes(gzip.decompress(file.read_bytes()))
    with tarfile.open(plain, "a") as archive:
        entry = tarfile.TarInfo(name.format(tmp_path))
        entry.type, entry.linkname = kind, "config.toml"
        archive.addfile(entry)
    file.write_bytes(gzip.compress(plain.read_bytes()))
    with pytest.raises(UsageError, match="damaged"):
        restore(home, file, force=True)
    assert not list(tmp_path.rglob("out"))


def test_the_owners_folders_are_kept_whatever_their_names(box, tmp_path):
    home, file = Home(tmp_path / "config", tmp_path / "data"), tmp_path / "b.tar.gz"
    box.write(own := {"config.toml": b"", "inputs/disks.sh": b"df", "daemon.sh": b"true"}, home.config)
    box.write({"inputs/run/a.txt": "a"}, home.data)
    back_up(home, file)
    assert tree(restore(home, file, force=True) / "inputs").keys() == {"disks.sh", "run/a.txt"}
    assert tree(home.config) == own
    restore(box.home, file, force=True)
    assert tree(box.home.inputs).keys() == {"disks.sh", "run/a.txt"}
    os.mkfifo(pipe := tmp_path / "pipe")
    with pytest.raises(ApplianceError, match="pipe"):
        back_up(home, pipe)


def test_a_bundle_replaces_neither_another_model_nor_another_environment(box, tmp_path):
    box.write({"new.gguf": "new", "models/main.gguf": "mine", "venv/pyvenv.cfg": ""})
    installer.put_model(box.workspace / "new.gguf", place := box.workspace / "models/main.gguf")
    assert place.read_text() == "new" and b"mine" in tree(place.parent).values()
    with pytest.raises(installer.RefusedError, match="something else"):
        installer.install(tmp_path / "box.tar", box.workspace / "venv")


def test_a_bundle_whose_environment_fails_puts_the_program_back_too(box, monkeypatch):
    def run(command, **_):
        return subprocess.CompletedProcess(command, int("env.whl" in str(command)), "", "")

    monkeypatch.setattr(subprocess, "run", run)
    box.write({"new/wheels/pip-1.whl": "", "new/envs/e/env.whl": "", "program/old": "old"})
    with pytest.raises(installer.RefusedError):
        installer._put_in_place(box.workspace / "new", box.workspace / "program", box.home.config, box.home.data)
    assert tree(box.workspace / "program") == {"old": b"old"}


def unpack(version, box, folder):
    """A fixture is a backup's contents as text, with @FILES@ for its workspace."""
    for name, content in tree(FORMATS / version).items():
        box.write({name: content.replace(b"@FILES@", bytes(box.workspace))}, folder)
    with closing(sqlite3.connect(folder / "data/appliance.db")) as db:
        db.executescript((folder / "appliance.sql").read_text())
    return folder


def packed(folder):
    with tarfile.open(folder.with_suffix(".tar.gz"), "w:gz") as archive:
        archive.add(folder, ".")
    return folder.with_suffix(".tar.gz")


@pytest.mark.parametrize("version", sorted(folder.name for folder in FORMATS.iterdir() if folder.is_dir()))
def test_the_data_of_every_release_opens_whole(box, tmp_path, version):
    """Never change a fixture. When a format changes, add one with scripts/format_fixture.py."""
    folder = unpack(version, box, tmp_path / "old")
    expected = json.loads((folder / "expected.json").read_text())
    shutil.copytree(folder / "files", box.workspace, dirs_exist_ok=True)
    restore(box.home, packed(folder), force=True)
    assert box.http("GET", "/v1/status", expected["key"]).json()["key"]["name"] == "run"
    for run_id, then in expected["runs"].items():
        run = box.client.get(run_id)
        assert [run.status, run.answer, [event.type for event in box.events(run)]] == then
    box.client.apply(expected["waiting"])
    box.client.undo(expected["applied"])
    assert tree(box.workspace) == {"list.txt": b"eggs\n", "later.txt": b"later\n"}
    (fact,), (task,) = [each for each in box.client.facts().facts if each.name == "bins"], box.client.tasks()
    assert (fact.text, "Thursday" in fact.history, task.failures, task.problem) == ("Friday", True, 1, None)


@pytest.mark.parametrize("first", ["command", "daemon"])
def test_whatever_first_opens_an_earlier_versions_data_backs_it_up_once(box, tmp_path, first):
    shutil.copy(unpack("2", box, tmp_path / "old") / "data/appliance.db", box.home.database)
    before = dump(box.home.database)
    box.cli("keys", "list") if first == "command" else box.start()
    (saved,) = box.home.data.glob("before-upgrade-*")
    with tarfile.open(saved) as archive:
        (tmp_path / "saved.db").write_bytes(archive.extractfile("data/appliance.db").read())
    assert dump(tmp_path / "saved.db") == before != dump(box.home.database)


def dump(database):
    with closing(sqlite3.connect(database)) as db:
        return list(db.iterdump())


def test_data_from_a_newer_version_is_refused_untouched(box, tmp_path):
    folder = unpack("1", box, tmp_path / "new")
    with closing(sqlite3.connect(database := folder / "data/appliance.db")) as db, db:
        db.execute("INSERT INTO _sqlite_migrations (migration_set, name) VALUES ('appliance', 'from_the_future')")
    before = tree(folder)
    for attempt in (lambda: open_database(database), lambda: restore(box.home, packed(folder), force=True)):
        with pytest.raises(ApplianceError, match="newer version"):
            attempt()
    assert tree(folder) == before and tree(box.home.data).keys() == {"config.toml"}
    (folder / "backup.json").write_text('{"format": 99}')
    with pytest.raises(ApplianceError, match="upgrade to restore"):
        restore(box.home, packed(folder), force=True)


def test_a_file_that_shrinks_during_the_backup_is_kept_as_it_was_read(tmp_path):
    (note := tmp_path / "note.md").write_text("A long note.")

    class Overtaken(tarfile.TarFile):
        def addfile(self, *arguments):
            note.write_text("")
            super().addfile(*arguments)

    with Overtaken(tmp_path / "backup.tar", "w") as archive:
        add(archive, "config/note.md", note, set(), [])
    with tarfile.open(tmp_path / "backup.tar") as archive:
        assert archive.extractfile("config/note.md").read() == b"A long note."
