import json
import threading
from contextlib import closing

import pytest
from typer.testing import CliRunner

from appliance.cli.main import app
from appliance.client import Client
from appliance.core.errors import AuthError, NotFoundError, UsageError
from appliance.store.database import open_database
from appliance.store.keys import Keys
from tests.box import tree, until
from tests.scripted import shell


@pytest.fixture
def command(box, monkeypatch):
    monkeypatch.setenv("APPLIANCE_HOME", str(box.home.data))
    return lambda line, answer="": CliRunner().invoke(app, line, input=answer, catch_exceptions=False)


def test_what_is_given_and_withdrawn_holds_at_once_and_the_config_keeps_its_comments(box, command):
    box.configure("# Mine.")
    box.start()
    command("people add Zoë")
    key = command("keys add tablet --scope run --person Zoë").stdout.strip()
    assert box.http("GET", "/v1/status", key).json()["workspaces"] == []
    command("people give Zoë --workspace files")
    assert box.http("GET", "/v1/status", key).json()["workspaces"] == ["files"]
    assert command("people list").stdout == "Zoë\n  workspaces: files\n  keys: tablet\n"
    command("people withdraw Zoë --workspace files")
    assert box.http("GET", "/v1/status", key).json()["workspaces"] == []
    assert "# Mine." in box.home.config_file.read_text()


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("people add ../x", "cannot name a person"),
        ("people add Owner", "a key with no person"),
        ("people add GUEST", "already a person named guest"),
        ("people add new --workspace file", "choose from files"),
        ("people give guest", "name what is meant"),
        ("people withdraw guest --workspace files", "not among guest's workspaces"),
        ("people remove nobody", "no person"),
        ("keys add k --person nobody", "no person"),
        ("keys add k --person guest --scope admin", "only the owner's keys"),
        ("pair --person nobody --url http://box", "no person"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(box, command, line, cause):
    box.configure("[people.guest]")
    before = box.home.config_file.read_text()
    with pytest.raises(UsageError, match=cause):
        command(line)
    assert box.home.config_file.read_text() == before and command("keys list --json").stdout == "[]\n"


def test_pair_says_what_the_device_will_see(box, command):
    box.configure('[people.guest]\nworkspaces = ["files"]')
    box.start()
    assert "all of the owner's memory" in command("pair").stdout
    assert "It can use these workspaces: files." in command("pair --person guest").stdout
    code = json.loads(command("pair --person guest --json").stdout)["code"]
    paired = box.http("POST", "/v1/pair", code).json()
    assert (paired["name"], paired["person"]) == ("guest-phone", "guest")


def test_removing_a_person_ends_their_keys_and_work_and_asks_about_their_data(box, command):
    box.configure('[people.guest]\nworkspaces = ["files"]')
    box.write({"a.txt": "A wombat."})
    box.write({"feed.toml": 'prompt = "The wombat."\nperson = "guest"\non_calendar = "daily"'}, box.home.tasks)
    owners, held = box.run("Done."), threading.Event()
    code = json.loads(command("pair --person guest --json").stdout)["code"]
    with Client(box.client.url, box.key("run", "approve", person="guest")) as guest:
        guest.remember("gift", "A wombat.")
        box.http(
            "POST", f"/v1/mirrors/{'0' * 32}", guest.login.key, json={"folder": "wombat", "rows": {}, "removed": []}
        )
        guest.upload([box.workspace / "a.txt"])
        box.model.says(shell("echo wombat > b"), "Done.", lambda _: held.wait(60) and "Late.")
        waiting = guest.wait(guest.start("Write wombat.", workspace="files").id)
        working = guest.start("Think.")
        until(lambda: len(box.model.requests) == 4)
        assert "delete guest's memory" in command("people remove guest").stderr
        with pytest.raises(AuthError):
            guest.runs()
    assert box.client.get(working.id).status == "cancelled" and b"wombat" in box.client.diff(waiting.id)
    held.set()
    assert [task.paused for task in box.client.tasks()] == [True] and tree(box.home.mirrors)
    assert box.http("POST", "/v1/pair", code).status_code == 401 and box.home.folder_of("guest").exists()

    command("people remove guest", "y\n")
    assert [run.id for run in box.client.runs()] == [owners.id]
    folders = (box.home.people, box.home.uploads, box.home.stages, box.home.scratch, box.home.tasks, box.home.mirrors)
    assert not any(b"wombat" in content for folder in folders for content in tree(folder).values())


def test_a_person_who_is_struck_from_the_config_by_hand_is_locked_out(box):
    box.configure("[people.guest]")
    key = box.key("chat", person="guest")
    assert box.http("GET", "/v1/models", key).status_code == 200
    assert box.http("DELETE", "/v1/people/guest/data").status_code == 409
    box.configure()
    assert box.http("GET", "/v1/models", key).status_code == 401


def test_a_key_does_not_inherit_the_uploads_of_anothers_key_of_the_same_name(box):
    box.configure("[people.guest]")
    box.write({"a.txt": "Mine."})
    with closing(open_database(box.home.database)) as db:
        with Client(box.client.url, Keys(db).add("phone", ["run"])) as owners:
            upload = owners.upload([box.workspace / "a.txt"])
        Keys(db).revoke("phone")
        with Client(box.client.url, Keys(db).add("phone", ["run"], "guest")) as guest, pytest.raises(NotFoundError):
            guest.start("Read it.", upload=upload)
