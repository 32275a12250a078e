"""Real mounts, in namespaces of their own: a drive that is unmounted and comes back, and a home that is full."""

import os
from pathlib import Path

import pytest

from appliance.client import ApplianceError
from tests.box import Box, tree
from tests.isolated import in_namespaces, run_scenario, sh
from tests.scripted import call, shell


def drives(box: Box) -> str:
    in_namespaces(__name__, box.workspace)
    return "an unmounted drive was refused and a remounted one accepted; a full home started, and a discard made room"


def _unmounted_drive(folder: Path) -> None:
    box, drive = Box(folder), folder / "drive"
    sh(f"mkdir {drive}; mount -t tmpfs none {drive}; mount --bind {drive} {box.workspace}")
    box.write({"films/a": "", "notes": "old"})
    os.truncate(box.workspace / "films/a", 2**33)
    steps = call("move", source="films", destination="old/films"), shell("echo new > old/films/list; ls -s old/films")
    run = box.run(*steps, "Done.", mode="review")
    for action in (box.client.apply, box.client.undo):
        sh(f"umount {box.workspace}")
        with pytest.raises(ApplianceError, match="not mounted"):
            action(run.id)
        assert tree(box.workspace) == {}
        sh(f"mount --bind {drive} {box.workspace}")
        action(run.id)
    assert sorted(os.listdir(box.workspace)) == ["films", "notes"]
    box.stop()


def _full_home(folder: Path) -> None:
    sh(f"mount -t tmpfs -o size=32m none {folder}")
    box = Box(folder)
    run = box.run(shell("head -c 8M /dev/urandom > large"), "Done.", mode="review")
    box.stop()
    sh(f"cat /dev/zero > {folder}/filler; true")
    done = box.cli("runs", "discard", run.id)
    assert done.returncode == 0, done.stderr
    assert box.run(shell("head -c 1M /dev/urandom > next"), "Done.").status == "done"


def _scenario(folder: Path) -> None:
    for part in (_unmounted_drive, _full_home):
        (own := folder / part.__name__).mkdir()
        part(own)


if __name__ == "__main__":
    run_scenario(_scenario)
