"""The other tests run as whoever runs the suite. This repeats the main ones as the other kind of user."""

import os
import subprocess
import sys
from pathlib import Path

from appliance.sandbox.launcher import find_bubblewrap

STRANGER = 54321
REPEATED = (
    "no_file_outside or no_variable or loopback or privileges or ordinary_work or secret_cannot or host_runs "
    "or (limited and (processes or many)) or read_only_folders or released or exactly and (overlay-0 or copy-0)"
)


def as_stranger(checkout):
    """Python may live in root's own folder. A private mount shows just what is needed, and loosens nothing."""
    needed = sorted({Path(path).resolve() for path in (sys.base_prefix, sys.prefix, checkout)})
    closed = sorted({folder for path in needed for folder in path.parents if not folder.stat().st_mode & 0o001})
    words = [find_bubblewrap(), "--dev-bind", "/", "/", "--cap-add", "ALL"]
    for folder in closed:
        words += ["--tmpfs", folder]
    for path in needed:
        for parent in reversed(path.parents):
            words += ["--dir", parent] if any(folder in parent.parents for folder in closed) else []
        words += ["--ro-bind", path, path]
    return [*words, "--", "setpriv", f"--reuid={STRANGER}", f"--regid={STRANGER}", "--clear-groups"]


def test_the_sandbox_holds_for_root_and_for_an_ordinary_user(request):
    checkout = request.config.rootpath
    # An ordinary user cannot become root, but can be user 0 of a namespace, which takes the same code paths.
    switch = as_stranger(checkout) if os.geteuid() == 0 else [find_bubblewrap(), "--dev-bind", "/", "/", "--uid", "0"]
    selection = os.environ.get("APPLIANCE_TEST_REPEAT", REPEATED)
    tests = ["tests/sandbox", "--confcutdir=tests/sandbox", "-k", f"not ordinary_user and ({selection})"]
    done = subprocess.run(
        [*switch, sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *tests],
        cwd=checkout,
        env={"PATH": os.defpath, "HYPOTHESIS_STORAGE_DIRECTORY": "/nonexistent"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
