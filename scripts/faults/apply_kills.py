"""SIGKILL for a process that does nothing but apply and undo, so that nearly every kill falls in the middle of one."""

import os
import random
import signal
import time
from collections import Counter
from pathlib import Path

from appliance.changes import install, transaction
from appliance.changes.ledger import Ledger
from tests.box import Box
from tests.sandbox import box as staging

ROUNDS = 2000


def _step(ledger: Ledger) -> None:
    if ledger.state.applied:
        transaction.undo(ledger, ledger.state.applied)
        return
    if not ledger.state.staged:
        transaction.restore(ledger, None)
    transaction.apply(ledger, ledger.state.staged)


def _state(workspace: Path) -> dict[str, object]:
    """Every path's mode and content, and the inode of each file that only moves."""
    found = staging.read_tree(workspace)
    return {
        path: (mode, content, (workspace / path).stat().st_ino if content and content[:5] == b"moves" else None)
        for path, (mode, content) in found.items()
    }


def apply_kills(box: Box, rounds: int = ROUNDS) -> str:
    stage, chance, counts = staging.Box(box.workspace), random.Random(0), Counter[str]()
    moving = ["1", "2", "3", "left", "right", "in/a", "in/deep/b", "in/leaves"]
    stage.write({name: f"moves {name}" for name in moving} | dict.fromkeys(["edited", "deleted", "in/dropped"], "old"))
    stage.open().do("mv 3 4; mv 2 3; mv 1 2; mv left x; mv right left; mv x right; echo new | tee edited 1; rm deleted")
    stage.move("in", "sorted/2020").do("rm sorted/2020/dropped; mv sorted/2020/leaves .; echo new > sorted/2020/added")
    stage.call("release")
    ledger, workspace = stage.stage.ledger, stage.workspace
    before, began = _state(workspace), time.monotonic()
    _step(ledger)
    after, span = _state(workspace), 2 * (time.monotonic() - began)
    for number in range(rounds):
        ready, started = os.pipe()
        if (child := os.fork()) == 0:
            try:
                os.write(started, b"!")
                while True:
                    _step(ledger)
            finally:
                os._exit(1)
        os.read(ready, 1)
        time.sleep(chance.uniform(0, span))
        os.kill(child, signal.SIGKILL)
        assert os.WIFSIGNALED(os.waitpid(child, 0)[1]), "an apply or an undo failed by itself"
        for end in (ready, started):
            os.close(end)
        counts["with a journal open"] += (ledger.folder / install.JOURNAL).exists()
        counts["with the folder half changed"] += _state(workspace) not in (before, after)
        ledger = Ledger(ledger.folder, workspace)
        install.settle(ledger)
        assert _state(workspace) == (after if ledger.state.applied else before), f"kill {number} left it half done"
        if (number + 1) % 250 == 0:
            print(f"  after {number + 1} kills: {dict(counts)}", flush=True)
    return f"{rounds} kills, each settled to all or nothing: {dict(counts)}"
