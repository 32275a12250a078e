"""`models use`, `remove`, `fit`, a pull with its projector, and `bench`."""

import json

import pytest
import typer
from typer.testing import CliRunner

from appliance.cli import models
from appliance.cli.bench import bench
from appliance.core.errors import NotFoundError, UsageError
from appliance.inference.catalog import config_file
from appliance.inference.catalog.entries import shipped_catalog
from appliance.inference.catalog.hub import Hub
from tests.inference.engine.tiny import never_ending, write_projector, write_tiny


def run(*arguments, app=models.app):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


def add(file, name, *options):
    run("import", file, "--name", name, "--context", 512, *options)


@pytest.fixture
def file(home, tmp_path):
    return write_tiny(tmp_path / "tiny.gguf", "plain")


def test_use_sets_the_default(home, file):
    add(file, "one")
    add(file, "two")
    run("use", "two")
    assert config_file.load(home).default_model == "two"


@pytest.mark.parametrize("command", [["use"], ["remove", "--yes"], ["fit"]])
def test_an_unknown_name_gets_the_known_ones(file, command):
    add(file, "one")
    with pytest.raises(NotFoundError, match=r"'eins'.* one"):
        run(*command, "eins")


def test_a_model_whose_file_is_gone_cannot_become_the_default(home, file):
    add(file, "one", "--in-place")
    file.unlink()
    with pytest.raises(UsageError, match="no model file"):
        run("use", "one")


def test_a_file_named_from_the_home_folder_is_listed_as_present(home, file, monkeypatch):
    monkeypatch.setenv("HOME", str(file.parent))
    add(file, "one", "--in-place")
    config_file.adjust(home, "one", {"path": f"~/{file.name}"})
    (listed,) = json.loads(run("list", "--json"))["models"]
    assert (listed["path"], listed["present"]) == (str(file), True)


def test_remove_deletes_the_copies_and_moves_the_default_on(home, file, tmp_path):
    add(file, "one", "--projector", write_projector(tmp_path / "mmproj.gguf"))
    add(file, "two")
    assert "two is now the default" in run("remove", "one", "--yes")
    assert [path.name for path in home.models.glob("*.gguf")] == ["two.gguf"]
    assert list(config_file.load(home).models) == ["two"]


@pytest.mark.parametrize("inside", [False, True])
def test_a_file_imported_in_place_is_never_deleted(home, file, inside):
    if inside:
        home.models.mkdir(parents=True)
        file = file.rename(home.models / file.name)
    add(file, "one", "--in-place")
    run("remove", "one", "--yes")
    assert file.exists()


def test_a_file_that_another_model_uses_is_kept(home, file):
    add(file, "one")
    add(file, "two")
    config_file.adjust(home, "two", {"draft_model": "models/one.gguf"})
    run("remove", "one", "--yes")
    assert (home.models / "one.gguf").exists()


@pytest.mark.parametrize(("options", "cause"), [([], "add --yes"), (["--yes"], "models.two.fallback")])
def test_a_removal_that_is_refused_changes_nothing(home, file, options, cause):
    add(file, "one")
    add(file, "two")
    config_file.adjust(home, "two", {"fallback": "one"})
    with pytest.raises(UsageError, match=cause):
        run("remove", "one", *options)
    assert "one" in config_file.load(home).models
    assert (home.models / "one.gguf").exists()


def test_weights_given_as_a_projector_are_refused_before_anything_is_copied(home, file):
    with pytest.raises(UsageError, match="is not a projector"):
        add(file, "one", "--projector", file)
    assert not list(home.models.glob("*.gguf"))


@pytest.mark.parametrize("listed_as", ["mmproj-F16.gguf", "mmproj-renamed-f16.gguf"])
def test_pull_brings_the_projector(home, hub, file, tmp_path, monkeypatch, listed_as):
    entry, projector = shipped_catalog().models["qwen3.5-9b"], write_projector(tmp_path / "p.gguf").read_bytes()
    hub.repositories[entry.repository] = {entry.file: file.read_bytes(), "mmproj-F32.gguf": b"", listed_as: projector}
    monkeypatch.setattr(Hub, "from_environment", lambda: hub.client)
    run("pull", "qwen3.5-9b", "--context", 512)
    assert (home.data / config_file.load(home).models["qwen3.5-9b"].projector).read_bytes() == projector


def test_a_model_is_pulled_without_a_projector_that_is_damaged(home, hub, file, monkeypatch):
    entry = shipped_catalog().models["qwen3.5-9b"]
    hub.repositories[entry.repository] = {entry.file: file.read_bytes(), entry.projector: b"not a model"}
    monkeypatch.setattr(Hub, "from_environment", lambda: hub.client)
    run("pull", "qwen3.5-9b", "--context", 512)
    model = config_file.load(home).models["qwen3.5-9b"]
    assert ((home.data / model.path).read_bytes(), model.projector) == (file.read_bytes(), None)


def test_fit_plans_for_a_card_that_is_not_there(home, tmp_path):
    file = write_tiny(tmp_path / "experts.gguf", "plain", experts=512)
    plan = json.loads(run("fit", file, "--gpu-gb", 1.03, "--context", 256, "--json"))
    assert (plan["gpu_layers"], plan["cpu_expert_layers"], plan["context"]) == (5, 2, 256)
    assert 0.02 * 2**30 < plan["gpu_bytes"] < 0.03 * 2**30


def test_bench_gives_speeds_and_what_limits_them(home, tmp_path):
    add(write_tiny(tmp_path / "tiny.gguf", "plain", change=never_ending), "one")
    config_file.adjust(home, "one", {"threads": 1, "gpu_layers": 0, "sampling": {"temperature": 0}})
    (app := typer.Typer()).command()(bench)
    report = json.loads(run("--json", app=app))
    assert min(report["reading"], report["writing"], report["together"]) > 0
    assert "runs on the CPU" in report["limit"]
