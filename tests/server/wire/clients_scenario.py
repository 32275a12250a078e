"""The real Codex, Claude Code, opencode and `ollama` client against a daemon, with no network but loopback.

Each has an empty home, no telemetry, and a key made for this daemon. The model is a script.
"""

import json
import os
import subprocess

from tests.box import Box
from tests.isolated import run_scenario
from tests.scripted import Raw, call
from tests.server.wire.requests import text_pdf, white_png

NOTE = "The boiler was serviced in March."
ANSWER = "It was serviced in March."
TASK = "Read note.txt, and say when the boiler was serviced."
WINDOW = 65_536


class Client:
    def __init__(self, box, home):
        self.box, self.home = box, home
        self.url, self.key = box.client.url, box.key("chat")
        home.mkdir()

    def run(self, program, *arguments, **variables):
        environment = {"PATH": os.environ["PATH"], "HOME": str(self.home), "DO_NOT_TRACK": "1"}
        done = subprocess.run(
            [program, *arguments],
            cwd=self.box.workspace,
            env=environment | variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=150,
        )
        assert done.returncode == 0, f"{program}: {done.stdout[-2000:]}{done.stderr[-2000:]}"
        return done.stdout

    def codex(self):
        config = f"""
            model = "main"
            model_provider = "box"
            model_context_window = {WINDOW}
            check_for_update_on_startup = false
            analytics.enabled = false
            feedback.enabled = false
            [model_providers.box]
            name = "box"
            base_url = "{self.url}/v1"
            env_key = "BOX_KEY"
        """
        self.box.write({".codex/config.toml": config}, self.home)
        return self.run("codex", "exec", "--skip-git-repo-check", TASK, BOX_KEY=self.key)

    def claude(self):
        return self.run(
            "claude",
            "--print",
            TASK,
            ANTHROPIC_BASE_URL=self.url,
            ANTHROPIC_AUTH_TOKEN=self.key,
            ANTHROPIC_MODEL="main",
            ANTHROPIC_DEFAULT_HAIKU_MODEL="main",
            CLAUDE_CODE_MAX_CONTEXT_TOKENS=str(WINDOW),
            CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC="1",
            DISABLE_TELEMETRY="1",
        )

    def opencode(self):
        provider = {
            "npm": "@ai-sdk/openai-compatible",
            "options": {"baseURL": f"{self.url}/v1", "apiKey": self.key},
            "models": {"main": {"limit": {"context": WINDOW, "output": 4096}}},
        }
        config = {"provider": {"box": provider}, "model": "box/main", "autoupdate": False, "share": "disabled"}
        self.box.write({".config/opencode/opencode.json": json.dumps(config)}, self.home)
        offline = {"OPENCODE_DISABLE_MODELS_FETCH": "1", "OPENCODE_DISABLE_DEFAULT_PLUGINS": "1"}
        return self.run("opencode", "run", TASK, **offline)

    def ollama(self):
        import ollama

        def read(path: str) -> str:
            """Read a file."""
            return (self.box.workspace / path).read_text()

        client = ollama.Client(self.url, headers={"Authorization": f"Bearer {self.key}"})
        turns = [{"role": "user", "content": TASK}]
        while (message := client.chat("main", turns, tools=[read]).message).tool_calls:
            results = [read(**each.function.arguments) for each in message.tool_calls]
            turns += [message, *({"role": "tool", "tool_name": "read", "content": text} for text in results)]
        return message.content


def script(box, *replies):
    """Returns the list that the conversation's requests are put in. One with no tools, as for a title, is not."""
    asked, remaining = [], list(replies)

    def answer(body):
        if not body.get("tools"):
            return "A title"
        asked.append(body)
        return remaining.pop(0) if remaining else ANSWER

    box.model.always(answer)
    return asked


def two_turns(box, run, reading):
    asked = script(box, reading)
    assert ANSWER in run()
    first, second = asked
    assert any(NOTE in message["content"] for message in second["messages"] if message["role"] == "tool")
    # A prompt cache is hit exactly when the second prompt begins with the first.
    assert second["tools"] == first["tools"]
    assert second["messages"][: len(first["messages"])] == first["messages"]


def claude_reads_an_image(box, client):
    asked = script(box, call("Read", file_path=str(box.workspace / "white.png")))
    assert ANSWER in client.claude()
    assert "data:image/png;base64," in json.dumps(asked[1]["messages"])


def claude_reads_a_pdf(box, client):
    asked = script(box, call("Read", file_path=str(box.workspace / "note.pdf")))
    assert ANSWER in client.claude()
    assert NOTE in json.dumps(asked[1]["messages"])


def claude_compacts_when_the_window_is_full(box, client):
    reading = call("Read", file_path=str(box.workspace / "note.txt"))
    full = Raw({"error": {"type": "exceed_context_size_error", "n_prompt_tokens": 70000, "n_ctx": WINDOW}}, status=400)
    asked = script(box, reading, call("Bash", command="ls"), full, "<summary>The note was read.</summary>")
    assert ANSWER in client.claude()
    assert "The note was read." in json.dumps(asked[-1]["messages"])


def main(folder):
    name, box = (folder / "scenario").read_text(), Box(folder)
    box.configure(context=WINDOW)
    box.write({"note.txt": NOTE, "white.png": white_png(), "note.pdf": text_pdf(NOTE)})
    client, note = Client(box, folder / "client"), str(box.workspace / "note.txt")
    match name:
        case "codex":
            two_turns(box, client.codex, call("exec_command", cmd="cat note.txt"))
        case "claude":
            two_turns(box, client.claude, call("Read", file_path=note))
        case "opencode":
            two_turns(box, client.opencode, call("read", filePath=note))
        case "ollama":
            two_turns(box, client.ollama, call("read", path="note.txt"))
        case "claude-image":
            claude_reads_an_image(box, client)
        case "claude-pdf":
            claude_reads_a_pdf(box, client)
        case "claude-overflow":
            claude_compacts_when_the_window_is_full(box, client)
    (folder / "requests.json").write_text(json.dumps(box.model.requests))


if __name__ == "__main__":
    run_scenario(main)
