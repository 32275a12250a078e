"""Measures `ask_each` and `move_each` on made-up bills, through the daemon of APPLIANCE_HOME.

python -m scripts.bench.each file --scratch DIR [--letters 100] [--scans 20] [--attempts 1] [--split test] [--request 0]
python -m scripts.bench.each sum --scratch DIR [--letters 40] [--split test] [--request 0]
python -m scripts.bench.each cost --scratch DIR [--letters 500]

`file` and `sum` give the default model a task in plain words, so it must find the tools by itself. `cost` has a
workflow make the call, twice, and gives its time, the model's share of that, and the daemon's memory.
"""

import argparse
import json
import random
import time
import tomllib
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path

import psutil

from appliance.cli.connect import connected
from appliance.client import Client
from appliance.core.config.home import Home
from appliance.core.events import Consulted, Replied, ToolFinished
from appliance.core.run import Run
from scripts.bench import pages

_STEP = '[[steps]]\nname = "bills"\neach = "files:inbox/*"\nfields = { sender = "Who sent it", total = "The total" }'


@dataclass(frozen=True)
class Letter:
    sender: str
    day: date
    cents: int
    content: bytes


def write_letters(folder: Path, senders: list[dict[str, str]], count: int, scans: int, seed: int) -> list[Letter]:
    chance, letters = random.Random(seed), []
    folder.mkdir(parents=True)
    for number in range(count):
        sender, cents = chance.choice(senders), chance.randrange(900, 40_000)
        day = date(2025, 1, 1) + timedelta(days=chance.randrange(700))
        days = {"date": day, "due": day + timedelta(days=21), "earlier": day - timedelta(days=40)}
        text = sender["text"].format(
            **{hole: each.strftime(sender["date_format"]) for hole, each in days.items()},
            total=f"{cents / 100:.2f}",
            other=f"{chance.randrange(900, 40_000) / 100:.2f}",
            number=chance.randrange(10**7),
        )
        if number < scans:
            page = pages.drawn([(line, "") for line in text.splitlines()], number, width=800)
            name, content = f"scan{number:04}.jpg", pages.spoilt(page, "askew", number)
        else:
            name, content = f"doc{number:04}.txt", text.encode()
        (folder / name).write_bytes(content)
        letters.append(Letter(sender["known_by"], day, cents, content))
    return letters


def tell_cost(client: Client, run: Run) -> None:
    runs = [run.id, *run.children]
    replies = [event for each in runs for event in client.events(each, follow=False) if isinstance(event, Replied)]
    longest = max((each.usage.prompt_tokens + each.usage.completion_tokens for each in replies), default=0)
    print(f"run {run.id}: {run.status}, {run.steps} steps, {longest} tokens of conversation, {run.seconds:.0f} s")


def file_them(client: Client, workspace: Path, letters: list[Letter], task: str, attempts: int) -> None:
    run = client.wait(client.start(task, workspace=str(workspace), mode="auto", attempts=attempts).id)
    places = {file.read_bytes(): file for file in workspace.rglob("*") if file.is_file()}
    right = sum(
        bool(place := places.get(each.content))
        and each.sender in str(place and place.parent.relative_to(workspace)).lower()
        and str(place and place.name).startswith(str(each.day))
        for each in letters
    )
    folders = {place.parent for place in places.values()} - {workspace / "inbox"}
    print(f"{right} of {len(letters)} are filed rightly, from {len({each.sender for each in letters})} senders")
    print(f"they are in {len(folders)} folders, and {len([*(workspace / 'inbox').glob('*.*')])} stayed in inbox")
    tell_cost(client, run)


def add_them(client: Client, workspace: Path, letters: list[Letter], task: str) -> None:
    run = client.wait(client.start(task, workspace=str(workspace)).id)
    print(f"the sum is {sum(each.cents for each in letters) / 100:.2f}, and the answer: {run.answer or run.reason}")
    tell_cost(client, run)


def cost(client: Client, workspace: Path) -> None:
    home = Home.find()
    home.workflows.mkdir(exist_ok=True)
    (home.workflows / "bench-each.toml").write_text(f'{_STEP}\nmove_to = "filed/{{sender}}/"')
    for turn in ("first", "again"):
        started = client.start("Go.", workspace=str(workspace), workflow="bench-each", max_tokens=10**9)
        daemon, most = psutil.Process(json.loads(home.daemon_file.read_text())["pid"]), 0
        while (run := client.get(started.id)).status == "running":
            most = max(most, daemon.memory_info().rss)
            time.sleep(0.2)
        events = list(client.events(run.children[1], follow=False))
        asked = [event for event in events if isinstance(event, Consulted)]
        whole = sum(event.seconds for event in events if isinstance(event, ToolFinished))
        busy, until = 0.0, 0.0
        for start, end in sorted((each.at - each.seconds, each.at) for each in asked):
            busy, until = busy + max(0, end - max(start, until)), max(until, end)
        print(f"{turn}: {len(asked)} requests, {whole:.1f} s, the model busy for {busy:.1f} s, {most >> 20} MB at most")
        print(f"  {run.seconds:.1f} s with the moves: {(run.answer or str(run.reason)).splitlines()[0]}")
        client.discard(run.id)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=("file", "sum", "cost"))
    parser.add_argument("--scratch", type=lambda text: Path(text).resolve(), required=True)
    parser.add_argument("--letters", type=int, default=100)
    parser.add_argument("--scans", type=int, default=0)
    parser.add_argument("--attempts", type=int, default=1)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--split", choices=("dev", "test"), default="dev")
    parser.add_argument("--request", type=int, default=0, help="Which of the split's wordings is used.")
    options = parser.parse_args()
    split = tomllib.loads(Path(__file__).with_name(f"letters-{options.split}.toml").read_text(encoding="utf-8"))
    workspace = options.scratch / f"letters-{time.time_ns()}"
    letters = write_letters(workspace / "inbox", split["senders"], options.letters, options.scans, options.seed)
    with connected() as client:
        if options.what == "file":
            file_them(client, workspace, letters, split["file"][options.request], options.attempts)
        elif options.what == "sum":
            add_them(client, workspace, letters, split["sum"][options.request])
        else:
            cost(client, workspace)


if __name__ == "__main__":
    main()
