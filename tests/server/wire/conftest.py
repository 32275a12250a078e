import pytest

from tests.box import Box


@pytest.fixture(scope="package")
def shared_box(tmp_path_factory):
    box = Box(tmp_path_factory.mktemp("wire"))
    box.start()
    yield box
    box.stop()
    box.model.close()


@pytest.fixture
def daemon(shared_box):
    """One daemon for all these tests, whose model has forgotten the test before."""
    shared_box.model.says()
    shared_box.model.requests.clear()
    return shared_box
