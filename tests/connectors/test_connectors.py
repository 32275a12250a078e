import json
from pathlib import Path

import psutil
import pytest

from appliance.core.errors import UsageError
from appliance.store.config import load_config
from tests.box import Box, until
from tests.scripted import call

SERVER = str(Path(__file__).with_name("small_server.py"))


def do(command):
    return call("mcp__small__do_it", command=command)


def servers(box, **named):
    box.home.mcp_file.write_text(json.dumps({"mcpServers": named}), encoding="utf-8-sig")


def offered(box):
    return [tool["function"]["name"] for tool in box.model.requests[-1]["tools"] if "mcp" in tool["function"]["name"]]


def test_a_stdio_server_has_only_what_it_is_granted_and_passes_the_gate(box, tmp_path):
    box.write({"shown/a": "open", "shown/.env": "SECRET=1", "own/.git/config": "", "private": "closed"}, tmp_path)
    grants = {"read": [str(tmp_path / "shown")], "write": str(tmp_path / "own"), "env": {"COLOUR": "red"}}
    servers(box, small={"command": "python3", "args": [SERVER]} | grants)
    box.configure('[permissions]\ndeny = ["mcp__small__do_it(*forbidden*)"]')
    port = box.client.url.rpartition(":")[2]
    allowed = [f"cat {tmp_path}/shown/a", "echo $COLOUR", "echo new > made && cat made"]
    refused = [
        *(f"cat {path}" for path in (tmp_path / "private", tmp_path / "shown/.env", box.home.owner_key)),
        *(f"touch {path}" for path in (tmp_path / "shown/b", ".git/hook")),
        f"bash -c 'echo > /dev/tcp/127.0.0.1/{port}'",
    ]
    run = box.run([*map(do, [*allowed, *refused, "echo forbidden"]), call("mcp__small__do_it")], "Done.")
    outcomes = [event.outcome for event in box.events(run, "tool_finished")]
    assert outcomes == ["ok"] * 3 + ["error"] * 6 + ["denied", "invalid"] and box.model.results()[:3] == [
        "open",
        "red",
        "new",
    ]
    assert (tmp_path / "own/made").exists() and offered(box) == ["mcp__small__do_it"]

    box.write(
        {"agents/plain.md": "---\nmcp: []\n---", "agents/one.md": "---\ntools: [mcp__small, grep]\n---"},
        box.home.config,
    )
    without = box.run("Done.", agent="plain")
    assert offered(box) == [] and without.context.tools < box.run("Done.").context.tools
    box.run("Done.", agent="one")
    assert len(box.model.requests[-1]["tools"]) == 2 and offered(box)
    box.run("Done.", mode="plan")
    assert offered(box) == []


def test_a_server_that_hangs_or_dies_costs_one_call_and_one_that_never_starts_none(box):
    servers(box, small={"command": "python3", "args": [SERVER], "seconds": 6}, absent={"command": "no-such-program"})
    run = box.run(do("sleep 987"), do("kill -9 $PPID"), do("echo back"), "Done.")
    hung, died, back = box.model.results()
    assert "no answer in 6 s" in hung and "failed" in died and (back, run.status) == ("back", "done")
    assert "no program no-such-program" in box.events(run, "noted")[0].text
    box.stop()
    until(lambda: not any(p.info["cmdline"] == ["sleep", "987"] for p in psutil.process_iter(["cmdline"])))


@pytest.mark.slow
def test_a_server_that_was_removed_serves_a_run_under_way_and_does_not_stay(box):
    def running():
        return [child for child in psutil.Process().children(recursive=True) if SERVER in " ".join(child.cmdline())]

    def remove(_):
        servers(box)
        until(lambda: not running())
        return do("echo late")

    servers(box, small={"command": "python3", "args": [SERVER]})
    box.run(remove, "Done.")
    assert (box.model.results(), running()) == (["late"], [])


def test_an_http_server_asks_unless_a_rule_allows_it(box, tmp_path):
    (tmp_path / "other").mkdir()
    other = Box(tmp_path / "other")
    try:
        headers = f'headers = {{ Authorization = "Bearer {other.key("run")}" }}'
        rules = '[permissions]\nallow = ["mcp__attic__recall"]'
        box.configure(f'{rules}\n[mcpServers.attic]\nurl = "{other.client.url}/mcp"\n{headers}')
        run = box.run(call("mcp__attic__recall", query="x"), call("mcp__attic__run", task="Work."), "Done.")
        assert run.question.call.name == "mcp__attic__run" and "outside the box" in run.question.reason
        assert len(other.client.runs()) == 1
        assert box.client.wait(box.client.approve(run.id).id).status == "done" and len(other.client.runs()) == 2
    finally:
        box.stop()
        other.stop()
        other.model.close()


@pytest.mark.parametrize(
    ("server", "cause"),
    [
        ({"url": "https://8.8.8.8/mcp"}, "private"),
        ({}, "either"),
        ({"comand": "x"}, "`command`"),
        ({"command": "x", "write": "~nobody-here/x"}, "no user's home"),
        ({"url": "http://127.0.0.1/mcp", "env": {"TOKEN": "x"}}, "`env` does nothing"),
        ({"url": "http://127.0.0.1/mcp", "headers": {"Authorization": "Bearer x\n"}}, "line break"),
    ],
)
def test_a_wrong_server_is_refused_with_the_cause(box, server, cause):
    servers(box, bad=server)
    with pytest.raises(UsageError, match=cause):
        load_config(box.home)


@pytest.mark.parametrize(
    ("text", "cause"),
    [('[server]\nnames = ["https://box.example"]', "name alone"), ('[workspaces]\ndefault_model = "m"', "the top")],
)
def test_a_setting_that_would_do_nothing_is_refused(box, text, cause):
    box.home.config_file.write_text(text)
    with pytest.raises(UsageError, match=cause):
        load_config(box.home)
