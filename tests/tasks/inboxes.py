"""A task `t` that watches inbox/, and a scripted clerk who enters what the run is told of in a ledger."""

import json
import re

from tests.box import until
from tests.scripted import Raw, shell

REFUSAL = Raw(status=400)


def watch(box, more="", pattern="inbox/*.pdf"):
    (box.workspace / "inbox").mkdir(exist_ok=True)
    text = f'prompt = "File them."\nworkspace = "files"\non_change = "{pattern}"\nsettle_seconds = 0.2\n{more}'
    box.write({"t.toml": text}, box.home.tasks)


def named_in(body):
    return re.findall(r'^- "(inbox/.*)"$', body["messages"][1]["content"], re.MULTILINE)


def clerk(files_away=False, fails=lambda names: False):
    def reply(body):
        names = " ".join(named_in(body))
        if fails(names):
            return REFUSAL
        if body["messages"][-1]["role"] == "tool" or not names:
            return "Entered."
        move = 'mkdir -p filed; mv $f "filed/$(cat $f).pdf";' if files_away else ""
        return shell(f"for f in {names}; do echo $(cat $f) >> ledger.csv; {move} done")

    return reply


def ledger(box):
    file = box.workspace / "ledger.csv"
    return sorted(file.read_text().split()) if file.exists() else []


def rested(box, count):
    """The task's runs, the oldest first, once there are so many and none is working."""

    def found():
        runs = box.client.runs(task="t")
        return len(runs) >= count and all(run.status != "running" for run in runs) and runs[::-1]

    return until(found)


def told(box, run):
    return json.loads((box.home.inputs / run.id / "changed.json").read_text())


def owed(box):
    (status,) = box.client.tasks()
    return {each.path.removeprefix("inbox/"): each.state for each in status.owed}
