import json
import sys

import pytest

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
    assert "mind the style" in box.model.results()[0]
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
