import json
import threading

import pytest

from appliance.agent.journal import Journal
from appliance.agent.state import RunState
from appliance.agent.subagents.child_runs import ChildRuns
from appliance.agent.subagents.definitions import Agent
from appliance.core.events import Asked
from appliance.core.rights import OWNERS
from appliance.core.run import Settings
from tests.box import tree, until
from tests.scripted import call, shell


def agents(box, **files):
    box.write(
        {f"agents/{name}.md": f"---\n{head}\n---\nYou are {name}." for name, head in files.items()}, box.home.config
    )


def hand(agent, goal="Look.", **contract):
    return call("delegate", agent=agent, goal=goal, **contract)


def tools_of(request):
    return {tool["function"]["name"] for tool in request.get("tools", ())}


def test_a_sub_agent_has_its_own_context_and_the_parents_transaction(box):
    agents(box, helper="description: Counts things.")
    schema = {"type": "object", "required": ["n"]}
    contract = hand("helper", "Count.", inputs=["a"], done_when="counted", schema=schema)
    replies = [shell("echo mine > a"), contract, shell("cat a; echo PRIVATE > b"), "Two.", '{"n": 2}', "Finished."]
    run = box.run(*replies, task="A SECRET task.", mode="review")
    below = json.dumps(box.model.requests[2]["messages"])
    assert "SECRET" not in below and all(part in below for part in ("You are helper.", "Count.", "counted"))
    report = box.model.results()[1]
    assert (
        report.startswith('{"n": 2}') and "exited with 0" in report and "b (added)" in report and "mine" not in report
    )
    assert (run.steps, run.usage.completion_tokens, tree(box.workspace)) == (6, 60, {})
    assert [each.id for each in box.client.runs()] == [run.id]
    for action in ("apply", "resume", "cancel"):
        assert box.http("POST", f"/v1/runs/{run.children[0]}/{action}").status_code == 409
    box.client.apply(run.id)
    assert tree(box.workspace).keys() == {"a", "b"}
    lines = [json.loads(line) for line in box.cli("runs", "trace", run.id).stdout.splitlines()]
    assert [line["depth"] for line in lines if line["type"] == "replied" and line.get("under") == run.id] == [1, 1, 1]


@pytest.mark.parametrize(
    ("parent", "agent", "attempt"),
    [
        ({"mode": "plan"}, "mode: auto", shell("touch x")),
        ({"tools": ["delegate", "grep"]}, "tools: [shell]", shell("touch x")),
        ({"tools": ["delegate", "grep"]}, "", call("write_file", path="x", content="")),
        ({"protect": ["kept"]}, "protect: []", shell("echo no > kept")),
        ({"writable": ["out"]}, "", shell("touch x")),
        ({"memory": False}, "memory: true", call("remember", name="a", text="b")),
        ({}, "mode: plan", shell("touch x")),
        ({}, "folders: ['OUTSIDE']", shell("cp OUTSIDE/secret x")),
        ({}, "workspace: OUTSIDE", shell("cp secret x")),
        ({}, "", shell("rm kept")),
    ],
)
def test_a_sub_agent_cannot_exceed_its_parent(box, tmp_path, parent, agent, attempt):
    box.configure('[permissions]\ndeny = ["shell(rm *)"]')
    box.write({"files/kept": "k", "outside/secret": "s"}, tmp_path)
    outside = str(tmp_path / "outside")
    agents(box, outer=agent.replace("OUTSIDE", outside))
    attempt = attempt | {"arguments": attempt["arguments"].replace("OUTSIDE", outside)}
    run = box.run(hand("outer"), attempt, "Tried.", "Done.", **parent)
    (result,) = box.events(box.client.get(run.children[0]), "tool_finished")
    assert result.outcome != "ok" and (run.status, run.changes) == ("done", ())


def test_a_contract_or_an_agent_that_asks_for_more_is_refused(box):
    agents(box, narrow="tools: [grep]", own="writable: [x]")
    calls = [
        hand("narrow", tools=["shell"]),
        hand("own"),
        hand("nobody"),
        hand("narrow", schema={"type": 1}),
        hand("narrow", ""),
    ]
    run = box.run(calls, "Done.")
    for result, cause in zip(
        box.model.results(), ("cannot be given", "only alone", "no agent", "Schema", "goal"), strict=True
    ):
        assert cause in result
    assert run.children == ()


def test_depth_is_limited_and_every_level_spends_the_top_budget(box):
    agents(box, deep="max_steps: 1000")
    box.model.always(
        lambda body: hand("deep") if "delegate" in tools_of(body) else shell(f"echo {len(body['messages'])}")
    )
    run = box.run(max_steps=5)
    assert ["delegate" in tools_of(request) for request in box.model.requests] == [True, True, False, False, False]
    assert run.reason.startswith("max_steps") and run.steps == 5
    assert box.run(max_tokens=3000).reason.startswith("max_tokens") and len(box.model.requests) <= 8


def test_readers_run_side_by_side_and_still_within_the_budget(box):
    agents(box, reader="mode: plan")
    together = threading.Barrier(3, timeout=30)
    run = box.run([hand("reader")] * 3, *[lambda _: str(together.wait())] * 3, "Done.")
    assert run.status == "done" and sorted(result[0] for result in box.model.results()) == ["0", "1", "2"]
    box.model.requests.clear()
    assert box.run([hand("reader")] * 6, max_steps=3).status == "failed" and len(box.model.requests) == 3


def test_a_question_below_parks_the_parent_survives_a_restart_and_allows_only_that_call(box):
    agents(box, bold="mode: auto")
    run = box.run(
        [hand("bold"), shell("touch own")], shell("echo once >> x"), shell("touch y"), "Made.", "Done.", mode="manual"
    )
    assert run.question.call.arguments == {"command": "echo once >> x"} and run.question.reason.startswith("bold:")
    box.stop()
    asked = []
    for answer in (box.client.approve, box.client.deny, box.client.deny):
        run = box.client.wait(answer(run.id).id)
        asked.append(run.question and run.question.call.arguments["command"])
    assert asked == ["touch y", "touch own", None] and tree(box.workspace) == {"x": b"once\n"}


def test_a_sub_agent_is_cancelled_with_its_parent_and_goes_on_with_it(box):
    agents(box, slow="")
    box.model.says(hand("slow"), shell("sleep 60"), "Gave up.", "Done.")
    run = box.client.start("Work.", workspace="files")
    (child,) = until(lambda: box.client.get(run.id).children)
    until(lambda: box.events(box.client.get(child), "tool_started"))
    assert box.client.cancel(run.id).status == box.client.get(child).status == "cancelled"
    assert box.client.wait(box.client.resume(run.id).id).answer == "Done."
    assert box.events(box.client.get(child), "tool_finished")[0].outcome == "unknown"


def verdict(word, *problems):
    return json.dumps({"verdict": word, "problems": problems})


def test_unsupported_work_goes_back_and_the_verifier_can_only_read(box):
    first = [shell("echo 3 > total"), "It is 3.", shell("echo 9 > total"), verdict("unsupported", "2 and 2 make 4")]
    run = box.run(*first, shell("echo 4 > total"), "It is 4.", verdict("confirmed_with_reservations"), verify=True)
    assert (run.status, tree(box.workspace)) == ("done", {"total": b"4\n"})
    seen = box.model.requests[2]
    assert len(seen["messages"]) == 2 and "+3" in seen["messages"][1]["content"] and "write_file" not in tools_of(seen)
    assert "Read-only" in box.model.requests[3]["messages"][-1]["content"]
    assert "2 and 2 make 4" in box.model.requests[4]["messages"][-1]["content"]
    assert run.evidence.verification.verdict == "confirmed_with_reservations"


@pytest.mark.parametrize(
    ("said", "cause"), [(verdict("unsupported", "no"), "max_verifications"), ("Fine!", "no verdict")]
)
def test_work_that_is_not_borne_out_is_never_applied(box, said, cause):
    agents(box, careful="verify: true")
    work = iter([shell("touch x")])
    box.model.always(lambda body: said if "You verify" in body["messages"][0]["content"] else next(work, "Done."))
    run = box.run(agent="careful")
    assert run.status == "failed" and cause in run.reason and tree(box.workspace) == {} and len(run.staged) == 1
    assert box.http("POST", f"/v1/runs/{run.id}/rewind", json={"step": 1}).is_success
    assert box.http("POST", f"/v1/runs/{run.id}/apply", json={}).status_code == 409


def test_a_misspelt_agent_fails_alone_and_a_reader_under_a_manual_run_asks(box):
    agents(box, helper="", typo="mcp: [nowhere]")
    run = box.run(hand("typo"), hand("helper", read_only=True), shell("cat x"), mode="manual")
    assert "no MCP server" in box.model.requests[1]["messages"][-1]["content"]
    assert run.question.call.arguments == {"command": "cat x"}


def test_a_sub_agents_work_waits_for_its_review_and_is_taken_back_if_unsupported(box):
    box.configure("[limits]\nmax_verifications = 1")
    agents(box, careful="verify: true", shy="mode: review")
    below = [shell("touch wrong"), "Made.", verdict("unsupported")]
    run = box.run(hand("careful"), *below, "Done.")
    assert "taken back" in box.model.results()[0] and (run.status, tree(box.workspace)) == ("done", {})
    run = box.run(hand("shy"), shell("touch x"), "Made.", "Done.")
    assert run.reason.startswith("review: the agent shy") and "x" not in tree(box.workspace)


@pytest.mark.parametrize(("own", "contract"), [(("grep",), None), (None, ("grep",))])
def test_the_parents_mcp_servers_do_not_widen_a_list_of_tools(tmp_path, own, contract):
    asked = Asked(task="t", key="k", settings=Settings(workspace=tmp_path, model="m", mcp=("mail",)))
    children = ChildRuns(
        Journal(RunState("r", asked), None, None), None, None, None, dict.fromkeys(["grep", "mcp__mail__send"]), OWNERS
    )
    settings = children.settings("delegate", Agent(tools=own), tools=contract)
    assert (settings.tools, settings.mcp) == (("grep",), None)


def test_an_agents_limits_are_not_lost_under_a_title(box):
    box.write({"agents/a.md": "# Reader\n---\nmode: plan\n---\nRead."}, box.home.config)
    assert "must come first" in box.http("POST", "/v1/runs", json={"task": "Go.", "agent": "a"}).text
