from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from appliance.agent.gate.permissions import Policy
from appliance.agent.gate.shell_parser import parse
from appliance.core.chat import ToolCall
from appliance.core.config.schema import PermissionsConfig
from appliance.core.run import Settings
from appliance.tools.toolbox import BUILT_IN
from tests.box import tree
from tests.scripted import call, shell

TOOLS = {tool.spec.name: tool for tool in BUILT_IN}


def verdict(name, arguments, mode="auto", **rules):
    policy = Policy(PermissionsConfig(**rules), Settings(workspace=Path("/srv/files"), model="m", mode=mode))
    return policy.judge(ToolCall(id="1", name=name, arguments=arguments), TOOLS[name]).action


@pytest.mark.parametrize(
    "command",
    [
        *("rm x", "rm", "/bin/rm -rf x", "\\rm x", "'rm' x", 'r"m" x', "r\\\nm x", "A=1 rm x", "2>/dev/null rm x"),
        *("ls && rm x", "ls; rm x", "ls\nrm x", "ls | xargs rm", "(rm x)", "{ rm x; }", "! rm x", "rm x &"),
        *("echo $(rm x)", "echo `rm x`", 'echo "a $(rm x)"', "cat <(rm x)", "x=$(rm y)", "cat <<E\n$(rm x)\nE"),
        *("for f in *; do rm $f; done", "if true; then rm x; fi", "f() { rm x; }; f", "time rm x"),
        *("env A=1 rm x", "timeout 5 nice -n 1 rm x", "command rm x", "find . -exec rm {} +", "xargs -I{} rm {}"),
        *("sh -c 'rm x'", "bash -ec \"ls; sh -c 'rm x'\"", "eval 'rm x'", "env sh -c 'rm x'", "trap 'rm x' EXIT"),
        *("timeout -s KILL 5 rm x", "nice flock lock env -u A B=1 rm x", "find . -exec env rm {} +"),
    ],
)
def test_a_denied_program_is_found_wherever_it_stands(command):
    assert verdict("shell", {"command": command}, deny=["shell(rm *)"], allow=["shell"]) == "deny"


@pytest.mark.parametrize(
    "command",
    [
        *("$X x", "$(echo rm) x", "/bin/r? x", "{rm,x}", "$'\\x72m' x", "echo 'rm x' | sh", 'sh -c "$X"', "eval $X"),
        *("echo 'unclosed", "if then", "env -S 'rm x'", "cat <<E\n`rm x`\nE", "bash <<< 'rm x'", ". <(echo rm x)"),
        *("echo ${a:-`rm x`}", "echo ${a#$(rm x)}", "timeout 5 $X"),
    ],
)
def test_what_cannot_be_read_is_asked_about(command):
    assert verdict("shell", {"command": command}, deny=["shell(rm *)"]) == "ask"


@pytest.mark.parametrize(
    "command",
    [
        *("echo rm x", "grep 'rm -rf' log", "rmdir x", "cat rm", "ls *.txt # rm", "git log $X"),
        *("timeout 60 pytest tests/*.py", "env A=1 grep rm log", "command -v rm", "bash build.sh $X"),
    ],
)
def test_a_mere_mention_is_not_a_match(command):
    assert verdict("shell", {"command": command}, deny=["shell(rm *)", "shell(git push *)"]) == "allow"


def test_arguments_that_the_shell_computes_are_asked_about_if_they_could_match():
    assert verdict("shell", {"command": "git $X origin"}, deny=["shell(git push *)"]) == "ask"
    assert verdict("shell", {"command": "git 2>/dev/null push"}, deny=["shell(git push *)"]) == "deny"


@pytest.mark.parametrize(
    ("command", "action"),
    [
        ("ls -l | wc -l 2>&1", "allow"),
        *((command, "ask") for command in ("ls; touch x", "ls > x", "ls $(touch x)", "PATH=. ls", "> x", "./ls")),
    ],
)
def test_in_manual_mode_an_allow_must_cover_the_whole_line(command, action):
    assert verdict("shell", {"command": command}, "manual", allow=["shell(ls *)", "shell(wc *)"]) == action


def test_deny_beats_ask_and_ask_beats_allow():
    rule, arguments = ["write_file(*.md)"], {"path": "a/b.md"}
    assert verdict("write_file", arguments, deny=rule, ask=rule, allow=rule) == "deny"
    assert verdict("write_file", arguments, ask=rule, allow=rule) == "ask"
    assert verdict("write_file", arguments, "manual", allow=rule) == "allow"


@pytest.mark.parametrize("rule", ["private/**", "private/", "./private/*", "/srv/files/private", "/srv/**/a.txt"])
@pytest.mark.parametrize("path", ["private/a.txt", "./x/../private//a.txt", "/srv/files/private/a.txt"])
def test_a_path_rule_holds_however_either_is_spelt(rule, path):
    assert verdict("read_file", {"path": path}, deny=[f"read_file({rule})"]) == "deny"
    assert verdict("read_file", {"path": "public/b.txt"}, deny=[f"read_file({rule})"]) == "allow"


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(st.sampled_from([*"$(){}`'\"\\;|&<> \n#=*", "rm", "sh -c", "env", "find -exec", "é"]), max_size=14))
def test_any_text_parses_to_commands_or_to_doubt(pieces):
    script = parse("".join(pieces))
    assert all(command.program is None or command.text.startswith(command.program) for command in script.commands)


def test_denied_paths_and_the_usual_secrets_are_masked_from_every_tool(box):
    box.configure('[permissions]\ndeny = ["read_file(tax/**)"]')
    box.write({".env": "A=hush", "a/.ssh/id_rsa": "hush", "tax/2025.csv": "hush", ".env.example": "A=sample"})
    (box.workspace / "alias").symlink_to("tax/2025.csv")
    reads = [call("read_file", path=path) for path in (".env", "a/.ssh/id_rsa", "tax/2025.csv", "alias")]
    box.run(reads, call("grep", pattern="h.sh|s.mple"), shell("cat .env tax/* alias a/.ssh/*"), "Done.")
    assert "hush" not in str(box.model.requests) and "A=sample" in str(box.model.results())


def test_a_path_denied_to_the_writing_tools_is_read_only_in_the_shell_too(box):
    box.configure('[permissions]\ndeny = ["write_file(ledger.txt)"]')
    box.write({"ledger.txt": "kept"})
    box.run(shell("echo x > ledger.txt; rm -f ledger.txt"), "Done.")
    assert tree(box.workspace) == {"ledger.txt": b"kept"}


def test_a_run_can_be_limited_to_some_paths_and_given_folders_to_read(box):
    box.write({"reports/old.md": "old", "data.txt": "data"})
    box.write({"logs/a.log": "from the log"}, box.workspace.parent)
    logs = box.workspace.parent / "logs"
    steps = shell(f"cat {logs}/a.log > reports/new.md; echo x > data.txt; touch stray {logs}/b"), "Done."
    box.run(*steps, writable=["reports"], folders=[str(logs)])
    assert tree(box.workspace) == {"reports/old.md": b"old", "reports/new.md": b"from the log", "data.txt": b"data"}
    assert list(tree(logs)) == ["a.log"]


@pytest.mark.parametrize("mode", ["plan", "manual", "review", "auto"])
def test_deny_all_lets_no_tool_run_from_any_entry(box, mode):
    box.configure('[permissions]\ndeny = ["*"]\nallow = ["*"]')
    box.write({"tools/mine.toml": 'description = "Mine"\ncommand = ["cat", "a.csv"]'}, box.home.config)
    box.write({"a.csv": "hush"})
    arguments = {
        "command": "cat a.csv",
        "path": "a.csv",
        "content": "x",
        "old": "h",
        "new": "x",
        "pattern": ".",
        "text": "x",
        "source": "a.csv",
        "table": "a.csv",
        "destination": "b.csv",
    }
    calls = [
        call(name, **{key: arguments[key] for key in tool.spec.parameters.get("required", ())})
        for name, tool in TOOLS.items()
        if name != "todo"
    ]
    script = [[*calls, call("mine")], "Done."]
    run = box.run(*script, task="Show a.csv", mode=mode)
    box.run(*script, task="Again, a.csv", continues=run.id)
    box.client.wait(box.client.resume(run.id).id)
    assert not box.events(run, "tool_started") and "hush" not in str(box.model.requests)
    assert {event.outcome for event in box.events(run, "tool_finished")} == {"denied"}


def test_a_protected_path_may_have_brackets_in_its_name(box):
    box.write(files := {"app/[id]/page": b"x", "a.lock": b"x"})
    box.run(shell("echo y | tee app/*/page a.lock"), "Done.", protect=["app/[id]", "*.lock"])
    assert tree(box.workspace) == files


def test_a_file_moved_to_a_forbidden_place_is_not_lost(box):
    box.write({"out/a": "mine"})
    moves = [shell(f"mv out/{name} {place}") for name in "ab" for place in ("c", "out/.bashrc")]
    box.run([shell("echo staged > out/b"), *moves], "Done.", writable=["out"])
    assert all("taken back: it moved out/" in result for result in box.model.results()[1:])
    assert tree(box.workspace) == {"out/a": b"mine", "out/b": b"staged\n"}
