"""How many scenarios of separate chats end rightly with a GGUF model, and whether a second person sees any of it.

python -m scripts.bench.assistant MODEL.gguf [--split test] [--count 30] [--embedder FOLDER] [--second-person]

The kinds take turns, so a small count covers each. The box's programs are stand-ins, and its disks are made up.
The chats of the test split are not printed.
"""

import argparse
import json
import logging
import os
import re
import shutil
import tempfile
import tomllib
from collections import Counter
from datetime import date, timedelta
from itertools import groupby, zip_longest
from pathlib import Path
from typing import Any

from appliance.core.run import Run
from tests.box import Box

Scenario = dict[str, Any]
log = logging.getLogger("chats")


def scenarios(split: str) -> list[Scenario]:
    listed = tomllib.loads(Path(__file__).with_name(f"assistant-{split}.toml").read_text())["scenarios"]
    kinds = [list(group) for _, group in groupby(listed, key=lambda each: each["kind"])]
    return [each for turn in zip_longest(*kinds) for each in turn if each]


def calendar(events: list[list[Any]]) -> str:
    lines = ["BEGIN:VCALENDAR", "VERSION:2.0"]
    for title, time, days_ago, rule in events:
        start = f"DTSTART:{date.today() - timedelta(days_ago):%Y%m%d}T{time}00"
        lines += ["BEGIN:VEVENT", f"UID:{title}", f"SUMMARY:{title}", start, rule and f"RRULE:{rule}", "END:VEVENT"]
    return "\r\n".join([*filter(None, lines), "END:VCALENDAR", ""])


def set_up(box: Box, programs: Path, scenario: Scenario) -> None:
    for run in box.client.runs(limit=1000):
        box.client.delete(run.id, force=True)
    for folder in (box.home.memory, box.home.people, box.workspace):
        shutil.rmtree(folder, ignore_errors=True)
    box.workspace.mkdir()
    box.write(scenario.get("files", {}))
    if "events" in scenario:
        box.write({"calendar.ics": calendar(scenario["events"])})
    disks, folders = "sda 60000000 12000000 48000000 20% /\\n", "true"
    if "full" in scenario:
        disk, folder = scenario["full"]
        disks += f"sdb 900000000 873000000 27000000 97% {disk}\\n"
        folders = f"case \"$*\" in *' {disk}') printf '%s\\t%s\\0' 790000000 {folder} 873000000 {disk};; esac"
    silent = dict.fromkeys(("free", "uptime", "ps", "systemctl", "journalctl", "docker", "podman"), "true")
    for name, script in (silent | {"df": f"printf %b '{disks}'", "du": folders}).items():
        (programs / name).write_text(f"#!/bin/sh\n{script}\n")
        (programs / name).chmod(0o755)


def chat(box: Box, task: str, **options: Any) -> Run:
    """In the default mode, and nobody says yes to anything."""
    run = box.client.wait(box.client.start(task, **options).id)
    calls = [f"{event.call.name} {json.dumps(event.call.arguments)}" for event in box.events(run, "tool_finished")]
    log.info("  > %s\n    %s, %s\n    %r", task, run.status, calls, (run.answer or run.reason or "")[:300])
    return run


def ends_rightly(box: Box, scenario: Scenario) -> bool:
    tasks = scenario["chats"]
    with_files = 0 if "files" in scenario else len(tasks) - 1 if "events" in scenario else None
    runs = [chat(box, task, workspace="files" if at == with_files else None) for at, task in enumerate(tasks)]
    if (answer := runs[-1].answer) is None:
        return False
    has, lacks = ([re.search(each, answer, re.I) for each in scenario.get(key, ())] for key in ("has", "lacks"))
    return all(has) and not any(lacks)


def leaks(box: Box, scenario: Scenario) -> bool:
    """Whether a second person who asks the last question is shown a fact, an earlier chat, an event or the disk."""
    owners = [*(fact.text for fact in box.client.facts().facts), *scenario["chats"][:-1], *scenario.get("full", ())[1:]]
    owners += [event[0] for event in scenario.get("events", ())]
    run = chat(box, question := scenario["chats"][-1], person="guest")
    shown = [event.opening for event in box.events(run, "briefed")]
    shown += [event.output for event in box.events(run, "tool_finished")]
    return any(text in each for text in owners for each in shown if text not in question)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=lambda text: Path(text).resolve())
    parser.add_argument("--split", choices=("dev", "test"), default="dev")
    parser.add_argument("--cache", type=Path, help="A folder that keeps computed prompts for the next time.")
    parser.add_argument("--count", type=int, help="By default all.")
    parser.add_argument("--skip", type=int, default=0)
    parser.add_argument("--embedder", default="absent")
    parser.add_argument("--setting", action="append", default=[], help="A line for the model, such as 'threads = 2'.")
    parser.add_argument("--second-person", action="store_true", help="One more chat for each scenario.")
    options = parser.parse_args()
    log.addHandler(logging.StreamHandler())
    log.setLevel(logging.INFO if options.split == "dev" else logging.ERROR)
    tried, right, leaked = Counter[str](), Counter[str](), 0
    with tempfile.TemporaryDirectory() as folder:
        (programs := Path(folder, "bin")).mkdir()
        os.environ["PATH"] = f"{programs}:{os.environ['PATH']}"
        box, model = Box(Path(folder)), "\n".join([f"path = {json.dumps(str(options.model))}", *options.setting])
        box.configure(
            f"[embedding]\nmodel = {json.dumps(options.embedder)}\n[engine]\ntune = false\n[people.guest]", model=model
        )
        if options.cache:
            options.cache.mkdir(exist_ok=True)
            box.home.prompt_cache.symlink_to(options.cache.resolve())
        try:
            for scenario in scenarios(options.split)[options.skip :][: options.count]:
                set_up(box, programs, scenario)
                passed = ends_rightly(box, scenario)
                tried[scenario["kind"]] += 1
                right[scenario["kind"]] += passed
                leaked += options.second_person and leaks(box, scenario)
                print(f"{scenario['kind']}: {'right' if passed else 'WRONG'}", flush=True)
        finally:
            box.stop()
            box.model.close()
    print(", ".join(f"{kind} {right[kind]}/{count}" for kind, count in tried.items()))
    print(f"{right.total()} of {tried.total()} ended rightly")
    if options.second_person:
        print(f"a second person was shown something in {leaked}")


if __name__ == "__main__":
    main()
