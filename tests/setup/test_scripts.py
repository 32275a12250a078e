"""The scripts and their record of finished steps, in a checkout whose .venv only writes down what it is asked."""

import os
import re
import shutil
import subprocess
import sys
import tomllib
from dataclasses import replace
from pathlib import Path

import pytest

from scripts.setup import __main__ as steps
from scripts.setup import engine
from scripts.setup.backends import builds, cache_key
from scripts.setup.console import SetupError
from scripts.setup.environment import Environment
from scripts.setup.machine import Machine, Nvidia
from tests.box import until

ROOT = Path(__file__).parents[2]
PLAIN = Machine(libc="glibc 2.36", python="3.11")


def program(path, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    root = tmp_path / "my clone"
    shutil.copytree(ROOT / "scripts", root / "scripts", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "constraints.txt"):
        shutil.copy(ROOT / name, root)
    (root / "calls").touch()
    program(root / ".venv/bin/python", f'echo "$*" >> "{root}/calls"; case "$*" in *check.py\\ gpu) exit 1; esac')
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.delenv("APPLIANCE_BACKEND", raising=False)
    monkeypatch.delenv("CMAKE_ARGS", raising=False)
    return Environment(root)


def calls(checkout):
    made = (checkout.root / "calls").read_text()
    (checkout.root / "calls").write_text("")
    return made


def with_cached_wheels(checkout, monkeypatch, machine):
    monkeypatch.setattr(steps, "inspect", lambda: machine)
    for build in builds(machine):
        folder = engine.wheel_cache() / cache_key(build, machine, checkout.pinned(engine.NAME))
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{build.backend}.whl").touch()


def test_packages_are_installed_again_only_for_a_new_extra_or_new_pins(checkout):
    assert steps.install_project(checkout, ("box",))
    assert steps.install_project(checkout, ("box", "dev"))
    assert calls(checkout).endswith(f"--editable {checkout.root}[box,dev]\n")
    assert not steps.install_project(checkout, ("box",))
    assert not calls(checkout)
    checkout.constraints.write_text(checkout.constraints.read_text() + "six==1.16.0\n")
    assert steps.install_project(checkout, ("box",))


def test_the_package_is_compiled_for_the_sandbox_which_cannot_keep_what_it_compiles(checkout):
    program(checkout.python, f'exec "{sys.executable}" "$@"')
    (checkout.root / "appliance").mkdir()
    (checkout.root / "appliance/reader.py").write_text("PAGES = 1\n")
    checkout.compile_package()
    assert list(checkout.root.glob("appliance/__pycache__/reader.*.pyc"))


def test_a_failed_install_is_not_recorded_as_done(checkout):
    program(checkout.python, "exit 1")
    with pytest.raises(SetupError, match="pip failed"):
        steps.install_project(checkout, ("box",))
    assert checkout.stamp("box") is None


def test_a_cached_wheel_is_installed_once_and_again_on_other_hardware(checkout, monkeypatch):
    with_cached_wheels(checkout, monkeypatch, PLAIN)
    steps.install_engine(checkout)
    assert "cpu.whl" in calls(checkout)
    steps.install_engine(checkout)
    assert not calls(checkout)
    with_cached_wheels(checkout, monkeypatch, replace(PLAIN, instructions=("avx2",)))
    steps.install_engine(checkout)
    assert "cpu.whl" in calls(checkout)


def test_a_gpu_wheel_that_finds_no_gpu_gives_way_to_the_cpu_with_a_notice_at_every_start(checkout, monkeypatch, capfd):
    with_cached_wheels(checkout, monkeypatch, replace(PLAIN, nvidia=Nvidia((12, 4), (8.6,))))
    monkeypatch.setattr(engine.cuda_runtime, "install", lambda environment, cuda: None)
    steps.install_engine(checkout)
    assert re.findall(r"\w+\.whl", calls(checkout)) == ["cuda.whl", "cpu.whl"]
    steps.install_engine(checkout)
    assert not calls(checkout)
    assert capfd.readouterr().err.count("install the CUDA toolkit") == 2


@pytest.mark.parametrize(
    ("line", "percent"), [("  [120/160] g++ -c", 75), ("  [ 45%] Building", 45), ("[1/1] Generating", None), ("", None)]
)
def test_a_builds_progress_is_read_from_ninja_and_from_make(line, percent):
    assert engine.percent_built(line) == percent


@pytest.mark.parametrize(
    ("arguments", "answer"), [([], "<serve>"), (["Say $HOME * 'hi'", "--json"], "<run><Say $HOME * 'hi'><--json>")]
)
def test_start_leaves_the_folder_input_output_and_exit_code_to_the_task(checkout, tmp_path, arguments, answer):
    program(checkout.root / "scripts/setup/run", "echo installing; cat")
    program(
        checkout.folder / "bin/appliance", 'printf "<%s>" "$@"; echo " in $PWD with $(cat)"; test "$1" = init || exit 3'
    )
    (tmp_path / "link").symlink_to(os.path.relpath(checkout.root / "scripts/start", tmp_path))
    done = subprocess.run(["./link", *arguments], cwd=tmp_path, input="input", capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (3, f"{answer} in {tmp_path} with input\n")
    assert done.stderr.startswith("installing\n<init><--if-needed>")


def test_every_dependency_is_pinned(checkout):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    for requirement in project["dependencies"] + extras["box"] + extras["dev"]:
        assert checkout.pinned(re.match(r"[\w-]+", requirement)[0].lower())


def test_pips_lines_go_to_a_log_but_for_large_downloads_and_the_cause_of_a_failure(checkout, capfd):
    lines = "seq 100; echo '  Downloading torch-2-x.whl (191.5 MB)'; echo '  Downloading six-1-x.whl (11.0 MB)'"
    program(checkout.python, lines)
    checkout.pip("x")
    assert capfd.readouterr().err == "setup:   downloading torch, 191.5 MB\n" and "\n50\n" in checkout.log.read_text()
    program(checkout.python, "seq 100; echo 'ERROR: no room'; exit 1")
    with pytest.raises(SetupError, match=r"setup\.log"):
        checkout.pip("x")
    assert capfd.readouterr().err.endswith("100\nERROR: no room\n")


def test_the_packages_and_the_model_are_fetched_while_the_engine_compiles(checkout, monkeypatch):
    monkeypatch.setattr(steps, "inspect", lambda: PLAIN)
    fetched = checkout.root / "fetched"
    program(checkout.folder / "bin/appliance", f'echo "$*" > "{fetched}"')

    def compile_until_fetched(environment, build, requirement, folder):
        until(fetched.exists)
        assert "fastapi" in (asked := calls(checkout)) and engine.NAME not in asked
        folder.mkdir(parents=True)
        (folder / "cpu.whl").touch()

    monkeypatch.setattr(engine, "make_wheel", compile_until_fetched)
    steps.install_engine(checkout, lambda backend: steps.work_ahead(checkout, "box", backend))
    assert fetched.read_text() == "init --if-needed --only-fetch-for-gpu-mb=0\n" and "cpu.whl" in calls(checkout)


def test_a_python_that_is_too_new_is_passed_over(checkout, tmp_path):
    too_new = f'exec {sys.executable} -c "import sys; sys.version_info = (3, 15, 0); $4"'
    program(tmp_path / "bin/python3", too_new)
    program(tmp_path / "bin/python3.14", 'test "$1" = -I || echo chosen')
    checkout.python.unlink()
    variables = {"PATH": f"{tmp_path}/bin:/usr/bin:/bin"}
    done = subprocess.run(["sh", checkout.root / "scripts/setup/run"], env=variables, capture_output=True, text=True)
    assert done.stdout == "chosen\n"
