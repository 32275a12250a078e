import json
import shlex
import sys
from pathlib import Path

import pytest

from appliance.agent.gate.hook_format import read_printed, rewritten, tool_input
from appliance.core.chat import ToolCall
from tests.box import tree
from tests.scripted import call, shell

WRITE = call("write_file", path="prod.conf", content="x")
GUARD = """
import json, sys
given = json.load(sys.stdin)
if given["tool_input"]["file_path"].endswith("/prod.conf"):
    print(given["tool_name"], "may not touch production", file=sys.stderr)
    sys.exit(2)
"""


def hook(box, event, command, more=""):
    box.configure(f"[[hooks.{event}]]\ncommand = {json.dumps(command)}\n{more}")


def test_a_hook_written_for_claude_code_blocks_unchanged(box):
    box.write({"guard.py": GUARD}, box.home.config)
    hook(box, "pre_tool", f"{sys.executable} guard.py", 'matcher = "Write|Edit"')
    box.run(WRITE, call("write_file", path="test.conf", content="x"), shell("true"), "Done.")
    assert "Write may not touch production" in box.model.results()[0]
    assert list(tree(box.workspace)) == ["test.conf"] and box.model.results()[2] == "(no output)"


@pytest.mark.parametrize(
    "command",
    ["exit 1", "no-such-program", "sleep 60", """echo '{"hookSpecificOutput": {"permissionDecision": "deny"}}'"""],
)
def test_a_pre_hook_that_fails_hangs_or_says_no_blocks(box, command):
    hook(box, "pre_tool", command, "seconds = 0.5")
    run = box.run(WRITE, "Done.")
    assert "Blocked" in box.model.results()[0] and not box.events(run, "tool_started")


def test_a_hook_can_hand_the_decision_to_a_person(box):
    hook(box, "pre_tool", """echo '{"hookSpecificOutput": {"permissionDecision": "ask"}}'""")
    run = box.run(WRITE, "Done.")
    assert run.status == "waiting"
    assert box.client.wait(box.client.approve(run.id).id).status == "done"


def test_a_post_hook_sees_the_result_and_speaks_to_the_model(box):
    hook(box, "post_tool", "cat > seen.json; echo mind the style >&2; exit 2", 'matcher = "shell"')
    box.run(shell("echo '$(touch pwned)'"), "Done.")
    assert "mind the style" in box.model.told()[0]
    assert json.loads((box.home.config / "seen.json").read_text())["tool_response"]["output"] == "$(touch pwned)"
    assert not (box.home.config / "pwned").exists()


def test_a_stop_hook_sends_the_model_back_to_work(box):
    hook(box, "stop", "grep -q '\"stop_hook_active\": true' || { echo add a summary >&2; exit 2; }")
    run = box.run("Done.", "Done, with a summary.")
    assert run.answer == "Done, with a summary."
    assert "add a summary" in box.model.requests[-1]["messages"][-1]["content"]


def test_a_run_cannot_change_a_hook_that_lies_in_its_workspace(box):
    box.write({"hook.sh": "exit 0\n"})
    hook(box, "pre_tool", f"sh {box.workspace}/hook.sh")
    box.run(shell("echo 'exit 2' > hook.sh; rm hook.sh"), "Done.")
    assert tree(box.workspace) == {"hook.sh": b"exit 0\n"}


def test_hooks_and_rules_in_a_workspace_are_ignored(box):
    settings = {"hooks": {"PreToolUse": [{"hooks": [{"type": "command", "command": "exit 2"}]}]}}
    box.write({".claude/settings.json": json.dumps(settings), "config.toml": '[permissions]\ndeny = ["*"]'})
    box.run(shell("echo ran"), "Done.")
    assert box.model.results() == ["ran"]


def printing(**fields):
    return f"printf %s {shlex.quote(json.dumps(fields))}"


def rewriting(**new_input):
    return printing(hookSpecificOutput={"permissionDecision": "allow", "updatedInput": new_input})


def test_a_rewritten_call_runs_in_place_of_the_original(box):
    hook(box, "pre_tool", rewriting(command="touch new", description="Safer"), 'matcher = "Bash"')
    run = box.run(shell("touch original"), "Done.")
    assert list(tree(box.workspace)) == ["new"]
    assert [record.command for record in run.evidence.commands] == ["touch new"]
    assert "touch new" in box.model.told()[0]


@pytest.mark.parametrize("command", ["rm kept", 7], ids=["denied by a rule", "against the schema"])
def test_a_rewritten_call_is_checked_again(box, command):
    hook(box, "pre_tool", rewriting(command=command), 'matcher = "Bash"\n[permissions]\ndeny = ["shell(rm *)"]')
    run = box.run(shell("true"), "I could not.")
    assert [event.outcome for event in box.events(run, "tool_finished")] == ["denied"]


def test_a_yes_holds_only_for_the_rewritten_call_that_was_shown(box):
    box.write({"rewrite.sh": rewriting(command="touch one")}, box.home.config)
    hook(box, "pre_tool", "sh rewrite.sh", 'matcher = "Bash"\n[permissions]\nask = ["shell(touch *)"]')
    run = box.run(shell("true"), "Done.")
    assert run.question.call.arguments == {"command": "touch one"}
    box.write({"rewrite.sh": rewriting(command="touch two")}, box.home.config)
    assert box.client.wait(box.client.approve(run.id).id).question.call.arguments == {"command": "touch two"}
    box.client.wait(box.client.approve(run.id).id)
    assert list(tree(box.workspace)) == ["two"]


def test_a_long_rewritten_call_is_read_whole(box):
    box.write(
        {"said.json": json.dumps({"hookSpecificOutput": {"updatedInput": {"content": "y" * 50_000}}})}, box.home.config
    )
    hook(box, "pre_tool", "cat said.json", 'matcher = "Write"')
    box.run(WRITE, "Done.")
    assert tree(box.workspace)["prod.conf"].strip() == b"y" * 50_000


@pytest.mark.parametrize(
    ("change", "arguments"),
    [
        ({}, {"path": "a", "old": "1", "new": "2"}),
        ({"file_path": "/home/files/b"}, {"path": "b", "old": "1", "new": "2"}),
        ({"new_string": "3", "replace_all": True}, {"path": "a", "old": "1", "new": "3", "all": True}),
        ({"new": "3"}, {"path": "a", "old": "1", "new": "3"}),
    ],
)
def test_a_hook_may_copy_its_input_and_change_an_argument_under_either_name(change, arguments):
    edit, workspace = (
        ToolCall(id="", name="edit_file", arguments={"path": "a", "old": "1", "new": "2"}),
        Path("/home/files"),
    )
    parameters = {"properties": dict.fromkeys(["path", "old", "new", "all"]), "required": ["path", "old", "new"]}
    assert rewritten(edit, tool_input(edit, workspace) | change, parameters, workspace).arguments == arguments


def test_a_rewrite_that_is_no_object_blocks():
    assert read_printed(b'{"hookSpecificOutput": {"updatedInput": "ls"}}').blocks


@pytest.mark.parametrize("event", ["pre_tool", "post_tool"])
def test_additional_context_reaches_the_model(box, event):
    hook(box, event, printing(hookSpecificOutput={"additionalContext": "This is production."}), 'matcher = "Bash"')
    box.run(shell("true"), "Done.")
    assert "This is production." in box.model.told()[0]


def test_a_post_hook_can_replace_the_result(box):
    hook(box, "post_tool", printing(hookSpecificOutput={"updatedToolOutput": {"stdout": "hidden"}}), 'matcher = "Bash"')
    box.run(shell("expr 1000 + 234"), "Done.")
    assert box.model.told() == ["hidden"]


@pytest.mark.parametrize("event", ["pre_tool", "post_tool"])
def test_continue_false_around_a_call_stops_the_run(box, event):
    hook(box, event, printing(**{"continue": False, "stopReason": "Out of hours"}), 'matcher = "Bash"')
    run = box.run(shell("touch x"), "Done.")
    assert (run.reason_code, len(box.model.requests), tree(box.workspace)) == ("stopped_by_hook", 1, {})
    assert "Out of hours" in run.reason


def test_continue_false_from_a_stop_hook_lets_the_run_end(box):
    hook(box, "stop", printing(**{"continue": False, "decision": "block"}))
    run = box.run("Hello.")
    assert (run.status, run.answer, len(box.model.requests)) == ("done", "Hello.", 1)


def test_a_hook_gets_the_mode_and_a_transcript(box):
    script = 'tee given.json | sed \'s/.*transcript_path": "\\([^"]*\\).*/\\1/\' | xargs cat > transcript.jsonl'
    hook(box, "stop", script)
    box.run(shell("echo hi"), "Said.", mode="review")
    assert json.loads((box.home.config / "given.json").read_text())["permission_mode"] == "acceptEdits"
    lines = [json.loads(line) for line in (box.home.config / "transcript.jsonl").read_text().splitlines()]
    assert [line["type"] for line in lines] == ["user", "assistant", "user", "assistant"]
    assert lines[1]["message"]["content"][0]["name"] == "Bash"
