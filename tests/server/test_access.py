import stat
from contextlib import closing

import httpx2
import pytest

from appliance.server import guard
from appliance.store.database import open_database
from appliance.store.keys import Keys
from tests.scripted import shell

CHAT = {"messages": [{"role": "user", "content": "hi"}]}


@pytest.fixture
def keys(box):
    with closing(open_database(box.home.database)) as db:
        yield Keys(db)


def test_every_route_but_health_needs_a_key(box, monkeypatch):
    monkeypatch.setattr(guard, "LONGEST_WAIT", 0)
    routes = box.http("GET", "/openapi.json").json()["paths"]
    assert len(routes) > 15
    with httpx2.Client(base_url=box.client.url, trust_env=False) as http:
        for path, methods in [*routes.items(), ("/openapi.json", ["get"]), ("/nowhere", ["get"])]:
            for method in methods:
                for headers in ({}, {"Authorization": "Bearer wrong"}, {"x-api-key": ""}):
                    assert http.request(method, path, headers=headers).status_code == (
                        200 if path == "/healthz" else 401
                    )


def test_a_key_is_stored_hashed_in_a_private_file_and_revoked_at_once(box, keys):
    key = keys.add("laptop", ["chat"])
    assert box.http("GET", "/v1/models", headers={"x-api-key": key}).json()["data"][0]["id"] == "main"
    for file in [*box.home.data.glob("appliance.db*"), box.home.owner_key]:
        assert key.encode() not in file.read_bytes() and stat.S_IMODE(file.stat().st_mode) == 0o600
    keys.revoke("laptop")
    assert box.http("GET", "/v1/models", key).status_code == 401


def test_scopes_limit_what_a_key_may_start(box, keys):
    box.write({"agents/bold.md": "---\nmode: auto\n---\n"}, box.home.config)
    chat, run, path = keys.add("a", ["chat"]), keys.add("b", ["run"]), str(box.workspace)

    def start(key, **body):
        return box.http("POST", "/v1/runs", key, json={"task": "Work."} | body).status_code

    assert box.http("POST", "/v1/chat/completions", run, json=CHAT).status_code == start(chat) == 403
    assert start(run) == start(run, workspace="files") == start(keys.add("c", ["run", "admin"]), workspace=path) == 200
    for body in ({"workspace": path}, {"folders": [path]}, {"mode": "auto"}, {"mode": "manual"}, {"agent": "bold"}):
        assert start(run, **body) == 403, body


def test_a_run_key_cannot_approve_apply_or_take_over_a_run(box, keys):
    key = keys.add("laptop", ["run"])
    box.model.says(shell("touch x"), "Done.")
    own = box.client.wait(box.http("POST", "/v1/runs", key, json={"task": "Work.", "workspace": "files"}).json()["id"])
    for action in ("apply", "undo", "approve", "deny"):
        assert box.http("POST", f"/v1/runs/{own.id}/{action}", key).status_code == 403
    assert (
        box.http("POST", "/v1/runs", key, json={"task": "Go.", "continue": own.id, "mode": "auto"}).status_code == 403
    )
    private, shared = box.run("Done."), box.run("Done.", workspace="files")
    assert box.http("GET", f"/v1/runs/{private.id}", key).status_code == 404
    assert box.http("POST", "/v1/runs", key, json={"task": "Go.", "continue": shared.id}).status_code == 403
    assert {run["id"] for run in box.http("GET", "/v1/runs", key).json()["runs"]} == {own.id, shared.id}


def test_a_clients_mistake_is_a_4xx_that_names_it(box):
    for body, status, cause in [
        (b"{", 400, "not valid JSON"),
        (b'{"task": "\\ud800"}', 400, "not valid JSON"),
        (b"[]", 400, "dictionary"),
        (b'{"task": " "}', 400, "empty"),
        (b'{"task": "x", "mod": "auto"}', 400, "nearest is `mode`"),
        (b'{"task": "x", "workspace": "nope"}', 404, "no workspace"),
        (b'{"task": "x", "workspace": "/no/such"}', 400, "does not exist"),
        (b'{"task": "x", "model": "nope"}', 404, "no model"),
        (b'{"task": "x", "tools": ["nope"]}', 400, "no tool"),
        (b'{"task": "x", "schema": {"type": 3}}', 400, "JSON Schema"),
        (b" " * (17 << 20), 413, "16 MB"),
    ]:
        response = box.http("POST", "/v1/runs", content=body)
        assert response.status_code == status and cause in response.json()["error"]["message"], body[:50]
    assert box.client.runs() == []


def test_the_event_stream_resumes_after_the_last_event_id(box):
    run = box.run(shell("echo 'a\u2028b'"), "Done.")
    rest = box.http(
        "GET",
        f"/v1/runs/{run.id}/events",
        headers={"x-api-key": box.home.owner_key.read_text().strip(), "Last-Event-ID": "3"},
    )
    ids = [int(line[4:]) for line in rest.text.split("\n") if line.startswith("id: ")]
    assert ids == [event.seq for event in box.events(run)][3:]
