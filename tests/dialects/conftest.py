import pytest

from tests.dialects.models import load


@pytest.fixture
def model(request):
    return load(request.param)
