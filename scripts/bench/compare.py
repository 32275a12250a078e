"""Time appliance against llama-server and Ollama on one GGUF. A workload that is already in the results is skipped."""

import argparse
import json
import shlex
import shutil
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path

from appliance.core.value import JsonObject
from scripts.bench import servers, workloads
from scripts.bench.report import OURS, PEER, WORKLOADS, table
from scripts.bench.servers import Server, Setting

Start = Callable[[Setting, Path], AbstractContextManager[Server]]
_RESTARTS = 3


def measure(
    workload: str, contenders: dict[str, Start], setting: Setting, scratch: Path, most_cases: int | None
) -> Iterator[JsonObject]:
    """All the servers stay up, and take each case in turn, with a different one going first each time."""
    cases = workloads.cases(workload)[:most_cases]
    setting = replace(setting, clients=len(cases[0]))
    with ExitStack() as stack:
        running = {name: stack.enter_context(start(setting, scratch / name)) for name, start in contenders.items()}
        dialect = running[OURS].client.get("/v1/status").json()["models"][0]["dialect"]
        names = list(running)
        for number, case in enumerate(cases):
            for name in names[number % len(names) :] + names[: number % len(names)]:
                bodies = case if name == OURS else [workloads.with_tools_in_prompt(body, dialect) for body in case]
                yield {"server": name, "case": number} | _timed(workload, running[name], bodies)


def _timed(workload: str, server: Server, bodies: list[JsonObject]) -> JsonObject:
    if workload not in ("prefill", "clients"):
        # With the prompt cached first, the clock sees the writing alone, and no server's own timings are needed.
        server.ask(bodies[0] | {"max_tokens": 1})
    # Whatever a server does once it is idle must not be charged to the next request.
    time.sleep(0.5)
    with ThreadPoolExecutor(len(bodies)) as clients:
        started = time.perf_counter()
        replies = list(clients.map(server.ask, bodies))
        seconds = time.perf_counter() - started
    time.sleep(0.5)
    tokens = sum(reply["prompt_tokens" if workload == "prefill" else "tokens"] for reply in replies)
    return {"seconds": seconds, "tokens": tokens, "output": [reply["output"] for reply in replies]}


def measure_restart(contenders: dict[str, Start], setting: Setting, scratch: Path) -> Iterator[JsonObject]:
    """The peers keep nothing across a restart, so for them any start is like the first, and one is measured."""
    for round_ in range(1 + _RESTARTS):
        for name, start in contenders.items():
            if name == OURS or round_ == 1:
                launched = time.perf_counter()
                with start(setting, scratch / name) as server:
                    loading = time.perf_counter() - launched
                    reply = server.ask(workloads.after_restart(round_))
                    time.sleep(2)
                    reply |= {"loading_seconds": loading, "megabytes": server.peak_megabytes(), "tokens": 1}
                yield {"server": name, "case": round_, "priming": round_ == 0} | reply


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="the GGUF file")
    parser.add_argument("--llama-server", type=Path, required=True, help="built from llama-cpp-python's own source")
    parser.add_argument("--speculation", default="", help="options for a second llama-server, as one string")
    parser.add_argument("--ollama", type=Path)
    parser.add_argument("--scratch", type=Path, required=True, help="a folder for the servers' own files")
    parser.add_argument("--results", type=Path, required=True, help="JSON Lines, which are added to")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--context", type=int, default=4096)
    parser.add_argument("--set", action="append", default=[], help="a line for appliance's model, such as repack=false")
    parser.add_argument("--only", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--cases", type=int, help="only this many cases of each workload, for a quick run")
    options = parser.parse_args()

    setting = Setting(options.model.resolve(), options.threads, options.context, lines=tuple(options.set))
    scratch = options.scratch.resolve()
    contenders: dict[str, Start] = {OURS: servers.appliance}
    contenders[PEER] = partial(servers.llama_server, options.llama_server, [])
    if options.ollama:
        contenders["Ollama"] = partial(servers.ollama, options.ollama)
    writers = dict(contenders)
    if options.speculation:
        tuned = partial(servers.llama_server, options.llama_server, shlex.split(options.speculation))
        writers[f"{PEER}, speculating"] = tuned
    for name in writers:
        (scratch / name).mkdir(parents=True, exist_ok=True)

    options.results.touch()
    rows = [json.loads(line) for line in options.results.read_text().splitlines()]
    for workload in options.only:
        if any(row["workload"] == workload for row in rows):
            continue
        shutil.rmtree(scratch / OURS / "cache", ignore_errors=True)
        if workload == "restart":
            measured = measure_restart(contenders, setting, scratch)
        else:
            measured = measure(
                workload, contenders if workload == "prefill" else writers, setting, scratch, options.cases
            )
        for row in measured:
            print(f"{workload} {row['case']}, {row['server']}: {row['tokens']} in {row['seconds']:.2f} s", flush=True)
            rows.append({"workload": workload} | row)
        options.results.write_text("".join(json.dumps(row) + "\n" for row in rows))
    print(table(rows))


if __name__ == "__main__":
    main()
