import os

import pytest

from appliance.changes import fs
from tests.sandbox.box import Box

# Only root can become someone else. For anyone else, the rest of the suite is the test as an ordinary user.
collect_ignore = [] if os.geteuid() == 0 else ["test_users.py"]


@pytest.fixture
def box(tmp_path):
    yield Box(tmp_path)
    fs.remove(tmp_path)


@pytest.fixture(params=["overlay", "copy"])
def either(request, box):
    """A box for behaviour that each way of staging has to get right by itself."""
    box.staging = request.param
    return box
