import pytest

from tests.inference.dialects.models import load


@pytest.fixture
def model(request):
    return load(request.param)
