"""The other tests run as whoever runs the suite. When that is root, this repeats the main ones as an ordinary user."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

STRANGER = 54321
REPEATED = (
    "no_file_outside or no_variable or loopback or privileges or ordinary_work or entered or read_only_folders "
    "or (also_for_root and processes) or (many and overlay) or (secret_cannot and copy) or (released and overlay) "
    "or (exactly and overlay-0) or (reach_a_server and overlay)"
)


def as_stranger(checkout):
    """Python may live in root's own folder. A private mount shows just what is needed, and loosens nothing."""
    needed = sorted({Path(path).resolve() for path in (sys.base_prefix, sys.prefix, checkout)})
    closed = {folder for path in needed for folder in path.parents if not folder.stat().st_mode & 0o001}
    outermost = [shlex.quote(str(folder)) for folder in closed if closed.isdisjoint(folder.parents)]
    held = {number: shlex.quote(str(path)) for number, path in enumerate(needed, start=3)}
    lines = [
        "set -e; umask 022",
        *(f"exec {number}< {path}" for number, path in held.items()),
        *(f"mount -n -t tmpfs -o mode=755 tmpfs {folder}" for folder in outermost),
        *(f"mkdir -p {path}; mount -nc --bind /proc/self/fd/{number} {path}" for number, path in held.items()),
        f'cd "$PWD"; exec setpriv --reuid={STRANGER} --regid={STRANGER} --clear-groups "$@"',
    ]
    return ["unshare", "--mount", "sh", "-c", "\n".join(lines), "sh"]


def test_the_sandbox_holds_for_an_ordinary_user(request):
    checkout = request.config.rootpath
    selection = os.environ.get("APPLIANCE_TEST_REPEAT", REPEATED)
    options = ["-q", "-p", "no:cacheprovider", "--confcutdir=tests/sandbox", "-k", selection]
    done = subprocess.run(
        [*as_stranger(checkout), sys.executable, "-m", "pytest", *options, "tests/sandbox"],
        cwd=checkout,
        env={"PATH": os.defpath, "HYPOTHESIS_STORAGE_DIRECTORY": f"/tmp/hypothesis-of-{STRANGER}"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
