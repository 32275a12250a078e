import pytest

from appliance.sandbox import disk
from tests.sandbox.box import Box


@pytest.fixture
def box(tmp_path):
    yield Box(tmp_path)
    disk.remove(tmp_path)


@pytest.fixture(params=["overlay", "copy"])
def either(request, box):
    """A box for behaviour that each way of staging has to get right by itself."""
    box.staging = request.param
    return box
