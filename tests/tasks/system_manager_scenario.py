"""The system unit under a real `systemd --system`, as the first process of a container.

The container's users are a range of ids that own nothing on this machine, so the manager can change nothing here. It
has no journal, and plain folders for cgroups.
"""

import json
import os
import pwd
import shlex
import subprocess
import sys
from pathlib import Path

from tests.box import Box, until
from tests.isolated import ROOT, run_scenario, sh
from tests.scripted import shell

FIRST_ID = 200_000
USER = pwd.getpwnam("daemon")

BOOT = """
mount -t tmpfs -o mode=755 tmpfs /run
mount -t tmpfs -o mode=755 tmpfs /etc/systemd/system
mount -t tmpfs -o mode=755 tmpfs /sys/fs/cgroup
mkdir /sys/fs/cgroup/systemd && mount -t tmpfs -o mode=755 tmpfs /sys/fs/cgroup/systemd
for group in . init.scope system.slice system.slice/appliance.service system.slice/appliance-task-timed.service; do
    mkdir -p /sys/fs/cgroup/systemd/$group && ln -s /dev/null /sys/fs/cgroup/systemd/$group/cgroup.procs
done
for name in default multi-user basic sysinit timers shutdown; do
    printf '[Unit]\\nDefaultDependencies=no\\n' > /etc/systemd/system/$name.target
done
export container=test SYSTEMD_UNIT_PATH=/etc/systemd/system SYSTEMD_GENERATOR_PATH=/run/none
exec /lib/systemd/systemd --system --log-target=console
"""


def open_to_everyone(*paths):
    """These may lie below folders that only root can enter, as /root is."""
    held = {path: os.open(path, os.O_PATH) for path in paths}
    closed = {above for path in paths for above in path.parents if not above.stat().st_mode & 0o001}
    for folder in closed - {inner for inner in closed if closed & set(inner.parents)}:
        sh(f"mount -n -t tmpfs -o mode=755 tmpfs {shlex.quote(str(folder))}")
    for path, descriptor in held.items():
        path.mkdir(parents=True, exist_ok=True)
        sh(f"mount -nc --bind /proc/self/fd/{descriptor} {shlex.quote(str(path))}", pass_fds=[descriptor])


def boot():
    """Returns the command that runs another in the container, as its root."""
    container = "unshare --setuid 0 --setgid 0 --mount --pid --ipc --uts --fork --mount-proc"
    waiting = f'echo; read -r _; exec {container} sh -ec "$0"'
    command = ["unshare", "--user", "--keep-caps", "sh", "-c", waiting, BOOT]
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    process.stdout.readline()
    for name in ("uid_map", "gid_map"):
        Path(f"/proc/{process.pid}/{name}").write_text(f"0 {FIRST_ID} 65536")
    process.stdin.close()
    manager = until(lambda: Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().strip())
    until(lambda: process.poll() is not None or Path(f"/proc/{manager}/root/run/systemd/private").exists())
    assert process.poll() is None, "the manager did not start"
    return f"nsenter --target {manager} --user --mount --pid"


def main(folder):
    open_to_everyone(Path(sys.base_prefix), ROOT, folder)
    folder.chmod(0o755)
    box = Box(folder)
    task = {"prompt": "Work.", "on_calendar": "*:*:0/2", "workspace": "files", "mode": "auto"}
    box.write({"timed.toml": "\n".join(f"{key} = {json.dumps(value)}" for key, value in task.items())}, box.home.tasks)
    box.model.always(lambda body: "Done." if body["messages"][-1]["role"] == "tool" else shell("hostname > done.txt"))
    sh(f"chown -R {FIRST_ID + USER.pw_uid}:{FIRST_ID + USER.pw_gid} {box.home.data} {box.workspace}")
    inside = boot()

    def cli(arguments):
        return sh(f"{inside} env APPLIANCE_HOME={box.home.data} {sys.executable} -m appliance {arguments}")

    def shown(name):
        return sh(f"{inside} systemctl show --value -p {name} appliance")

    # It returns when the start job has ended, which for a unit of this type only READY=1 brings about.
    cli(f"service install --system {USER.pw_name}")
    assert (shown("Type"), shown("ActiveState"), shown("SubState")) == ("notify", "active", "running")
    status = sh(f"{inside} cat /proc/{shown('MainPID')}/status")
    assert f"Uid:\t{USER.pw_uid}\t" in status and "CapBnd:\t0000000000000000" in status and "Seccomp:\t2" in status

    cli(f"tasks install --system {USER.pw_name}")
    until((box.workspace / "done.txt").exists)
    assert (box.workspace / "done.txt").read_text().strip() != os.uname().nodename, "it ran outside the sandbox"
    assert shown("NRestarts") == "0"
    cli(f"service remove --system {USER.pw_name}")
    assert shown("ActiveState") == "inactive"


if __name__ == "__main__":
    run_scenario(main)
