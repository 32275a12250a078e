"""Race llama-server: at its defaults, with the flags that match our tuned plan, and with its own speculation.

The servers take turns, each started afresh, so each has the whole of the GPU. The events that need trained weights run
only if `--only` names them.
"""

import argparse
import ctypes
import json
import shlex
import shutil
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median

from appliance.core.value import JsonObject
from scripts.bench import servers, workloads
from scripts.bench.report import OURS, PEER
from scripts.bench.servers import Server, Setting

_SAMPLING = {"temperature": 1, "top_k": 20, "top_p": 1, "min_p": 0, "presence_penalty": 0, "seed": 1}
"""Greedy text from random weights may loop, which would hand drafting a false win."""
_TOKENS_A_BOX = 25


@dataclass(frozen=True)
class Lap:
    server: Server
    seed: int
    scale: float
    dialect: str | None
    """For a peer, the dialect in which appliance prompts this model with tools."""

    def ask(self, messages: list[JsonObject], tokens: int) -> JsonObject:
        return self.server.ask({"messages": messages, "max_tokens": max(round(tokens * self.scale), 1)} | _SAMPLING)

    def text(self, tokens: int, part: int) -> JsonObject:
        listed = workloads.inventory(max(round(tokens * self.scale / _TOKENS_A_BOX), 1), 100 * self.seed + part)
        return {"role": "user", "content": f"{listed}\nWrite a long story about these boxes."}


def writing(lap: Lap) -> float:
    reply = lap.ask([lap.text(0, 0)], 400)
    return float(reply["tokens"] / reply["seconds"])


def reading(lap: Lap) -> float:
    """Three prompts, so that the cache fills and must make room."""
    replies = [lap.ask([lap.text(6000, part)], 0) for part in (1, 2, 3)]
    return float(sum(reply["prompt_tokens"] for reply in replies) / sum(reply["seconds"] for reply in replies))


def clients(lap: Lap) -> float:
    started = time.perf_counter()
    with ThreadPoolExecutor(4) as threads:
        replies = list(threads.map(lambda part: lap.ask([lap.text(0, part)], 200), range(4, 8)))
    return float(sum(reply["tokens"] for reply in replies) / (time.perf_counter() - started))


def conversation(lap: Lap) -> float:
    """1,000 tokens, then eight turns that each write 40 and add 300."""
    messages, started = [lap.text(1000, 10)], time.perf_counter()
    for turn in range(8):
        said = str(lap.ask(messages, 40)["output"])
        messages += [{"role": "assistant", "content": said}, lap.text(300, 11 + turn)]
    return 60 / (time.perf_counter() - started)


def replay(lap: Lap) -> float:
    """Each step is asked with the recorded history, so both servers read the same, and write what they choose."""
    bodies = workloads.recorded_steps()
    if lap.dialect:
        bodies = [workloads.with_tools_in_prompt(body, lap.dialect) for body in bodies]
    # On a box in use, the instructions and the tools are always in the cache.
    lap.server.ask(bodies[0] | {"max_tokens": 1})
    replies = [lap.server.ask(body) for body in bodies]
    print(f"  it wrote {sum(reply['tokens'] for reply in replies)} tokens", flush=True)
    return float(60 / sum(reply["seconds"] for reply in replies))


def prose(lap: Lap, *, thinking: bool = False) -> float:
    switch = {"max_tokens": round(400 * lap.scale), "chat_template_kwargs": {"enable_thinking": thinking}}
    replies = [lap.server.ask({"messages": case[0]["messages"][1:]} | switch) for case in workloads.cases("prose")]
    return float(sum(reply["tokens"] for reply in replies) / sum(reply["seconds"] for reply in replies))


def documents(lap: Lap) -> float:
    """21 texts of about 300 tokens, each to JSON, from 16 clients."""
    started, texts = time.perf_counter(), [workloads.inventory(12, 100 * lap.seed + part) for part in range(21)]
    with ThreadPoolExecutor(16) as threads:
        list(threads.map(lambda text: lap.server.ask(workloads.extraction(text)), texts))
    return len(texts) / (time.perf_counter() - started)


def like_flags(settings: JsonObject) -> list[str]:
    """llama-server's names for what our tuning chose."""
    flags = ["--kv-unified", "--parallel", settings["sequences"]] if "sequences" in settings else []
    flags += ["--batch-size", settings["batch"], "--ubatch-size", settings["batch"]] if "batch" in settings else []
    flags += ["--moe-cache-mib", settings["expert_cache_mb"]] if settings.get("expert_cache_mb") else []
    flags += ["--load-mode", "none"] if settings.get("pin_experts") else []
    flags += ["--no-repack"] if settings.get("repack") is False else []
    return [str(flag) for flag in flags]


EVENTS: dict[str, tuple[str, Callable[[Lap], float]]] = {
    "writing": ("Writing, tokens/s", writing),
    "reading": ("Reading, tokens/s", reading),
    "clients": ("Four clients, tokens/s", clients),
    "conversation": ("Conversations a minute", conversation),
    "replay": ("Replayed runs a minute", replay),
    "prose": ("Prose, tokens/s", prose),
    "thinking": ("Thinking, tokens/s", partial(prose, thinking=True)),
    "documents": ("Documents a second", documents),
}
_WITH_ANY_WEIGHTS = ["writing", "reading", "clients", "conversation", "replay"]


def shrink_gpu(free_gb: float) -> None:
    """Hold all of the first GPU's memory but this much, until this process ends."""
    from appliance.inference.engine import native_log
    from appliance.inference.engine.devices import find_gpus

    native_log.start()
    if not (gpus := find_gpus()):
        raise SystemExit("--free-gb needs a GPU")
    pointer, library = ctypes.c_void_p, native_log.LIBRARY
    buffer_type = ctypes.CFUNCTYPE(pointer, pointer)(("ggml_backend_dev_buffer_type", library))(gpus[0].handle)
    allocate = ctypes.CFUNCTYPE(pointer, pointer, ctypes.c_size_t)(("ggml_backend_buft_alloc_buffer", library))
    if not allocate(buffer_type, max(gpus[0].free_bytes - int(free_gb * 2**30), 0)):
        raise SystemExit(f"cannot hold the memory of {gpus[0].name}")


def race(options: argparse.Namespace, setting: Setting, folder: Path) -> dict[str, dict[str, list[float]]]:
    """By server and event, the speed in each round."""
    starts = {OURS: partial(servers.appliance, tuned=True)}
    with starts[OURS](setting, folder) as server:
        status = server.client.get("/v1/status").json()["models"][0]
    print(json.dumps({key: status[key] for key in ("device", "tuning", "notice")}), flush=True)
    flags = {
        "": [],
        ", like flags": like_flags(status["tuning"]["settings"]),
        ", speculating": shlex.split(options.speculation),
    }
    starts |= {PEER + name: partial(servers.llama_server, options.llama_server, given) for name, given in flags.items()}
    speeds: dict[str, dict[str, list[float]]] = {name: defaultdict(list) for name in starts}
    for round_ in range(options.rounds):
        for name in reversed(starts) if round_ % 2 else starts:
            shutil.rmtree(folder / "cache", ignore_errors=True)
            with starts[name](setting, folder) as server:
                lap = Lap(server, round_, options.scale, None if name == OURS else status["dialect"])
                for event in options.only:
                    speeds[name][event].append(speed := EVENTS[event][1](lap))
                    print(f"{event}, {name}: {speed:.2f}", flush=True)
    return speeds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="the GGUF file")
    parser.add_argument("--llama-server", type=Path, required=True, help="built from llama-cpp-python's own source")
    parser.add_argument("--threads", type=int, default=8)
    parser.add_argument("--context", type=int, default=16384)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--scale", type=float, default=1, help="of every length but the replay's; 0.03 suits a CPU")
    parser.add_argument("--free-gb", type=float, help="leave only this much of the GPU free")
    parser.add_argument("--set", action="append", default=[], help="a line for appliance's model, such as batch=2048")
    parser.add_argument("--only", nargs="+", choices=EVENTS, default=_WITH_ANY_WEIGHTS)
    parser.add_argument("--speculation", default="--spec-default", help="llama-server's flags for it")
    options = parser.parse_args()
    if options.free_gb:
        shrink_gpu(options.free_gb)

    setting = Setting(options.model.resolve(), options.threads, options.context, lines=tuple(options.set))
    with tempfile.TemporaryDirectory() as folder:
        speeds = race(options, setting, Path(folder))
    peers = [name for name in speeds if name != OURS]
    print(f"| Work | {OURS} | {' | '.join(peers)} |\n|{'---|' * (2 + len(peers))}")
    for event in options.only:
        ours, theirs = median(speeds[OURS][event]), [median(speeds[name][event]) for name in peers]
        print(f"| {EVENTS[event][0]} | {ours:.2f} |" + "".join(f" {one:.2f} ({ours / one:.2f}) |" for one in theirs))


if __name__ == "__main__":
    main()
