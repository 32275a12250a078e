"""The drives again: in a laptop's folder, and in a random conversation. It runs in namespaces of its own."""

import pytest

from tests.box import Box as Daemon
from tests.isolated import run_scenario
from tests.laptop.conftest import Laptop
from tests.sandbox import conversations
from tests.sandbox.drives_scenario import both_scenarios


def main(folder):
    laptop = Laptop(Daemon(folder), folder, pytest.MonkeyPatch())
    disk = both_scenarios(folder, lambda _: conversations.OnLaptop(laptop))
    conversations.on_box(disk, seed=0, steps=15, with_drive=True)


if __name__ == "__main__":
    run_scenario(main)
