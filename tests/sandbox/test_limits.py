"""Each runaway here stops by itself at a harmless size, should its limit fail."""

import asyncio
import secrets

import psutil
import pytest

from appliance.core.stage import Command


def alive(marker):
    return [process for process in psutil.process_iter(["cmdline"]) if marker in (process.info["cmdline"] or ())]


@pytest.fixture
def marker():
    return f"20.{secrets.randbelow(10**9)}"


def test_time_is_limited_and_nothing_survives(box, marker):
    outcome = box.open().run(f"setsid sleep {marker} & sleep {marker}", seconds=0.4)
    assert outcome.limit == "time" and outcome.exit_code != 0
    assert not alive(marker)


def test_a_background_job_ends_with_its_command(box, marker):
    outcome = box.open().run(f"sleep {marker} & echo done")
    assert (outcome.stdout, outcome.limit) == (b"done\n", None)
    assert not alive(marker)


def test_cancelling_kills_the_command_and_keeps_what_it_wrote(box, marker):
    async def cancel():
        task = asyncio.create_task(box.stage.run(Command(["sh", "-c", f"touch half; sleep {marker}"], view="write")))
        while not alive(marker) and not task.done():
            await asyncio.sleep(0.01)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    box.open()
    asyncio.run(cancel())
    assert not alive(marker)
    assert box.changes() == {"half": "added"}


def test_output_is_cut_at_its_limit_and_not_before(box):
    box.open()
    over, exact = box.run("yes", "read", output_bytes=1000), box.run("printf 12345", "read", output_bytes=5)
    assert (over.limit, over.stdout) == ("output", b"y\n" * 500)
    assert (exact.limit, exact.stdout) == (None, b"12345")


@pytest.mark.parametrize(
    "script",
    [
        "for n in 1 2 3 4; do python -S -c 'import time; b = b\"x\" * 20_000_000; time.sleep(20)' & done; wait",
        "head -c 40M /dev/zero > /tmp/a; head -c 40M /dev/zero > /dev/shm/b; sleep 20",
    ],
    ids=["processes", "scratch files"],
)
def test_memory_is_limited_in_total(box, script):
    assert box.open(config={"memory_mb": 64}).run(script, "read").limit == "memory"


def test_memory_shared_by_forked_processes_counts_once(box):
    script = "python -S -c 'import os, time; b = b\"x\" * 30_000_000; os.fork(); os.fork(); time.sleep(0.2)'"
    assert box.open(config={"memory_mb": 64}).run(script, "read").limit is None


@pytest.mark.parametrize(
    "source",
    [
        "for _ in range(60): os.fork() or (time.sleep(20), os._exit(0))",
        "for _ in range(60): threading.Thread(target=time.sleep, args=[20]).start()",
    ],
    ids=["processes", "threads"],
)
def test_processes_are_limited_also_for_root(box, source):
    script = f"python -S -c 'import os, threading, time\n{source}'; sleep 20"
    assert box.open(config={"processes": 16}).run(script, "read").limit == "processes"


@pytest.mark.parametrize(
    "script",
    [
        "head -c 9M /dev/zero > one",
        "mkdir d; for n in 1 2 3 4; do head -c 400K /dev/zero > d/$n; done; chmod 0 d; sleep 20",
        "exec 3>a 4>b; rm a b; head -c 700K /dev/zero >&3; head -c 700K /dev/zero >&4; sleep 20",
    ],
    ids=["one file", "many files", "deleted files"],
)
def test_staged_bytes_are_limited_and_earlier_work_stays(either, script):
    box = either.write({"large": bytes(2**21)}).open(config={"staged_mb": 1}).do("echo 1 > kept")
    outcome = box.run(script)
    assert outcome.limit == "staged" and "limit of 1 MB" in outcome.refused[0]
    assert box.changes() == {"kept": "added"}
    assert box.see("ls") == "kept\nlarge\n"


def test_a_deletion_too_large_to_undo_is_taken_back(box):
    box.write({"video": bytes(5 * 2**20)}).open(config={"staged_mb": 1})
    assert box.run("rm video").limit == "staged"
    assert box.changes() == {}


def test_an_endlessly_deep_tree_is_taken_back(box):
    outcome = box.open().run('python -S -c \'import os\nfor _ in range(60): os.mkdir("d" * 99); os.chdir("d" * 99)\'')
    assert "longer than the limit" in outcome.refused[0]
    assert box.do("touch next").changes() == {"next": "added"}
