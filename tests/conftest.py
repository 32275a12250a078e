import pytest

from tests.box import Box


@pytest.fixture
def box(tmp_path):
    box = Box(tmp_path)
    yield box
    box.stop()
    box.model.close()
