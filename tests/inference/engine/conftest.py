import pytest

from appliance.inference.engine import packing
from tests.inference.engine.rig import Rig
from tests.inference.engine.tiny import ARCHITECTURES, write_tiny


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tiny")
    return {kind: write_tiny(folder / f"{kind}.gguf", kind) for kind in ARCHITECTURES}


@pytest.fixture(params=ARCHITECTURES)
def kind(request):
    return request.param


@pytest.fixture
def early_packing(monkeypatch):
    """At a tenth of its sizes."""
    monkeypatch.setattr(packing, "LEAST_CELLS", 200)
    monkeypatch.setattr(packing, "READS_PER_COPY", 20)
    monkeypatch.setattr(packing, "READS_BETWEEN_LOOKS", 3)


@pytest.fixture
def start(tiny, kind, tmp_path):
    """Starts engines that share one disk cache. Afterwards, all that they sampled from must match a cold run."""
    rigs = []

    def start(path=None, **settings):
        rigs.append(Rig(path or tiny[kind], tmp_path / "cache", **settings))
        assert rigs[-1].loaded.context.kind == kind
        return rigs[-1]

    yield start
    excess = [rig.worst_error() - rig.rounding for rig in rigs]
    for rig in rigs:
        rig.disk.flush()
        rig.loaded.resources.close()
    assert max(excess) < 0
