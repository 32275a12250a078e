"""Many runs, many streams, no work at all, and requests made up from the API's own schema."""

import asyncio
import json
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx2
import psutil

from appliance.client import Client
from tests.box import Box, until
from tests.scripted import shell

RUNS, CLIENTS, STREAMS = 5000, 10, 200
CHAT = {"model": "main", "messages": [{"role": "user", "content": "Hi."}], "stream": True}


def _spawn(box: Box) -> psutil.Process:
    box.spawn()
    threading.Thread(target=box.process.stderr.readlines, daemon=True).start()
    return psutil.Process(box.process.pid)


def _median_ms(action: Callable[[], object], times: int) -> float:
    def timed() -> float:
        began = time.perf_counter()
        action()
        return 1000 * (time.perf_counter() - began)

    return statistics.median(timed() for _ in range(times))


def many_runs(box: Box, runs: int = RUNS) -> str:
    box.model.always(lambda body: "Done." if body["messages"][-1]["role"] == "tool" else shell("echo made > file"))
    daemon, rows = _spawn(box), []

    def work(_: int) -> None:
        with Client(box.client.url, box.owner_key) as client:
            for _ in range(runs // CLIENTS // 10):
                assert client.wait(client.start("Work.", mode="auto", profile="plain").id).status == "done"

    for tenth in range(1, 11):
        with ThreadPoolExecutor(CLIENTS) as threads:
            list(threads.map(work, range(CLIENTS)))
        box.model.requests.clear()
        time.sleep(1)
        held = f"{daemon.memory_info().rss / 1e6:.1f} MB, {daemon.num_fds()} open, {len(daemon.children())} children"
        rows.append(f"after {tenth * runs // 10}: {held}, listing {_median_ms(box.client.runs, 20):.1f} ms")
        print(f"  {rows[-1]}", flush=True)
    return f"{rows[0]}; {rows[-1]}"


def idle(box: Box) -> str:
    box.configure(server='listen = ["127.0.0.1:0", "wg-absent:8700"]')
    daemon = _spawn(box)
    box.run(shell("true"), "Done.")
    before = sum(daemon.cpu_times()[:2])
    time.sleep(30)
    said = f"{daemon.memory_info().rss / 1e6:.0f} MB, {(sum(daemon.cpu_times()[:2]) - before) / 30:.2%} of a core"
    box.http("POST", "/mcp", json={})
    return f"{said}; {daemon.memory_info().rss / 1e6:.0f} MB once MCP has been used"


def streams(box: Box) -> str:
    _spawn(box)
    headers = {"x-api-key": box.owner_key}
    with httpx2.Client(trust_env=False, headers=headers) as http:

        def added() -> float:
            direct = _median_ms(
                lambda: http.post(f"{box.model.url}/chat/completions", json=CHAT).raise_for_status(), 300
            )
            return (
                _median_ms(
                    lambda: http.post(f"{box.client.url}/v1/chat/completions", json=CHAT).raise_for_status(), 300
                )
                - direct
            )

        alone, release = added(), threading.Event()
        box.model.says(*[lambda _: release.wait() and "Late."] * STREAMS)
        box.model.requests.clear()
        runs = [box.client.start("Wait.").id for _ in range(STREAMS)]
        until(lambda: len(box.model.requests) == STREAMS)

        async def hold() -> tuple[float, list[str]]:
            limits = httpx2.Limits(max_connections=None)
            async with httpx2.AsyncClient(
                base_url=box.client.url, headers=headers, trust_env=False, limits=limits, timeout=120
            ) as many:
                opened = [
                    await many.send(many.build_request("GET", f"/v1/runs/{run}/events"), stream=True) for run in runs
                ]
                beside = await asyncio.to_thread(added)
                release.set()
                return beside, [(await response.aread()).decode() for response in opened]

        beside, texts = asyncio.run(hold())
    assert all("Late." in text and text.endswith("event: end\n\n") for text in texts)
    return f"a chat request gains {alone:.1f} ms, and {beside:.1f} ms beside {STREAMS} unread streams"


def fuzzed_api(box: Box) -> str:
    """With a key that cannot name a folder of this machine."""
    _spawn(box)
    run = box.run(shell("echo x > a"), "Done.", workspace="files", mode="review")
    known = {"path.run_id": run.id, "body.model": "main"}
    (box.workspace.parent / "schemathesis.toml").write_text(
        "[parameters]\n"
        + "".join(f"{json.dumps(name)} = {json.dumps(value)}\n" for name, value in known.items() if "path" in name)
    )
    options = "--checks not_a_server_error --max-examples 60 --seed 1 --phases examples,coverage,fuzzing --no-color"
    program, key = Path(sys.executable).with_name("schemathesis"), box.key("chat", "run", "approve")
    # With no embedder here, the right answer of /v1/embeddings is a 503. The brake on /v1/pair would only slow this.
    command = [program, "run", f"{box.client.url}/openapi.json", "-H", f"x-api-key: {key}", *options.split()]
    command += ["--exclude-path-regex", "embeddings|pair"]
    done = subprocess.run(
        command, cwd=box.workspace.parent, capture_output=True, text=True, env={"PATH": "/usr/bin", "LANG": "C.UTF-8"}
    )
    assert done.returncode == 0, done.stdout[-8000:]
    return " ".join(done.stdout.partition("SUMMARY")[2].replace("=", "").split())
