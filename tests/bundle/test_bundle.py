import io
import tarfile
import venv

import pytest

from appliance.bundle import installer, packing
from tests.isolated import in_namespaces
from tests.real_models import small_gguf


def add_environment(box):
    venv.create(folder := box.home.envs / "own", symlinks=True)
    info = "carried-1.0.dist-info"
    files = {"carried.py": "", f"{info}/METADATA": "Metadata-Version: 2.1\nName: carried\nVersion: 1.0\n"}
    files[f"{info}/WHEEL"] = "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
    box.write(
        files | {f"{info}/RECORD": "".join(f"{name},,\n" for name in files)}, next(folder.glob("lib/*/site-packages"))
    )
    box.write({"appliance.json": '{"format": 1, "packages": ["carried"]}'}, folder)


@pytest.mark.slow
def test_a_bundle_installs_and_works_with_no_attempt_to_reach_out(box, tmp_path):
    box.configure(f'[models.tiny]\npath = "{small_gguf()}"\ncontext = 256')
    add_environment(box)
    created = box.cli("bundle", "create", tmp_path / "bundle.tar", "--keywords-only")
    assert "bubblewrap" in created.stderr and created.returncode == 0, created.stderr
    in_namespaces("tests.bundle.air_gap_scenario", tmp_path)


@pytest.fixture
def small(tmp_path, monkeypatch):
    """A bundle with one file, and an empty home to install it in."""
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("APPLIANCE_HOME", str(tmp_path / "home"))
    (tmp_path / "model").write_bytes(b"weights" * 300)

    def make(**changed):
        here = packing.Wanted()
        target = {"python": here.python, "machine": here.machine, "cpu": []} | changed
        packing.write_bundle(tmp_path / "b.tar", {"models/m": tmp_path / "model"}, {"format": 1, "target": target})
        return tmp_path / "b.tar"

    return make


def test_a_damaged_or_unfit_bundle_is_refused_before_anything_changes(small, tmp_path):
    def refused(bundle, cause):
        with pytest.raises(installer.RefusedError, match=cause):
            installer.install(bundle)
        assert not (tmp_path / "home").exists()

    refused(small(python="3.99"), "is for Python 3.99")
    refused(small(cpu=["avx9000"]), "avx9000, which this CPU lacks")
    whole = (bundle := small()).read_bytes()
    for content in (
        whole.replace(b"weights", b"weightz", 1),
        whole.replace(b'"cpu"', b'"cpx"'),
        whole[:4096],
        b"",
        b"\1" + whole[1:],
    ):
        bundle.write_bytes(content)
        refused(bundle, "copy it again")
    for name, cause in (("wheels/extra.whl", "damaged"), ("../out", "no bundle does")):
        with tarfile.open(small(), "a") as archive:
            archive.addfile(tarfile.TarInfo(name), io.BytesIO())
        refused(bundle, cause)
