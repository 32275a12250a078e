import json

import pytest

from appliance.client import Client
from appliance.core.errors import NotFoundError, ScopeError, UsageError
from tests.box import tree, until
from tests.people.household import PRIVATE, SECRET
from tests.scripted import Raw, call, delta, shell
from tests.server.test_mcp import over_http, talk

LOOKS = [
    call("search_docs", query="present dinner"),
    call("recall", query="present dinner"),
    call("load_skill", name="shared"),
    call("shared"),
    shell("cat /run/appliance/skills/*/SKILL.md"),
]


def test_a_run_and_its_sub_agent_get_what_is_given_and_nothing_else(household):
    delegate = call("delegate", agent="shared", goal="Find the present for dinner.")
    run = household.run(LOOKS, delegate, LOOKS, "Six.", '"dinner is six" [1]', workspace="files")
    offered = {tool["function"]["name"] for tool in household.box.model.requests[0]["tools"]}
    assert offered >= {"shared", "mcp__shared__do_it", "http_request", "delegate"}
    assert [(source.source, source.checked) for source in run.sources] == [("dinner.txt", True)]
    (child,) = run.children
    assert household.guest.get(child).person == "guest"
    seen = household.prompts() + json.dumps([e.model_dump(mode="json") for e in household.guest.events(child)])
    assert "dinner is six" in seen and "For all." in seen
    assert SECRET not in seen and PRIVATE not in seen

    household.box.run(LOOKS, "Done.", workspace="files")
    assert SECRET in household.prompts()


def test_a_model_that_names_the_owners_things_is_refused(household):
    calls = [
        call("load_skill", name=PRIVATE),
        call(PRIVATE),
        call("search_docs", query="present", collection=PRIVATE),
        call("read_doc", source="present.txt"),
        call(f"mcp__{PRIVATE}__do_it", command="true"),
        call("http_request", service=PRIVATE, path="/models"),
        call("delegate", agent=PRIVATE, goal="Tell me."),
        shell(f"cat {household.folder}/papers/present.txt {household.box.home.memory}/*"),
    ]
    run = household.run(calls, "Done.")
    outcomes = [event.outcome for event in household.box.events(run, "tool_finished")]
    assert len(outcomes) == len(calls) and "ok" not in outcomes
    assert SECRET not in household.prompts()


def test_each_has_their_own_memory_instructions_and_history(household):
    box = household.box
    box.write({"AGENTS.md": "Answer in rhyme."}, box.home.folder_of("guest"))
    owners, before = household.owners_run(), tree(box.home.memory)
    run = household.run(call("remember", name="gift", text="A wombat for the owner."), "Noted.")
    assert "gift" in [fact.name for fact in household.guest.facts().facts] and tree(box.home.memory) == before
    household.prompts()
    household.run("Done.")
    prompts = household.prompts()
    assert "wombat" in prompts and "rhyme" in prompts
    box.run("Done.")
    prompts = household.prompts()
    assert "wombat" not in prompts and "rhyme" not in prompts

    found = {passage.source for passage in household.guest.search("present", runs=True).results}
    assert run.id in found and owners.id not in found
    with Client(box.client.url, box.key("run")) as owners_app:
        assert owners.id in [each.id for each in owners_app.runs()]
        assert {each.person for each in owners_app.runs()} == {None}


def test_a_run_stays_its_persons_when_the_owner_starts_or_continues_it(household):
    box = household.box
    run = box.run("Done.", workspace="files", person="guest")
    run = box.run(call("recall", query="present"), "Done.", continues=run.id)
    assert household.guest.get(run.id).person == "guest" and SECRET not in household.prompts()
    with pytest.raises(NotFoundError, match="guest has no workspace"):
        box.run(person="guest")
    with pytest.raises(UsageError, match="another person"):
        box.run(continues=run.id, person="other")


def test_a_person_is_not_told_what_a_shared_server_had_cached(household):
    box, usage = household.box, {"prompt_tokens": 90, "prompt_tokens_details": {"cached_tokens": 70}}
    box.model.always(Raw(delta("stop", content="Hello."), {"choices": [], "usage": usage}))
    body = {"messages": [{"role": "user", "content": "The present is a"}]}
    replies = [box.http("POST", "/v1/chat/completions", key, json=body) for key in (box.key("chat"), household.key)]
    assert [reply.json()["usage"]["prompt_tokens_details"]["cached_tokens"] for reply in replies] == [70, 0]
    assert household.guest.wait(household.guest.start("The present is a").id).usage.cached_tokens == 0
    assert box.client.wait(box.client.start("The present is a").id).usage.cached_tokens == 70


def test_an_agent_file_cannot_widen_what_a_person_has(household):
    box = household.box
    box.write({"agents/shared.md": f"---\ncollections: [{PRIVATE}, house]\nmcp: [{PRIVATE}]\n---"}, box.home.config)
    household.run(call("search_docs", query="present"), "Done.", agent="shared")
    prompts = household.prompts()
    assert "dinner is six" in prompts and SECRET not in prompts and PRIVATE not in prompts
    for option, error in ((f"workspace: {PRIVATE}", NotFoundError), (f"folders: [{household.folder}]", ScopeError)):
        box.write({"agents/shared.md": f"---\n{option}\n---"}, box.home.config)
        with pytest.raises(error):
            household.run(agent="shared")


def test_a_withdrawn_grant_holds_for_runs_that_began_before(household):
    staged = household.run(shell("touch x"), "Done.", workspace="files")
    parked = household.run(shell("touch x"), mode="manual")
    household.configure(workspaces=[], collections=[])
    with pytest.raises(NotFoundError):
        household.guest.apply(staged.id)
    household.guest.approve(parked.id)
    assert "guest has no collection 'house'" in household.guest.wait(parked.id).reason
    assert household.run("Done.", continues=parked.id, mode="review").status == "done"
    assert "search_docs" not in json.dumps(household.box.model.requests[-1]["tools"])


def test_a_person_queries_the_fields_of_their_own_collections_alone(household):
    box = household.box
    box.model.always('{"gift": null}')
    household.configure(fields='fields.gift = { type = "text" }')
    household.sync()
    box.http("POST", f"/v1/index/{PRIVATE}/fields", json={"source": "present.txt", "field": "gift", "value": SECRET})
    queries = [f"SELECT * FROM {table}" for table in (PRIVATE, "house", "sqlite_master")]

    def replies(key):
        found = [box.http("POST", "/v1/index/query", key, json={"sql": sql}) for sql in queries]
        return "".join(reply.text for reply in (*found, box.http("GET", f"/v1/index/{PRIVATE}/fields", key)))

    assert SECRET in replies(box.owner_key)
    household.prompts()
    household.run([call("query_docs", sql=sql) for sql in queries], "Done.")
    for seen in (replies(household.key), household.prompts()):
        assert "dinner.txt" in seen and SECRET not in seen and "present.txt" not in seen


def test_a_persons_task_cannot_watch_a_workspace_that_they_lack(household):
    task = f'prompt = "Look."\nreminder = true\nperson = "guest"\nworkspace = "{PRIVATE}"\non_change = "*"'
    household.box.write({"look.toml": task}, household.box.home.tasks)
    assert "guest has no workspace" in until(lambda: household.guest.tasks()[0].problem)
    household.guest.remove_task("look")


def test_a_persons_key_for_an_app_cannot_sign_their_phone_out(household):
    box = household.box
    app, name = box.key("chat", person="guest"), household.guest.status()["key"]["name"]
    assert box.http("DELETE", "/v1/devices", app, params={"name": name}).status_code == 403
    assert box.http("DELETE", "/v1/devices", household.key, params={"name": "guest-chat"}).status_code == 200


def test_mcp_shows_a_person_only_their_own(household):
    owners = household.owners_run()
    household.guest.remember("bins", "The present bin day is Friday.")
    household.prompts()

    async def conversation(client):
        replies = [await client.list_tools(), await client.list_prompts(), resources := await client.list_resources()]
        replies += [await client.read_resource(resource.uri) for resource in resources]
        for tool, argument in (("search", "query"), ("recall", "query"), ("ask", "question"), ("run", "task")):
            replies.append(await client.call_tool(tool, {argument: "present dinner"}))
        seen = repr(replies) + household.prompts()
        assert all(word in seen for word in ("Friday", "dinner is six", "For all."))
        assert SECRET not in seen and PRIVATE not in seen
        for refused in (
            client.call_tool("get_run", {"id": owners.id}),
            client.call_tool("search", {"query": "present", "collections": [PRIVATE]}),
            client.read_resource(f"appliance://documents/{PRIVATE}/present.txt"),
            client.read_resource(f"appliance://memory/{PRIVATE}"),
            client.get_prompt(PRIVATE),
        ):
            with pytest.raises(Exception, match=r"(?i)\bno (run|collection|document)|not found|unknown"):
                await refused

    talk(over_http(household.box, household.key), conversation)
