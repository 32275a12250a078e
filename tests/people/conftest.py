import pytest

from tests.people.household import Household


@pytest.fixture
def household(box, tmp_path):
    household = Household(box, tmp_path)
    with household.guest:
        yield household
