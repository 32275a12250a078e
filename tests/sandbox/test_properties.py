"""Random changes to random trees lose nothing, whatever goes wrong while they are applied or undone."""

import itertools
import os
import random
import shlex
import subprocess
from contextlib import suppress

import pytest

from appliance.changes import fs
from appliance.core.errors import StorageError
from tests.isolated import copy_whole
from tests.sandbox.box import as_git_sees, patched_copy, read_tree
from tests.sandbox.faults import Crash, injected

SEEDS = int(os.environ.get("APPLIANCE_TEST_SEEDS", "2"))
NAMES = ["a", "b", "c d", "é\n", os.fsdecode(b"\xff")]
CONTENTS = ["", "one\\n", "one\\ntwo\\n", "two\\r\\nno end", "\\0\\1\\377"]
STEPS = [
    "printf {text} > {p}",
    "printf {text} >> {p}",
    "rm -rf {p}",
    "rm -rf {p}; mkdir -p {p}",
    "rm -rf {p}; printf {text} > {p}",
    "mkdir -p {p}/a; printf {text} > {p}/a/b",
    "rm -f {p}; ln -sT nowhere/{q} {p}",
    "test ! -e {q} && test ! -L {q} && mv -T {p} {q}",
    "chmod {mode} {p}",
    "touch -c {p}",
]


def script(chance, length):
    """Steps may fail, as they do for a model. Links lead nowhere, so this is safe to run on the host too."""

    def path():
        return shlex.quote("/".join(chance.choices(NAMES, k=chance.choice([1, 1, 2, 2, 3]))))

    def step():
        text, mode = shlex.quote(chance.choice(CONTENTS)), chance.choice(["700", "755", "750"])
        return chance.choice(STEPS).format(p=path(), q=path(), text=text, mode=mode)

    return "exec 2>/dev/null\n" + "\n".join(step() for _ in range(length))


def on_host(folder, text):
    subprocess.run(["sh", "-c", text], cwd=folder, env={"PATH": os.defpath})


def survive(box, method, kind, at, start, end):
    """Suffer one fault, restart, and return whether the change happened. Anything in between fails the test."""
    with injected(kind, at) as fault, suppress(Crash, StorageError):
        box.call(method)
    if kind == "crash":
        with injected("crash", at % 7), suppress(Crash):
            box.open()
    with injected("crash", 0):
        box.open()
    happened = bool(box.call("applied")) == (method == "apply")
    assert box.tree() == (end if happened else start), (method, kind, at)
    assert happened or fault.struck
    return happened


@pytest.mark.parametrize("seed", range(SEEDS))
def test_random_changes_are_staged_applied_and_undone_exactly(either, seed):
    box, chance = either, random.Random(f"{seed} {either.staging}")
    model = box.root / "model"
    on_host(box.workspace, script(chance, 40))
    copy_whole(box.workspace, model)
    original = box.open().tree()
    for _ in range(3):
        text = script(chance, 12)
        assert box.run(text).refused == ()
        on_host(model, text)
        if chance.random() < 0.3:
            box.open()
    assert box.tree() == original
    expected = read_tree(model)

    patched = box.root / "patched"
    copy_whole(box.workspace, box.root / "tracked")
    on_host(box.root / "tracked", "find . -mindepth 1 -type d -empty -delete")  # Git knows no empty folders.
    assert as_git_sees(patched_copy(box.root / "tracked", patched, box.call("diff", binary=True))) == as_git_sees(
        expected
    )

    for method, start, end in (("apply", original, expected), ("undo", expected, original)):
        at = 0
        while not survive(box, method, chance.choice(["crash", "full"]), at := at + chance.randint(1, 30), start, end):
            pass


@pytest.mark.parametrize("kind", ["crash", "full"])
@pytest.mark.parametrize("stride", [5, pytest.param(1, marks=pytest.mark.slow)])
def test_a_fault_at_any_step_leaves_all_or_nothing(box, kind, stride):
    box.write({"file": "1", "old/a": "2", "old/drop": "3", "swap": "4", "mode/b": "5", "x": "6", "y": "7"})
    original = box.tree()
    box.open().do("echo new > file; mv old new; rm swap new/drop; mkdir swap; ln -s x swap/link; chmod 500 mode")
    box.move("x", "t").move("y", "x").move("t", "swap/y")
    for folder in (box.workspace, box.home.data):
        copy_whole(folder, f"{folder}.saved")
    with injected(kind, 0) as count:
        box.call("apply")
    changed, outcomes = box.tree(), []
    for at in reversed(range(count.calls, 0, -stride)):
        for folder in (box.workspace, box.home.data):
            fs.remove(folder)
            copy_whole(f"{folder}.saved", folder)
        outcomes.append(survive(box.open(), "apply", kind, at, original, changed))
    assert [happened for happened, _ in itertools.groupby(outcomes)] == [False, True]


def test_work_done_between_a_crash_and_the_restart_is_kept(box):
    box.write({"a": "original", "z": "original"}).open().do("echo run | tee a z")
    for at in itertools.count(1):
        with injected("crash", at), suppress(Crash):
            box.call("apply")
        if (box.workspace / "a").exists() and box.text("a") == "run\n":
            break
        box.open()
    box.write({"a": "owner"}).open()
    assert sorted(content for _, content in box.tree().values()) == [b"original", b"original", b"owner"]
    assert box.text("a") == "owner" and box.call("applied") == []
