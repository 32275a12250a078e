import gc
import signal

import pytest

from appliance.inference.upstream import Upstream
from tests.box import Box


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="Also run the tests that need a large model or many minutes.")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--slow"):
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("slow")])
        items[:] = [item for item in items if not item.get_closest_marker("slow")]


def pytest_collection_finish():
    """The clients' packages are large, and every full collection would walk them again."""
    gc.freeze()
    gc.set_threshold(50_000)


@pytest.fixture
def box(tmp_path):
    box = Box(tmp_path)
    yield box
    box.stop()
    box.model.close()


@pytest.fixture
def embedded(monkeypatch):
    """Has the scripted server pass for an embedded model."""
    info = Upstream.info

    async def of_embedded(self):
        return (await info(self)).model_copy(update={"patterns": True})

    monkeypatch.setattr(Upstream, "info", of_embedded)


@pytest.fixture(autouse=True, scope="session")
def interruptible():
    """A suite started in the background ignores SIGINT, and every command that it starts would inherit that."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
