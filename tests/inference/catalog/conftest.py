import pytest

from appliance.core.config.home import Home
from appliance.inference.catalog.convert import convert
from tests.inference.catalog.checkpoints import write_checkpoint
from tests.inference.catalog.mock_hub import running_hub
from tests.real_models import Silent


@pytest.fixture
def hub(monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with running_hub() as hub:
        yield hub


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("APPLIANCE_HOME", str(tmp_path / "my home"))
    return Home.find()


@pytest.fixture(scope="session")
def tiny_gguf(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tiny")
    write_checkpoint(folder / "checkpoint")
    convert(folder / "checkpoint", folder / "Tiny Model.GGUF", "tiny", Silent())
    return folder / "Tiny Model.GGUF"
