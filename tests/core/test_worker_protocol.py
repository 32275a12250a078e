import pytest

from appliance.core.io.worker_log import LINES_A_MINUTE, LONGEST_LINE
from appliance.core.io.worker_protocol import WorkerProcess

pytestmark = pytest.mark.anyio

CHILD = """
import os
from appliance.core.io.worker_protocol import DaemonConnection

daemon = DaemonConnection()
while True:
    id_, body = daemon.frames.get()
    exec(body)
    daemon.send(id_, daemon.settings)
    daemon.flush()
"""


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
async def worker(tmp_path):
    (tmp_path / "child.py").write_text(CHILD)
    process = await WorkerProcess.start("child", b"{}", name="child", environment={"PYTHONPATH": str(tmp_path)})
    yield process
    process.kill()
    await process.wait()


async def ask(worker, code):
    with worker.request(code.encode()) as (_, inbox):
        return await inbox.get()


async def test_what_a_worker_prints_is_logged_and_not_taken_for_an_answer(worker, caplog):
    assert await ask(worker, r"os.write(1, b'1 hello\n')") == b"{}"
    await ask(worker, r"os.write(2, b'bad \xff byte'); os._exit(1)")
    assert caplog.messages == ["child: 1 hello", "child: bad \ufffd byte"]


async def test_a_crash_ends_the_request_and_its_traceback_is_logged(worker, caplog):
    assert await ask(worker, "1 / 0") is None
    assert worker.exit_code == 1
    assert caplog.messages[-1] == "child: ZeroDivisionError: division by zero"


async def test_a_request_to_a_dead_worker_ends_at_once(worker):
    worker.kill()
    await worker.wait()
    assert await ask(worker, "pass") is None


async def test_a_long_line_is_cut(worker, caplog):
    await ask(worker, "os.write(2, b'x' * 3_000_000); os._exit(1)")
    assert caplog.messages == ["child: " + "x" * LONGEST_LINE]


async def test_a_flood_is_left_out_but_for_its_last_lines(worker, caplog):
    await ask(worker, r"os.write(2, b'noise\n' * 50_000 + b'out of memory\n'); os._exit(1)")
    assert len(caplog.messages) == LINES_A_MINUTE + 21
    assert caplog.messages[-1] == "child: out of memory"
