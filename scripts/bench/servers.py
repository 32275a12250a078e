"""Starting each server on a loopback port with a folder of its own, and timing its replies over HTTP."""

import contextlib
import json
import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import httpx2
import psutil

from appliance.core.value import JsonObject

_START_SECONDS = 300


@dataclass(frozen=True)
class Setting:
    model: Path
    threads: int
    context: int
    clients: int = 1
    lines: tuple[str, ...] = ()
    """More TOML for appliance's model."""


@dataclass(frozen=True)
class Server:
    pid: int
    client: httpx2.Client

    def ask(self, body: JsonObject) -> JsonObject:
        """Greedy unless the body says otherwise, and streamed as a chat client would have it."""
        body = {"model": "bench", "temperature": 0, "stream": True, "stream_options": {"include_usage": True}} | body
        text, calls, usage = "", [], {}
        started = time.perf_counter()
        with self.client.stream("POST", "/v1/chat/completions", json=body) as response:
            if response.is_error:
                raise RuntimeError(response.read().decode())
            for line in response.iter_lines():
                if line.startswith("data: {"):
                    chunk = json.loads(line.removeprefix("data: "))
                    usage = chunk.get("usage") or usage
                    for choice in chunk["choices"]:
                        text += choice["delta"].get("content") or ""
                        calls += choice["delta"].get("tool_calls") or []
        return {
            "seconds": time.perf_counter() - started,
            "prompt_tokens": usage["prompt_tokens"],
            "cached_tokens": (usage.get("prompt_tokens_details") or {}).get("cached_tokens"),
            "tokens": usage["completion_tokens"],
            "output": _comparable(text, calls),
        }

    def peak_megabytes(self) -> float:
        """The highest resident memory of each of its processes, added up."""
        peaks = (
            int(line.split()[1])
            for process in (psutil.Process(self.pid), *psutil.Process(self.pid).children(recursive=True))
            for line in Path(f"/proc/{process.pid}/status").read_text().splitlines()
            if line.startswith("VmHWM:")
        )
        return sum(peaks) * 1024 / 1e6


@contextlib.contextmanager
def appliance(setting: Setting, folder: Path, *, tuned: bool = False) -> Iterator[Server]:
    """With `tuned`, it is as after a first start: it has tuned itself, unless the folder already has the result."""
    port, program = _free_port(), Path(sys.executable).with_name("appliance")
    (folder / "config.toml").write_text(
        f'[server]\nlisten = ["127.0.0.1:{port}"]\n[models.bench]\npath = {json.dumps(str(setting.model))}\n'
        f"context = {setting.context}\nthreads = {setting.threads}\n" + "\n".join(setting.lines)
    )
    environment = {"APPLIANCE_HOME": str(folder)}
    if tuned and not (folder / "tuning").exists():
        _run([program, "bench", "--tune"], environment)
    key = _run([program, "keys", "add", f"bench-{port}", "--scope", "chat"], environment)
    with _serving([program, "serve"], environment, folder, port, "/healthz", key) as server:
        yield _warmed(server)


@contextlib.contextmanager
def llama_server(program: Path, options: Sequence[str], setting: Setting, folder: Path) -> Iterator[Server]:
    port = _free_port()
    command = [program, "-m", setting.model, "-t", setting.threads, "-c", setting.context, "--port", port, *options]
    with _serving([*command, "--host", "127.0.0.1"], {}, folder, port, "/health") as server:
        yield _warmed(server)


@contextlib.contextmanager
def ollama(program: Path, setting: Setting, folder: Path) -> Iterator[Server]:
    port = _free_port()
    environment = {
        "HOME": str(folder),
        "OLLAMA_MODELS": str(folder / "models"),
        "OLLAMA_HOST": f"127.0.0.1:{port}",
        "OLLAMA_NO_CLOUD": "1",
        "OLLAMA_KEEP_ALIVE": "1h",
        "OLLAMA_NUM_PARALLEL": str(setting.clients),
    }
    recipe = f"FROM {setting.model}\nPARAMETER num_ctx {setting.context}\nPARAMETER num_thread {setting.threads}\n"
    with _serving([program, "serve"], environment, folder, port, "/") as server:
        if not (folder / "models" / "manifests").exists() or not any((folder / "models" / "manifests").iterdir()):
            (folder / "Modelfile").write_text(recipe)
            _run([program, "create", "bench", "-f", folder / "Modelfile"], environment)
        yield _warmed(server)


def _warmed(server: Server) -> Server:
    """Once it has answered, the weights are loaded."""
    server.ask({"messages": [{"role": "system", "content": "."}, {"role": "user", "content": "Hi"}], "max_tokens": 2})
    return server


@contextlib.contextmanager
def _serving(
    command: Sequence[object], environment: dict[str, str], folder: Path, port: int, health: str, key: str = "none"
) -> Iterator[Server]:
    headers = {"Authorization": f"Bearer {key}"}
    with (
        (folder / "log").open("ab") as log,
        subprocess.Popen(
            [str(word) for word in command], env=os.environ | environment, stdout=log, stderr=log
        ) as child,
        httpx2.Client(base_url=f"http://127.0.0.1:{port}", headers=headers, timeout=900, trust_env=False) as client,
    ):
        try:
            deadline = time.monotonic() + _START_SECONDS
            while not _answers(client, health):
                if child.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"{command[0]} did not start; see {log.name}")
                time.sleep(0.05)
            yield Server(child.pid, client)
        finally:
            child.terminate()


def _answers(client: httpx2.Client, path: str) -> bool:
    try:
        return client.get(path).is_success
    except httpx2.TransportError:
        return False


def _run(command: Sequence[object], environment: dict[str, str]) -> str:
    words = [str(word) for word in command]
    return subprocess.run(
        words, env=os.environ | environment, check=True, capture_output=True, text=True
    ).stdout.strip()


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def _comparable(text: str, fragments: list[JsonObject]) -> object:
    """Calls and JSON as values, so that their spacing does not count as a difference."""
    calls: dict[int, dict[str, str]] = {}
    for fragment in fragments:
        call = calls.setdefault(fragment["index"], {"name": "", "arguments": ""})
        for part in call:
            call[part] += fragment["function"].get(part) or ""
    if calls:
        return [{"name": call["name"], "arguments": json.loads(call["arguments"])} for call in calls.values()]
    try:
        return json.loads(text.strip().removeprefix("<tool_call>").removesuffix("</tool_call>"))
    except ValueError:
        return text.strip()
