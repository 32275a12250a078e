"""The shortest way through a real `systemd --user`: the service, and one task that its timer starts."""

from pathlib import Path

from appliance.client.discovery import local_url
from tests.box import Box, until
from tests.cli.in_process import command
from tests.isolated import run_scenario
from tests.scripted import shell
from tests.tasks.systemd_scenario import shown, start_manager


def main(folder):
    units = start_manager(folder)
    (odd := folder / "a b 100%n $x").mkdir()
    box = Box(odd)
    box.model.always(lambda body: "Done." if body["messages"][-1]["role"] == "tool" else shell("touch added.txt"))
    command(box, "service", "install")
    assert "Seccomp:\t2" in Path(f"/proc/{shown('appliance', 'MainPID')}/status").read_text()
    assert command(box, "service", "status").exit_code == 0

    command(box, "tasks", "add", "added", "Add it.", "--at", "*:*:*", "--output", "*.txt")
    assert shown("appliance-task-added.timer", "ActiveState") == "active"
    until((box.workspace / "added.txt").exists)
    command(box, "service", "remove")
    assert not list(units.rglob("appliance*")) and not local_url(box.home)


if __name__ == "__main__":
    run_scenario(main)
