import signal

import pytest

from tests.box import Box


@pytest.fixture
def box(tmp_path):
    box = Box(tmp_path)
    yield box
    box.stop()
    box.model.close()


@pytest.fixture(autouse=True, scope="session")
def interruptible():
    """A suite started in the background ignores SIGINT, and every command that it starts would inherit that."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
