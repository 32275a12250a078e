import pytest

from tests.box import Box
from tests.people.household import Household


@pytest.fixture(scope="module")
def running_household(tmp_path_factory):
    box = Box(folder := tmp_path_factory.mktemp("household"))
    try:
        household = Household(box, folder)
        with household.guest:
            yield household
    finally:
        box.stop()
        box.model.close()


@pytest.fixture
def household(running_household):
    """A module's tests share one daemon, and each begins with the same config and no prompts."""
    running_household.configure()
    running_household.prompts()
    return running_household
