"""Python in the sandbox: the appliance's, a project's own, and the owner's named environments."""

import subprocess
import sys
import zipfile

import pytest

from appliance.core.config.home import Home
from appliance.core.errors import ApplianceError, NotFoundError, UsageError
from appliance.sandbox.mounts import environments
from tests.sandbox.box import write_files


def test_the_default_python_is_the_appliances_own(box):
    said = box.open().see("python3 -c 'import sqlite3, sys; print(sys.version)'")
    assert said.strip() == sys.version


def test_a_projects_own_environment_is_on_path(either):
    environment = either.workspace / ".venv"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", environment], check=True)
    write_files(next(environment.glob("lib/*/site-packages")), {"special.py": "print('imported')"})
    write_files(environment, {"bin/check": f"#!{environment}/bin/python\nimport special"})
    (environment / "bin/check").chmod(0o755)
    assert either.open().run("check", "throwaway").stdout == b"imported\n"


def test_a_workspace_cannot_choose_what_is_mounted(box, monkeypatch):
    monkeypatch.setenv("PYENV_ROOT", str(box.root / "pyenv"))
    real = box.root / "pyenv/versions/3.99"
    for prefix in (box.root / "private", real):
        write_files(prefix, {"bin/python3": "", "lib/python3.11/os.py": prefix.name, "notes": "notes"})
    box.write({".venv/pyvenv.cfg": f"home = {box.root}/private/bin\n", ".venv/bin/activate": ""}).open()
    look = f"cat {box.root}/private/lib/*/os.py {real}/lib/*/os.py {real}/notes 2>/dev/null"
    for target, seen in ((box.root / "private", ""), (real / "../../../private", ""), (real, "3.99")):
        (box.workspace / ".venv/bin/python").unlink(missing_ok=True)
        (box.workspace / ".venv/bin/python").symlink_to(target / "bin/python3")
        assert box.see(look) == seen


@pytest.mark.slow
def test_a_named_environment_is_built_listed_and_mounted_read_only(box, monkeypatch, capfd):
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    with zipfile.ZipFile(wheel := box.root / "greeting-1-py3-none-any.whl", "w") as archive:
        archive.writestr("greeting.py", "print('hello')")
        archive.writestr("greeting-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: greeting\nVersion: 1\n")
        archive.writestr("greeting-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        archive.writestr("greeting-1.dist-info/RECORD", "")
    box.home = Home(box.workspace / "home", box.workspace / "home")
    folder = environments.add(box.home, "data", [str(wheel)])
    assert "Successfully installed greeting" in capfd.readouterr().err
    with pytest.raises(ApplianceError, match="pip ended"):
        environments.add(box.home, "data", [str(box.root / "missing.whl")])
    assert environments.available(box.home) == {"data": [str(wheel)]}
    outcome = box.open(python=environments.locate(box.home, "data")).run(f"python -m greeting; touch {folder}/x")
    assert outcome.stdout.startswith(b"hello\n") and b"Read-only" in outcome.stdout


def test_wrong_names_and_packages_are_refused(box):
    with pytest.raises(NotFoundError, match="env add data"):
        environments.locate(box.home, "data")
    for name, packages in (("../x", []), ("data", ["--target=elsewhere"])):
        with pytest.raises(UsageError):
            environments.add(box.home, name, packages)
    assert environments.available(box.home) == {}
