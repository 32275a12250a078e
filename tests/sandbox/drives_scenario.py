"""Drives that are mounted in a workspace, and unplugged. It runs in namespaces of its own."""

import os

import pytest

from appliance.core.errors import ConflictError
from tests.isolated import run_scenario, sh
from tests.sandbox.box import Box, read_tree, write_files
from tests.sandbox.conversations import OnBox, drive_at


def unplugged_drive_takes_no_writes(run, drive):
    usb = run.folder / "usb"
    with drive_at(usb, drive):
        run.turn("echo 1 > usb/new; rm usb/old; echo 1 > here", lambda: None)
    for method in ("apply", "undo"):
        with pytest.raises(ConflictError, match="usb is not the drive that the run saw"):
            getattr(run, method)()
        assert os.listdir(usb) == []
        with drive_at(usb, drive):
            getattr(run, method)()
    assert os.listdir(drive) == ["old"]


def moves_reach_another_drive(run, drive):
    write_files(run.folder, {"in/deep/a": "1", "b": "2"})
    with drive_at(run.folder / "usb", drive):
        before = read_tree(run.folder)
        run.turn("mv in b usb", lambda: None)
        if isinstance(run, OnBox):
            run.move("usb/old", "old")
        run.apply()
        assert read_tree(drive).keys() - {"old"} == {"in", "in/deep", "in/deep/a", "b"}
        run.undo()
        assert read_tree(run.folder) == before


def both_scenarios(folder, make_run):
    """Returns the disk that the drives are on."""
    (disk := folder / "disk").mkdir()
    sh(f"mount -t tmpfs tmpfs {disk}")
    for number, scenario in enumerate((unplugged_drive_takes_no_writes, moves_reach_another_drive)):
        (root := folder / str(number)).mkdir()
        run = make_run(root)
        (run.folder / "usb").mkdir(exist_ok=True)
        write_files(drive := disk / str(number), {"old": "0"})
        scenario(run, drive)
    return disk


def main(folder):
    both_scenarios(folder, lambda root: OnBox(Box(root, "auto").open()))


if __name__ == "__main__":
    run_scenario(main)
