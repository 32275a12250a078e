import asyncio
import json
import os
import pty
import re
import signal
import socket

import pytest

from appliance import client
from appliance.app import run_daemon
from appliance.client.discovery import local_url
from appliance.core.errors import ApplianceError, UsageError
from tests.box import tree, until
from tests.cli.in_process import command
from tests.real_models import small_gguf
from tests.scripted import call, shell


def one_line(result):
    assert result.returncode in (1, 2) and result.stdout == ""
    (line,) = result.stderr.splitlines()
    return line


def at_a_terminal(box, *arguments, typed):
    ours, theirs = pty.openpty()
    process = box.popen(*arguments, stdin=theirs, stderr=theirs)
    os.close(theirs)
    os.write(ours, typed.encode())
    shown = b""
    with open(ours, "rb", buffering=0) as screen, pytest.raises(OSError):
        while True:
            shown += screen.read(4096)
    return process.communicate()[0], shown.decode(), process.returncode


def test_run_starts_a_daemon_for_the_duration_and_prints_only_the_answer(box):
    box.write({"notes.txt": "wifi: tulip"})
    box.model.says(call("read_file", path="notes.txt"), "It is \x1b[2Jtulip.")
    result = box.cli("run", "What is the wifi password?")
    assert (result.returncode, result.stdout) == (0, "It is \\x1b[2Jtulip.\n")
    assert "read_file" in result.stderr and local_url(box.home) is None


def test_only_a_long_output_is_cut_and_that_of_a_passed_check_is_left_out(box):
    box.start()
    box.model.says(shell("seq 101 200"), "Done.")
    shown = command(box, "run", "Count.", "--check", "seq 301 400").stderr
    assert "check passed" in shown and "    101\n" in shown and "    301\n" not in shown
    assert shown.count("more lines") == 1


def test_a_detached_run_keeps_its_daemon_until_it_ends(box):
    box.model.says(shell("sleep 1; touch x"), "Done.")
    assert box.cli("run", "Work.", "--mode", "auto", "--detach").returncode == 0
    until(lambda: local_url(box.home) is None)
    assert tree(box.workspace) == {"x": b""}


def test_a_run_that_waits_exits_3_and_is_settled_by_the_runs_commands(box):
    box.start()
    box.model.says(shell("echo hi > a.txt"), "Done.")
    result = command(box, "run", "Work.", "--json", "--workspace", "files")
    run = json.loads(result.stdout)
    assert (result.exit_code, run["status"], run["changes"]) == (3, "waiting", [{"path": "a.txt", "kind": "added"}])
    assert run["id"] in command(box, "runs", "list").stdout
    assert "$ echo hi > a.txt" in command(box, "runs", "show", run["id"][:6]).stdout
    assert "+hi" in command(box, "runs", "diff", run["id"]).stdout
    assert json.loads(command(box, "runs", "trace", run["id"]).stdout.splitlines()[0])["task"] == "Work."
    assert command(box, "runs", "apply", run["id"]).exit_code == 0 and tree(box.workspace) == {"a.txt": b"hi\n"}
    assert command(box, "runs", "undo", run["id"]).exit_code == 0 and tree(box.workspace) == {}


def test_at_a_terminal_a_call_is_approved_inline_and_the_diff_asked_about_once(box):
    box.configure('[permissions]\nask = ["shell"]')
    box.start()
    box.model.says(shell("echo hi > a.txt"), "Done.")
    out, shown, code = at_a_terminal(box, "run", "Work.", typed="y\ny\n")
    assert (out, code, tree(box.workspace)) == ("Done.\n", 0, {"a.txt": b"hi\n"})
    assert shown.count("Allow it?") == shown.count("Apply these changes?") == 1 and "+hi" in shown


def test_ctrl_c_cancels_the_run(box):
    box.start()
    box.model.says(shell("touch x; sleep 600"))
    process = box.popen("run", "Work.", "--mode", "auto")
    assert "sleep" in process.stderr.readline()
    process.send_signal(signal.SIGINT)
    process.communicate()
    assert (process.returncode, box.client.runs()[0].status, tree(box.workspace)) == (130, "cancelled", {})


def test_chat_keeps_rewinds_and_clears_its_history(box):
    box.start()
    box.model.says("First.", "Second.", "Third.", "Fourth.")
    result = command(box, "chat", given="one\ntwo\n/rewind\nthree\n/context\n/clear\nfour\n")
    said = [
        [message["content"].rpartition("Message: ")[2] for message in request["messages"][1:]]
        for request in box.model.requests
    ]
    assert said == [["one"], ["one", "First.", "two"], ["one", "First.", "three"], ["four"]]
    assert result.exit_code == 0 and "of 8192 tokens" in result.stdout


def test_a_key_is_printed_alone_and_works_from_elsewhere(box, tmp_path):
    key = command(box, "keys", "add", "laptop", "--scope", "chat,run").stdout
    laptop = {
        "APPLIANCE_HOME": str(tmp_path / "laptop"),
        "APPLIANCE_URL": box.client.url,
        "APPLIANCE_KEY": key,
    }
    assert key.split() == [key.strip()] and command(box, "run", "Hello.", env=laptop).stdout == "Done.\n"
    assert box.client.runs()[0].workspace.startswith(str(box.home.scratch))
    assert command(box, "chat", "--continue", box.client.runs()[0].id, env=laptop, given="More.\n").stdout == "Done.\n"
    box.stop()
    assert box.cli("run", "Hello.", env=box.environment | laptop).returncode == 69


def test_revoking_the_boxs_own_key_replaces_it(box):
    box.start()
    old = box.home.owner_key.read_text().strip()
    assert json.loads(command(box, "keys", "revoke", "owner", "--json").stdout)["revoked"]
    assert [box.http("GET", "/v1/models", key).status_code for key in (old, None)] == [401, 200]


def test_a_broken_config_gives_one_line(box):
    box.configure("contxt = 1")
    assert "unknown key `models.main.contxt`; the nearest is `context`" in one_line(box.cli("run", "Hello."))


@pytest.mark.parametrize("words", ["serve", pytest.param("run Hello.", marks=pytest.mark.slow)])
def test_a_truncated_model_gives_one_line(box, words):
    with small_gguf().open("rb") as whole:
        box.write({"cut.gguf": whole.read(5_000_000)}, box.home.data)
    box.configure(model='path = "cut.gguf"')
    assert "truncated" in one_line(box.cli(*words.split()))


def test_a_busy_port_is_an_expected_failure(box):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(ApplianceError, match="already in use"):
        box.home.config_file.write_text(f'server.listen = ["127.0.0.1:{taken.getsockname()[1]}"]')
        asyncio.run(run_daemon(box.home, asyncio.Event()))


def test_a_second_daemon_is_an_expected_failure(box):
    box.start()
    with pytest.raises(ApplianceError, match="already running"):
        asyncio.run(run_daemon(box.home, asyncio.Event()))


@pytest.mark.parametrize("workspace", ["/no/such", "~nobody-here/files"])
def test_a_missing_workspace_is_named(box, workspace):
    with pytest.raises(UsageError, match=workspace):
        command(box, "run", "Hello.", "--workspace", workspace)


def test_a_file_in_the_home_of_no_user_is_named(box):
    box.start()
    with pytest.raises(UsageError, match="~nobody-here/a"):
        command(box, "run", "Hello.", "--file", "~nobody-here/a.txt")


def test_the_options_of_run_reach_it_with_their_paths_made_whole(box):
    box.write({"inner/a": "", "shared/b": "", "schema.json": '{"type": "integer"}'})
    box.start()
    box.model.says("7")
    options = "-w inner --read shared --protect a --protect b --schema schema.json --max-steps 3 --background --json"
    run = box.client.get(json.loads(command(box, "run", "Count.", *options.split()).stdout)["id"])
    settings = box.events(run, "asked")[0].settings
    assert (settings.workspace, settings.folders) == (box.workspace / "inner", (box.workspace / "shared",))
    assert (settings.protect, settings.limits.max_steps, settings.background, run.data) == (("a", "b"), 3, True, 7)
    with pytest.raises(UsageError, match="max_steps"):
        command(box, "run", "Count.", "--max-steps", 0)


def test_chat_goes_on_after_a_file_that_is_not_there(box):
    box.start()
    result = command(box, "chat", given="/file ~nobody-here/a.txt\nHello.\n")
    assert "name a file" in result.stderr and result.stdout == "Done.\n"


def test_without_a_working_sandbox_no_tool_runs_and_doctor_gives_the_remedy(box, tmp_path):
    box.write({"bin/bwrap": "#!/bin/sh\necho 'bwrap: setting up uid map: Permission denied' >&2; exit 1\n"}, tmp_path)
    (tmp_path / "bin/bwrap").chmod(0o755)
    broken = box.environment | {"PATH": f"{tmp_path}/bin:{os.environ['PATH']}"}
    box.model.says(shell("touch x"), "Done.")
    assert box.cli("run", "Work.", "--mode", "auto", env=broken).returncode == 1 and tree(box.workspace) == {}
    doctor = box.cli("doctor", env=broken)
    assert doctor.returncode == 1 and "remedy:" in doctor.stdout


def imported_by(box, *arguments):
    done = box.cli(*arguments, env=box.environment | {"PYTHONVERBOSE": "1"})
    assert done.returncode == 0
    return set(re.findall(r"^import '([\w.]+)'", done.stderr, re.MULTILINE))


def test_help_imports_nothing_of_the_daemon_or_the_client(box):
    loaded = imported_by(box, "--help")
    assert "typer" in loaded and not {"httpx2", "rich", "fastapi", "numpy", "appliance.core.value"} & loaded


@pytest.mark.parametrize("words", ["status", "runs list"])
def test_a_look_at_the_box_imports_no_heavy_library_and_no_other_command(box, words):
    box.start()
    loaded = imported_by(box, *words.split())
    heavy = {"fastapi", "fastmcp", "jsonschema", "numpy", "pathspec", "prompt_toolkit", "rich", "sqlite_utils"}
    ours = {f"appliance.{name}" for name in ("app", "cli.models", "cli.tasks", "core.config.schema", "laptop", "store")}
    ours |= {"appliance.core.events", *["appliance.core.run"] * (words == "status")}
    assert "appliance.client" in loaded and not (heavy | ours) & loaded


def test_every_name_of_the_python_api_can_be_imported():
    assert all(getattr(client, name) for name in client.__all__)
