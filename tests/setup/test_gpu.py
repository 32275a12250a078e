"""What set-up and the unit do for a GPU, as far as that can be run without one."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from appliance.core.config.home import Home
from appliance.tasks import units
from scripts.setup import cuda_runtime, engine
from scripts.setup.backends import Build, builds
from scripts.setup.console import SetupError
from scripts.setup.environment import Environment
from scripts.setup.machine import Machine, Nvidia


@pytest.fixture
def prove(tmp_path, monkeypatch):
    """Runs the check, after some lines of Python that plug in a stand-in card."""

    def prove(backend, before=""):
        script = (
            f"import runpy, sys\n{before}\nsys.argv = sys.argv[2:]\nrunpy.run_path(sys.argv[0], run_name='__main__')"
        )
        (tmp_path / "first.py").write_text(
            f"import sys; sys.path.insert(0, {str(Path(__file__).parents[2])!r})\n{script}"
        )
        python = tmp_path / "python"
        python.write_text(f'#!/bin/sh\nexec "{sys.executable}" "{tmp_path}/first.py" "$@"\n')
        python.chmod(0o700)
        monkeypatch.setattr(Environment, "python", python)
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
        engine.prove(Environment(tmp_path), Build(backend), tmp_path)
        return (tmp_path / "check.log").read_text()

    return prove


CARD = "from tests.inference.engine.stand_in_gpu import card; one = card('Card0', 2**30)"


def test_a_gpu_that_computes_passes(prove):
    assert "Card0 compute buffer" in prove("rocm", CARD)


def test_the_check_computes_with_the_quantised_kinds_that_real_models_use(prove):
    assert {"q4_K", "q6_K", "q8_0"} <= set(re.findall(r"type +(\w+): +\d+ tensors", prove("cpu")))


def test_a_gpu_that_is_listed_and_then_aborts_fails_with_its_last_words(prove):
    with pytest.raises(SetupError, match=r"a ROCm build does not work here \(CUDA error: out of memory\)"):
        prove("rocm", f"{CARD}; one.aborts_beyond = 0")


@pytest.mark.parametrize(
    ("driver", "wanted"),
    [
        ((12, 8), ["nvidia-cuda-runtime-cu12>=12.5,<13", "nvidia-cublas-cu12>=12.5,<13"]),
        ((13, 1), ["nvidia-cuda-runtime>=13.0,<14", "nvidia-cublas>=13.0,<14"]),
    ],
)
def test_a_cuda_wheel_comes_with_the_runtime_that_it_was_built_for(driver, wanted):
    wheel = builds(Machine(libc="glibc 2.36", nvidia=Nvidia(driver, (8.6,))))[0]
    assert cuda_runtime.requirements(wheel.cuda) == wanted


def test_the_runtime_is_put_where_llama_cpps_libraries_find_it(tmp_path):
    fetched, libraries = tmp_path / "fetched/nvidia/cu13/lib", tmp_path / "site/llama_cpp/lib"
    record = tmp_path / "site/llama_cpp_python-1.0.dist-info/RECORD"
    for folder in (fetched, libraries, record.parent):
        folder.mkdir(parents=True)
    record.touch()
    link = ["cc", "-shared", "-x", "c", "/dev/null", "-x", "none", "-Wl,--no-as-needed,-rpath,$ORIGIN"]
    needed = [fetched / f"{name}.so.13" for name in ("libcudart", "libcublas", "libcublasLt")]
    for library in needed:
        subprocess.run([*link, f"-Wl,-soname,{library.name}", "-o", library], check=True)
    subprocess.run([*link, *needed, "-o", libraries / "libggml-cuda.so"], check=True)
    cuda_runtime.adopt(tmp_path / "fetched", tmp_path / "site", 13)
    found = subprocess.run(["ldd", libraries / "libggml-cuda.so"], capture_output=True, text=True, check=True).stdout
    assert found.count(f"=> {libraries}") == record.read_text().count("llama_cpp/lib/libcu") == 3


def unit(tmp_path, **target):
    return units.daemon_units(units.Target(Home(tmp_path, tmp_path), sys.executable, **target))[units.DAEMON]


def test_the_unit_keeps_the_gpus_variables_and_no_others(tmp_path):
    environment = {"HSA_OVERRIDE_GFX_VERSION": "10.3.0", "LD_LIBRARY_PATH": ":/opt/a 50%:lib:/b", "HF_TOKEN": "secret"}
    lines = [line for line in unit(tmp_path, environment=environment).splitlines() if line.startswith("Environment=")]
    assert lines[1:] == [
        'Environment="HSA_OVERRIDE_GFX_VERSION=10.3.0"',
        'Environment="LD_LIBRARY_PATH=/opt/a 50%%:/b"',
    ]


def test_nvidias_device_files_are_made_outside_the_units_limits(tmp_path):
    (file := tmp_path / units.DAEMON).write_text(
        text := unit(tmp_path, nvidia_programs={"nvidia-modprobe": "/bin/true"})
    )
    assert 'ExecStartPre="-+:/bin/true" -u -c 0' in text
    subprocess.run(["systemd-analyze", "verify", "--recursive-errors=no", file], check=True)
