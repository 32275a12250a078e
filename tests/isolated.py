"""Running a scenario as the first process of namespaces of its own. When it ends, so does all that it started."""

import os
import subprocess
import sys
import traceback
from pathlib import Path

ROOT = Path(__file__).parent.parent


def copy_whole(*paths):
    """`cp -a`. Overlayfs leaves a folder with no permissions, which its owner can read only in a user namespace."""
    subprocess.run([*(["unshare", "--map-root-user"] if os.geteuid() else []), "cp", "-a", *paths], check=True)


def sh(command, **options):
    done = subprocess.run(command, shell=True, capture_output=True, text=True, **options)
    assert done.returncode == 0, f"{command}: {done.stdout}{done.stderr}"
    return done.stdout.strip()


def in_namespaces(module, folder, seconds=240):
    """There the only network is loopback, and /run is empty."""
    user = [] if os.geteuid() == 0 else ["--map-root-user"]
    own = ["unshare", *user, "--mount", "--net", "--ipc", "--uts", "--pid", "--fork", "--kill-child", "--mount-proc"]
    prepare = 'mount -t tmpfs tmpfs /run && ip link set lo up && "$@"; exit'
    command = [*own, "sh", "-c", prepare, "sh", sys.executable, "-m", module, str(folder)]
    environment = {"PATH": f"{os.environ['PATH']}:/usr/sbin:/sbin", "HOME": str(folder), "LANG": "C.UTF-8"}
    done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True, timeout=seconds)
    assert done.returncode == 0 and done.stdout.endswith("the scenario ended\n"), (
        done.stdout[-3000:] + done.stderr[-6000:]
    )


def run_scenario(main):
    try:
        main(Path(sys.argv[1]))
        print("the scenario ended", flush=True)
    except BaseException:
        traceback.print_exc()
    os._exit(0)  # Without waiting for a daemon's thread.
