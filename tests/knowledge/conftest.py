import pytest

from tests.knowledge.shelf import Shelf


@pytest.fixture
def shelf(box, tmp_path):
    return Shelf(box, tmp_path / "docs")
