"""Building through the real pip, from a source package of our own that takes no time to build."""

import sys
import tarfile
import zipfile

import pytest

from scripts.setup import engine
from scripts.setup.backends import Build
from scripts.setup.console import SetupError
from scripts.setup.environment import Environment

PROJECT = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
BACKEND = """
import os, zipfile

def build_wheel(folder, config_settings=None, metadata_directory=None):
    print("[10/20] compiling")
    assert "FAIL" not in os.environ["CMAKE_ARGS"], "no such compiler"
    name = "llama_cpp_python-1.0-py3-none-any.whl"
    with zipfile.ZipFile(os.path.join(folder, name), "w") as wheel:
        wheel.writestr("flags", os.environ["CMAKE_ARGS"])
        info = "llama_cpp_python-1.0.dist-info"
        wheel.writestr(f"{info}/METADATA", "Metadata-Version: 2.1\\nName: llama_cpp_python\\nVersion: 1.0\\n")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n")
    return name
"""


@pytest.fixture
def make(tmp_path, monkeypatch):
    source = tmp_path / "llama_cpp_python-1.0"
    source.mkdir()
    (source / "pyproject.toml").write_text(PROJECT)
    (source / "backend.py").write_text(BACKEND)
    with tarfile.open(f"{source}.tar.gz", "w:gz") as archive:
        archive.add(source, source.name)
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", tmp_path.as_uri())
    monkeypatch.setattr(Environment, "python", sys.executable)
    monkeypatch.setattr(engine.packages, "ensure", lambda need: None)
    requirement = "llama-cpp-python==1.0"
    return lambda *flags: engine.make_wheel(Environment(tmp_path), Build("cpu", flags), requirement, tmp_path / "cache")


def test_a_build_gets_its_flags_shows_progress_and_lands_in_the_cache(make, tmp_path, capfd):
    make("-DGGML_NATIVE=ON")
    with zipfile.ZipFile(next(tmp_path.glob("cache/*.whl"))) as wheel:
        assert wheel.read("flags") == b"-DGGML_NATIVE=ON"
    assert "compiled 50%" in capfd.readouterr().err


def test_a_failed_build_caches_nothing_and_names_its_log(make, tmp_path):
    with pytest.raises(SetupError, match=r"cache/build\.log"):
        make("-DFAIL=ON")
    assert [path.name for path in (tmp_path / "cache").iterdir()] == ["build.log"]
    assert "no such compiler" in (tmp_path / "cache/build.log").read_text()
