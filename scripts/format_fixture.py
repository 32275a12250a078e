"""Write today's stored formats as a fixture that every later release must open: python -m scripts.format_fixture N."""

import json
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from appliance.cli.task_running import run_task
from appliance.store.backup import back_up
from tests.box import Box, tree
from tests.scripted import call, shell

FILES = {
    "agents/helper.md": "---\ndescription: Reads.\nmode: plan\n---\nRead.\n",
    "skills/tidy/SKILL.md": "---\nname: tidy\ndescription: Tidies.\n---\nSweep.\n",
    "workflows/list.toml": '[[steps]]\nname = "list"\ncommand = ["ls"]\n',
    "tasks/nightly.toml": 'prompt = "Look."\non_calendar = "daily"\nworkspace = "files"\nverify = true\n',
}


def fill(box: Box) -> dict[str, object]:
    box.configure('[permissions]\nask = ["shell(rm *)"]\n[routes.r]\ndefault = "main"\ndaily_requests = { main = 99 }')
    box.write(FILES, box.home.config)
    box.write({"list.txt": "eggs\n"})
    box.client.remember("style", "Be brief.", preference=True)
    for day in ("Thursday", "Friday"):
        box.client.remember("bins", day)
    below = [call("delegate", agent="helper", goal="Read."), "It has eggs."]
    applied = box.run(*below, shell("echo milk >> list.txt"), "Added.", workspace="files", model="r")
    waiting = box.run(shell("echo later > later.txt"), "Made.", workspace="files", mode="review")
    parked, flow = box.run(shell("rm list.txt"), workspace="files"), box.run(workflow="list", workspace="files")
    box.http("POST", f"/v1/runs/{applied.id}/label", json={"title": "Milk", "pinned": True}).raise_for_status()
    box.model.says("Seen.", '{"verdict": "confirmed"}')
    night = run_task(box.home, "nightly")
    box.write({"nightly.toml": FILES["tasks/nightly.toml"] + 'inputs = ["false"]\n'}, box.home.tasks)
    run_task(box.home, "nightly")
    runs = [applied, waiting, parked, flow, box.client.get(night["run"]), box.client.get(applied.children[0])]
    then = {run.id: [run.status, run.answer, [event.type for event in box.events(run)]] for run in runs}
    return {"key": box.key("run"), "applied": applied.id, "waiting": waiting.id, "runs": then}


def main(target: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        box, out = Box(Path(scratch)), Path(scratch, "out")
        expected = fill(box)
        box.stop()
        back_up(box.home, Path(scratch, "backup"))
        out.mkdir(parents=True, exist_ok=True)
        subprocess.run(["tar", "xf", Path(scratch, "backup"), "--no-same-owner"], cwd=out, check=True)
        with closing(sqlite3.connect(out / "data/appliance.db")) as db:
            written = {"appliance.sql": "\n".join(db.iterdump()), "expected.json": json.dumps(expected, indent=1)}
        box.write(written | {f"files/{name}": content for name, content in tree(box.workspace).items()}, out)
        target.mkdir(parents=True)
        for name, content in tree(out).items():
            if not name.startswith(("data/appliance.db", "data/owner.key")):
                box.write({name: content.replace(bytes(box.workspace), b"@FILES@")}, target)


if __name__ == "__main__":
    main(Path(__file__).parent.parent / "tests/store/formats" / sys.argv[1])
