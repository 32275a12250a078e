import zipfile

import pytest

from appliance.client.requirements import Requirements
from appliance.core.errors import UsageError
from tests.laptop.conftest import Laptop

PYPROJECT = """
[project]
name = "shop"
dependencies = ["rich>=13"]
optional-dependencies = { test = ["pytest", "shop[fast]"], fast = ["orjson"], docs = ["sphinx"] }
[dependency-groups]
dev = [{ include-group = "lint" }]
lint = ["ruff"]
"""


@pytest.fixture
def laptop(box, tmp_path, monkeypatch):
    laptop = Laptop(box, tmp_path, monkeypatch)
    yield laptop
    laptop.client.close()


def packages(folder, files):
    for name, text in files.items():
        (folder / name).write_bytes(text.encode())
    wanted = Requirements()
    wanted.add_project(folder)
    return sorted(wanted.packages)


def test_a_project_gives_its_own_packages_and_those_for_its_tests(tmp_path):
    assert packages(tmp_path, {"pyproject.toml": PYPROJECT}) == ["orjson", "pytest", "rich>=13", "ruff"]


def test_a_requirements_file_is_read_as_pip_reads_it(tmp_path):
    text = (
        "\ufeff# Pinned\r\n-r base.in\r\n\r\nsix==1.17 \\\r\n  --hash=sha256:ab  # why\r\na[b]; os_name == 'posix'\r\n"
    )
    files = {"requirements.txt": text, "base.in": "-r requirements.txt\nidna"}
    assert packages(tmp_path, files) == ["a[b]; os_name == 'posix'", "idna", "six==1.17"]


@pytest.mark.parametrize("line", ["--index-url http://10.0.0.5/simple", "../lib", "lib @ file:///lib", "a-1.whl"])
def test_what_the_box_would_take_for_something_else_is_refused(tmp_path, line):
    with pytest.raises(UsageError, match="only packages by name"):
        packages(tmp_path, {"requirements.txt": line})


def test_a_project_without_an_environment_is_told_so_and_needs_an_admin_to_get_one(laptop):
    laptop.write({"requirements.txt": "pytest\n"})
    assert "env add NAME --here" in laptop.box.events(laptop.run(), "noted")[0].text
    assert "needs the `admin` scope" in laptop.cli("env", "add", "shop", "--here").stderr


@pytest.mark.slow
def test_a_laptop_builds_its_projects_environment_and_later_runs_use_it(laptop, tmp_path, monkeypatch):
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))
    with zipfile.ZipFile(tmp_path / "greeting-1-py3-none-any.whl", "w") as archive:
        archive.writestr("greeting.py", "print('hello')")
        archive.writestr("greeting-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: greeting\nVersion: 1\n")
        archive.writestr("greeting-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        archive.writestr("greeting-1.dist-info/RECORD", "")
    laptop.login("run", "approve", "admin")
    laptop.write({"requirements.txt": "greeting\n"})
    assert laptop.cli("env", "add", "shop", "--here").returncode == 0
    run = laptop.run("python -m greeting")
    assert (laptop.box.model.results(), laptop.box.events(run, "noted")) == (["hello"], [])
    assert "No matching distribution found for absent" in laptop.cli("env", "add", "shop", "absent").stderr
