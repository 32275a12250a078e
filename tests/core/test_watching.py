"""The one watcher, in a process with an ordinary user's rights."""

import asyncio
import os
import subprocess
import sys
from contextlib import aclosing

import pytest

from appliance.core.io.watching import watch

# Root reads every folder only by these two capabilities.
ORDINARY = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] if os.getuid() == 0 else []
PAST_CLOSED_FOLDERS = """
import os, sys
from appliance.core.io.watch_worker import Watch
assert not os.access(sys.argv[1] + "/lost+found", os.R_OK)
bursts = Watch([sys.argv[1]], []).bursts()
next(bursts)
wanted = {f"{sys.argv[1]}/{number}/new.txt" for number in range(20)}
for path in wanted:
    open(path, "w").close()
while wanted:
    wanted -= set(next(bursts))
"""


def test_an_unreadable_folder_hides_no_other(tmp_path):
    for name in (*map(str, range(10)), "lost+found", "5/closed", *map(str, range(10, 20))):
        (tmp_path / name).mkdir(0o700 if name.isdigit() else 0)
    subprocess.run([*ORDINARY, sys.executable, "-c", PAST_CLOSED_FOLDERS, tmp_path], check=True, timeout=60)


@pytest.fixture
def follow(tmp_path):
    """Takes each step, waits for the path that it gives, and returns all that was reported."""

    async def run(steps, skipped):
        seen = set()
        async with asyncio.timeout(60), aclosing(watch([str(tmp_path)], skipped)) as changes:
            assert await anext(changes) == [str(tmp_path)]
            for path in steps:
                while str(path) not in seen:
                    seen.update(await anext(changes))
        return seen

    return lambda steps, skipped=(): asyncio.run(run(steps, skipped))


def test_a_new_folder_is_watched_also_after_a_move(follow, tmp_path):
    def steps():
        (tmp_path / "a/b").mkdir(parents=True)
        yield tmp_path / "a"
        yield (tmp_path / "a").rename(tmp_path / "c")
        (tmp_path / "c/b/note").touch()
        yield tmp_path / "c/b/note"

    assert str(tmp_path / "a/b/note") not in follow(steps())


def test_a_skipped_folder_is_not_entered(follow, tmp_path):
    def steps():
        (tmp_path / "own/index").touch()
        (tmp_path / "note").touch()
        yield tmp_path / "note"

    (tmp_path / "own").mkdir()
    assert follow(steps(), [str(tmp_path / "own")]) == {str(tmp_path / "note")}
