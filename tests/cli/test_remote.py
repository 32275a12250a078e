"""A laptop: no config, no daemon of its own, and none of the box's packages."""

import json
import stat
import subprocess
import sys

import httpx2
import pytest

from appliance.cli import login, run_files
from appliance.client import ApplianceError
from appliance.client.link import Link
from tests.box import tree
from tests.scripted import shell

BOX_ONLY = "fcntl pwd grp resource termios numpy psutil fastapi sqlite_utils jsonschema yaml tomlkit torch llama_cpp"
# The standard library copes with a missing fcntl by itself, so only our own imports are refused.
LIGHT = f"""
import builtins
real = builtins.__import__
def guarded(name, globals=None, *rest, **more):
    if name.partition(".")[0] in {BOX_ONLY.split()} and (globals or {{}}).get("__name__", "").startswith("appliance"):
        raise ModuleNotFoundError(name=name)
    return real(name, globals, *rest, **more)
builtins.__import__ = guarded
from appliance.cli.main import main
main()
"""


@pytest.fixture
def laptop(box, tmp_path):
    (folder := tmp_path / "laptop").mkdir()

    def command(*arguments, given="", code=0):
        environment = box.environment | {"APPLIANCE_HOME": str(folder / "home")}
        line = [sys.executable, "-c", LIGHT, *arguments]
        done = subprocess.run(line, input=given, cwd=folder, env=environment, capture_output=True, text=True)
        assert done.returncode == code, done.stderr
        return done.stdout + done.stderr * (code == 2)

    command.folder = folder
    return command


def test_after_login_the_same_commands_work_from_afar(box, laptop):
    assert "appliance login" in laptop("run", "Work.", code=2) and "[box]" in laptop("serve", code=2)
    assert "wrong" in laptop("login", box.client.url, given="ak_no\n", code=2)
    laptop("login", box.client.url, given=box.key("run", "approve") + "\n")
    assert stat.S_IMODE((laptop.folder / "home/login.json").stat().st_mode) == 0o600
    box.write({"trip/day 1/a.txt": "one\n", "trip/.git/x": "", "b.txt": "two\n"}, laptop.folder)
    box.model.says(shell("mkdir out; cat trip/*/* b.txt > out/all.txt; ls -A trip"), "Joined.")
    run = json.loads(laptop("run", "Join them.", "--file", "trip", "--file", "b.txt", "--json", code=3))
    assert box.model.results() == ["day 1"] and "+two" in laptop("runs", "diff", run["id"])
    laptop("runs", "get", run["id"], "-o", "got")
    assert tree(laptop.folder / "got") == {"out/all.txt": b"one\ntwo\n"}
    laptop("memory", "add", "bins", "Friday")
    assert (box.home.memory / "bins.md").exists()
    assert laptop("chat", "--workspace", "files", given="Hello.\n") == "Done.\n"


def test_files_sent_to_a_real_workspace_stay_beside_it_and_read_only(box, tmp_path):
    box.write({"note.txt": "hello"}, tmp_path)
    run = box.run(shell("cat /run/inputs/note.txt; rm /run/inputs/note.txt"), "Done.", files=[tmp_path / "note.txt"])
    assert box.model.results()[0].startswith("hello") and "Read-only" in box.model.results()[0]
    assert "/run/inputs/note.txt" in box.events(run, "briefed")[0].opening and tree(box.workspace) == {}


def test_an_upload_is_bounded_stays_in_its_folder_and_belongs_to_its_key(box, tmp_path):
    box.configure(server='listen = ["127.0.0.1:0"]\nupload_mb = 1')

    def put(path, content=b"x", key=None):
        return box.http("PUT", "/v1/uploads/abcdefgh", key, params={"path": path}, content=content).status_code

    assert [put(path) for path in ("../x", "/x", "a/../../x", "", "a\0", "x" * 300)] == [400] * 6
    assert [put("a", b"x" * 700_000), put("a/b"), put("b", b"x" * 700_000), put("c", key=box.key("chat"))] == [
        200,
        400,
        413,
        403,
    ]
    assert box.http("POST", "/v1/runs", box.key("run"), json={"task": "Go.", "upload": "abcdefgh"}).status_code == 404

    box.write({"out/x": "sent"}, tmp_path)
    (tmp_path / "elsewhere").mkdir()
    run = box.run(shell(f"ln -s {tmp_path}/elsewhere out"), "Done.", workspace=None)
    if run.changes:
        with pytest.raises(ApplianceError, match="link"):
            box.client.start("More.", [tmp_path / "out"], continues=run.id)
    assert tree(tmp_path / "elsewhere") == {}


def test_an_empty_folder_or_a_link_does_not_stop_a_download(box, tmp_path, monkeypatch):
    run = box.run(shell("mkdir a; ln -s z b; echo 1 > z"), "Done.", workspace=None)
    monkeypatch.setenv("APPLIANCE_HOME", str(box.home.data))
    run_files.get(run.id, output=tmp_path / "got")
    assert tree(tmp_path / "got")["z"] == b"1\n"


def test_logging_in_to_some_other_web_server_says_so(tmp_path, monkeypatch):
    monkeypatch.setenv("APPLIANCE_HOME", str(tmp_path))
    monkeypatch.setattr(Link, "call", lambda *_: httpx2.Response(200, text="<html>"))
    with pytest.raises(ApplianceError, match="not an appliance"):
        login.login("127.0.0.1:1", key="ak_x")


def test_here_needs_none_of_the_boxs_packages_and_a_run_without_it_gives_a_hint(box, laptop):
    laptop("login", box.client.url, given=box.key("run", "approve") + "\n")
    box.write({".gitignore": "*.log\n", "one.log": "1\n"}, laptop.folder)
    box.model.says(shell("cat one.log > a"), "Made.", shell("echo 2 >> a"), "Added.")
    laptop("chat", "--here", "--include", "one.log", "--mode", "auto", given="Make it.\nAdd to it.\n")
    assert (laptop.folder / "a").read_text() == "1\n2\n"
    environment = box.environment | {"APPLIANCE_HOME": str(laptop.folder / "home")}
    assert "--here" in box.cli("run", "Work.", env=environment).stderr


def test_secrets_are_left_out_of_what_is_sent_and_that_is_said(box, tmp_path, caplog):
    box.write({"trip/a": "", "trip/.env": "K=1", "trip/.aws/credentials": ""}, tmp_path)
    run = box.run("Done.", workspace=None, files=[tmp_path / "trip"])
    assert list(tree(box.home.scratch / run.id)) == ["trip/a"] and "trip/.env" in caplog.text


def test_a_file_sent_again_replaces_the_runs_version_and_the_model_is_told(box, tmp_path):
    box.write({"a.txt": "first\n"}, tmp_path)
    run = box.run(
        shell("echo edited | tee a.txt b.txt"), "Done.", workspace=None, mode="review", files=[tmp_path / "a.txt"]
    )
    box.write({"a.txt": "second\n"}, tmp_path)
    run = box.run(shell("cat a.txt"), "Done.", continues=run.id, files=[tmp_path / "a.txt"])
    assert box.model.results()[-1] == "second" and [change.path for change in run.staged] == ["b.txt"]
    assert "Sent again" in box.events(run, "briefed")[-1].opening
