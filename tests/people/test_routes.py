"""Every route of the OpenAPI schema, called with a second person's key and the owner's names."""

import json
from itertools import product

import httpx2

from appliance.server import access
from tests.box import tree
from tests.people.household import PRIVATE, SECRET

QUESTION = "What is the present for dinner?"
MIRROR = "0" * 32
MODELS = ("main", "agent:default", f"agent:{PRIVATE}")
CHATS = [{"model": model, "max_tokens": 99, "messages": [{"role": "user", "content": QUESTION}]} for model in MODELS]
RUN_OPTIONS = (
    *({option: PRIVATE} for option in ("workspace", "agent", "workflow", "verify")),
    *({option: [PRIVATE]} for option in ("collections", "mcp")),
    {"person": "other"},
    {"mirror": MIRROR},
    {"folders": ["/srv"]},
    {"ask": True},
    {},
)


def bodies(runs):
    """For each route that refuses an empty body. A new one must be given requests that reach for the owner's things."""
    continued = ({"continue": run} for run in runs)
    return {
        "/v1/runs": [{"task": QUESTION} | options for options in (*RUN_OPTIONS, *continued)],
        "/v1/runs/{run_id}/rewind": [{"step": 0}],
        "/v1/runs/{run_id}/proposals/{name}": [{"applies_itself": True}],
        "/v1/mirrors/{name}": [{"folder": "/guest", "rows": {}, "removed": []}],
        "/v1/mirrors/{name}/compare": [{"sums": [""] * 256}],
        "/v1/mirrors/{name}/contents": [{}],
        "/v1/search": [{"query": QUESTION} | more for more in ({}, {"runs": True}, {"collections": [PRIVATE]})],
        "/v1/index/sync": [{}, {"collections": [PRIVATE]}],
        "/v1/index/{name}/fields": [{"source": "a.txt", "field": "total", "value": "1"}],
        "/v1/index/query": [{"sql": f"SELECT * FROM {table}"} for table in (PRIVATE, "sqlite_master")],
        "/v1/transcriptions": [{}],
        "/v1/memory": [{"name": PRIVATE, "text": "Mine."}],
        "/v1/chat/completions": CHATS,
        "/v1/messages": CHATS,
        "/v1/messages/count_tokens": CHATS[:1],
        "/v1/completions": [{"model": "main", "prompt": QUESTION}],
        "/v1/responses": [{"model": model, "input": QUESTION} for model in MODELS],
        "/v1/embeddings": [{"input": QUESTION}],
        "/v1/rerank": [{"query": QUESTION, "documents": ["A"]}],
        "/v1/notifications/test": [{}],
        "/v1/judge": [{"question": QUESTION}],
        "/api/show": [{"model": model} for model in MODELS],
        "/api/chat": CHATS,
        "/api/generate": [{"model": model, "prompt": QUESTION} for model in MODELS],
        "/api/embed": [{"input": QUESTION}],
        "/api/embeddings": [{"prompt": QUESTION}],
    }


def requests(path, method, operation, values, bodies):
    """With the owner's names in every parameter that must be given, and then in each of the others."""
    parameters = [each for each in operation.get("parameters", ()) if each["in"] in ("path", "query")]
    required = [each["name"] for each in parameters if each["required"]]
    texts = [each["name"] for each in parameters if not each["required"] and '"string"' in json.dumps(each["schema"])]
    optional = [
        {name: value}
        for name in texts
        if name not in ("status", "of", "version")
        for value in values.get(name, [PRIVATE])
    ]
    for chosen, more, body in product(
        product(*(values.get(name, [PRIVATE]) for name in required)),
        [{}, *optional],
        bodies.get(path, [{}]) if "requestBody" in operation else [None],
    ):
        given = more | dict(zip(required, chosen, strict=True))
        query = {name: value for name, value in given.items() if f"{{{name}}}" not in path}
        yield {"method": method, "url": path.format(**given), "params": query, "json": body}


def operations(box):
    paths = box.http("GET", "/openapi.json").json()["paths"]
    return [(path, method.upper(), each) for path, methods in paths.items() for method, each in methods.items()]


def test_every_route_has_a_rule_and_every_rule_a_route(household):
    assert {f"{method} {path}" for path, method, _ in operations(household.box)} | {"POST /mcp"} == set(access.RULES)


def test_a_route_without_a_rule_is_for_the_owners_admin_key_alone(household, monkeypatch):
    box = household.box
    monkeypatch.setattr(access, "RULES", {})
    for key in (box.key("run", "approve"), household.key):
        refusal = box.http("GET", "/v1/memory", key)
        assert refusal.status_code == 403 and "has no rule" in refusal.text
    assert box.http("GET", "/v1/memory").status_code == 200


def test_no_route_shows_or_changes_anything_of_the_owners(household):
    box = household.box
    schedule = {"name": PRIVATE, "text": SECRET, "digest": "1"}
    runs = [
        household.owners_run(**options).id
        for options in ({"schedule": schedule}, {"person": "other", "workspace": None})
    ]
    stored = box.http("POST", "/v1/responses", json={"input": SECRET, "instructions": SECRET}).json()["id"]
    values = {"run_id": runs, "response_id": [stored], "path": ["present.txt"], "name": [PRIVATE, f"agent:{PRIVATE}"]}
    box.http("POST", f"/v1/mirrors/{MIRROR}", json={"folder": SECRET, "rows": {}, "removed": []})
    values |= {"name": [*values["name"], MIRROR, "owner"], "run": runs, "query": ["present"], "workspace": ["files"]}
    box.write({"note.toml": f'prompt = "{SECRET}"\nreminder = true\non_calendar = "daily"'}, box.home.tasks)
    box.client.run_task("note")
    household.prompts()

    def owners_things():
        files = [tree(folder) for folder in (box.home.memory, box.home.tasks, box.workspace)]
        return [*map(box.client.get, runs), *files, box.home.config_file.read_text(), box.client.tasks()]

    before, telling = owners_things(), set()
    with httpx2.Client(base_url=box.client.url, trust_env=False) as http:
        for path, method, operation in operations(box):
            if path == "/v1/pair":  # It takes a code in place of a key.
                continue
            for request in requests(path, method, operation, values, bodies(runs)):
                reply = http.request(**request, headers={"x-api-key": household.key})
                assert SECRET not in reply.text, request
                asked = json.dumps(request)
                assert all(name in asked or name not in reply.text for name in (PRIVATE, *runs)), request
                assert "{" not in path or request["url"].count(runs[0]) == 0 or reply.status_code == 404, request
                assert reply.status_code != 400 or path in bodies(runs), f"give {method} {path} a body that it takes"
                if not access.RULES[f"{method} {path}"].people:
                    assert reply.status_code == 403, request
                if method == "GET" or path == "/v1/search":
                    owners = http.request(**request, headers={"x-api-key": box.owner_key}).text
                    telling |= {path} if SECRET in owners or (PRIVATE in owners and PRIVATE not in asked) else set()
    for run in household.guest.runs():
        household.guest.wait(run.id)
    prompts = household.prompts()
    assert QUESTION in prompts and SECRET not in prompts and f"mcp__{PRIVATE}" not in prompts
    assert owners_things() == before
    # The same requests do find the owner's things with the owner's key, so they were the right ones to make.
    assert telling >= {
        *("/v1/runs", "/v1/runs/{run_id}", "/v1/runs/{run_id}/events", "/v1/runs/{run_id}/diff"),
        *("/v1/runs/{run_id}/file", "/v1/search", "/v1/documents/{collection}", "/v1/index", "/v1/memory"),
        *("/v1/skills", "/v1/status", "/v1/tasks", "/v1/models", "/api/tags", "/v1/responses/{response_id}"),
        *("/v1/mirrors", "/v1/live", "/v1/history", "/v1/doctor", "/v1/tasks/{name}", "/v1/notifications"),
        *("/v1/runs/{run_id}/review/diff", "/v1/runs/{run_id}/review/preview"),
    }
