"""Standing in the model's place, through the relay's own commands."""

import subprocess
import sys
import threading

import pytest

from scripts import relay as script


@pytest.fixture
def relay(box):
    with script.Relay(0) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        box.configure(model=f'url = "http://127.0.0.1:{server.server_port}/v1"')
        command = [sys.executable, script.__file__, "--port", str(server.server_port)]
        yield lambda *arguments: subprocess.run([*command, *arguments], capture_output=True, text=True)
        server.shutdown()


def test_a_run_is_taken_through_a_call_to_its_answer_showing_only_what_is_new(box, relay):
    run = box.client.start("Où est le sel ?", workspace=str(box.workspace), mode="auto")
    assert "Où est le sel ?" in relay("next").stdout
    relay("reply", "--call", "shell", '{"command": "expr 4000 + 410"}')
    second = relay("next").stdout
    assert "4410" in second
    assert "Où est le sel ?" not in second
    relay("reply", "Dans le placard.")
    assert box.client.wait(run.id).answer == "Dans le placard."


def test_a_reply_to_nothing_is_refused(relay):
    refused = relay("reply", "Hello.")
    assert (refused.returncode, refused.stdout) == (1, "No request that you have seen is waiting; run `next`.\n")


def test_a_rewritten_message_is_shown_again():
    earlier, now = ({"messages": [{"role": "user", "content": text} for text in texts]} for texts in ("abc", "axc"))
    assert script.show(now, earlier).split("\n")[1:] == ["=== user ===", "x", "=== user ===", "c"]
