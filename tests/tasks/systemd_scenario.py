"""The product's own commands against a real `systemd --user`. It has no journal, and plain folders for cgroups."""

import json
import os
import signal
import subprocess
import threading
import time
from datetime import datetime, timedelta
from pathlib import Path

from appliance.client import Client
from appliance.client.discovery import local_url
from tests.box import Box, until
from tests.isolated import run_scenario, sh
from tests.scripted import shell

TASKS = ("timed", "missed", "wrong", "parks", "long", "added")


def start_manager(folder):
    units, runtime = folder / ".config/systemd/user", Path("/run/user/0")
    for each in (units, runtime, Path("/run/systemd/system")):
        each.mkdir(mode=0o700, parents=True)
    Path("/run/systemd/inaccessible").symlink_to(runtime / "systemd/inaccessible")
    sh("mount --make-shared /run && mount -t tmpfs none /sys/fs/cgroup")
    services = ["appliance", *(f"appliance-task-{name}" for name in TASKS)]
    for group in ("", "init.scope", "app.slice", *(f"app.slice/{name}.service" for name in services)):
        (place := Path("/sys/fs/cgroup/systemd", group)).mkdir(parents=True)
        (place / "cgroup.procs").symlink_to(os.devnull)
    for name in ("default", "basic", "timers", "sockets", "shutdown"):
        (units / f"{name}.target").write_text("[Unit]\nDescription=Empty\n")
    os.environ |= {"XDG_RUNTIME_DIR": str(runtime), "SYSTEMD_UNIT_PATH": str(units)}
    os.environ |= dict.fromkeys(("SYSTEMD_GENERATOR_PATH", "SYSTEMD_ENVIRONMENT_GENERATOR_PATH"), "/run/none")
    program = next(filter(os.path.exists, ("/usr/lib/systemd/systemd", "/lib/systemd/systemd")))
    subprocess.Popen([program, "--user", "--log-target=console"])
    until((runtime / "systemd/private").exists)
    return units


def shown(unit, name):
    return sh(f"systemctl --user show --value -p {name} {unit}")


def main(folder):
    units = start_manager(folder)
    (odd := folder / "a b 100%n $x").mkdir()
    box = Box(odd)
    box.configure('[permissions]\nask = ["shell(rm *)"]\n[tasks]\non_failure = "cat >> failures"')
    held, killed = threading.Event(), threading.Event()

    def model(body):
        name, steps = body["messages"][1]["content"].split("Message: ")[-1].split()[0], len(body["messages"]) // 2
        if name == "long" and steps == 2 and not held.is_set():
            held.set()
            killed.wait()
        return "All is well." if steps > 1 else shell("rm x" if name == "parks" else f"echo $(hostname) >> {name}.txt")

    def cli(*arguments):
        done = box.cli(*arguments)
        assert done.returncode == 0, done.stderr
        return done

    def task(name, at, check=None):
        fields = {"prompt": name, "on_calendar": at, "workspace": "files", "check": check or f"test -s {name}.txt"}
        lines = [f"{key} = {json.dumps(value)}" for key, value in fields.items()]
        box.write({f"{name}.toml": "\n".join([*lines, 'outputs = ["*.txt"]', "attempts = 1"])}, box.home.tasks)

    box.model.always(model)
    cli("service", "install")
    daemon = int(shown("appliance", "MainPID"))
    assert local_url(box.home) and "Seccomp:\t2" in Path(f"/proc/{daemon}/status").read_text()
    until(lambda: shown("appliance", "WatchdogTimestampMonotonic") != "0")

    # The box was off for three nights.
    stamp = folder / ".local/share/systemd/timers/stamp-appliance-task-missed.timer"
    box.write({stamp.name: ""}, stamp.parent)
    os.utime(stamp, (time.time() - 3 * 86_400,) * 2)
    task("missed", f"{datetime.now() - timedelta(hours=6):%H:%M}")
    task("wrong", "yearly", "false")
    for name in ("parks", "long"):
        task(name, "yearly")
    task("timed", "*:*:*")
    cli("tasks", "install")
    until((box.workspace / "timed.txt").exists)
    cli("tasks", "remove", "timed")
    assert not list(units.rglob("*timed*")) and shown("appliance-task-timed.timer", "ActiveState") == "inactive"
    assert (box.workspace / "timed.txt").read_text().split()[0] != os.uname().nodename, "it ran outside the sandbox"
    until((box.workspace / "missed.txt").exists)

    cli("tasks", "add", "added", "added", "--at", "*:*:*", "--output", "*.txt")
    until((box.workspace / "added.txt").exists)
    assert shown("appliance-task-added.timer", "ActiveState") == "active"
    # Its file gets another schedule, as by asking, and the timer is left behind.
    (file := box.home.tasks / "added.toml").write_text(file.read_text().replace("*:*:*", "yearly"))
    counts = []
    for _ in range(3):
        ended = shown("appliance-task-added", "ExecMainExitTimestampMonotonic")
        until(lambda: shown("appliance-task-added", "ExecMainExitTimestampMonotonic") not in ("0", ended))  # noqa: B023
        counts.append(len(list((box.home.stages).iterdir())))
    assert counts[1] == counts[2], "a timer with an earlier schedule still starts the task"
    cli("tasks", "edit", "added", "--at", "Mon 06:30")
    assert "Mon *-*-* 06:30:00" in shown("appliance-task-added.timer", "TimersCalendar")
    cli("tasks", "remove", "added")

    subprocess.run(
        ["systemctl", "--user", "start", "appliance-task-wrong", "appliance-task-parks"], capture_output=True
    )
    assert (shown("appliance-task-wrong", "Result"), shown("appliance-task-parks", "Result")) == (
        "exit-code",
        "success",
    )
    assert json.loads((box.home.config / "failures").read_text())["task"] == "wrong"
    assert not (box.workspace / "wrong.txt").exists()

    sh("systemctl --user start --no-block appliance-task-long")
    assert held.wait(60)
    assert "running already" in cli("tasks", "run", "long").stderr
    os.kill(daemon, signal.SIGKILL)
    killed.set()
    until(lambda: shown("appliance-task-long", "ActiveState") != "activating")
    assert shown("appliance-task-long", "Result") == "success" and shown("appliance", "NRestarts") == "1"

    with Client(local_url(box.home), box.home.owner_key.read_text()) as client:
        outcomes = {each.name: (each.last.outcome, len(client.runs(task=each.name))) for each in client.tasks()}
    assert outcomes == {"missed": ("passed", 1), "wrong": ("failed", 1), "parks": ("waiting", 1), "long": ("passed", 1)}
    assert len((box.workspace / "long.txt").read_text().split()) == 1
    cli("service", "remove")
    assert not list(units.rglob("appliance*")) and not local_url(box.home)


if __name__ == "__main__":
    run_scenario(main)
