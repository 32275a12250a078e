"""`init` on the real engine, with a catalog whose fallback is the tests' small model."""

import json
import os

import pytest
import typer
from typer.testing import CliRunner

from appliance.cli.init import init
from appliance.core.errors import ModelError
from appliance.inference.catalog import config_file, entries
from appliance.inference.catalog.hub import Hub, HubError
from tests.real_models import small_gguf


@pytest.fixture
def run_init(home, hub, monkeypatch):
    catalog = entries.shipped_catalog()
    best = catalog.models["qwen3.5-2b"].model_copy(update={"memory_gb": 0})
    models = {"best": best, "small": catalog.models["smollm2-135m"]}
    catalog = catalog.model_copy(update={"fallback": "small", "models": models})
    monkeypatch.setattr(entries, "shipped_catalog", lambda: catalog)
    monkeypatch.setattr(Hub, "from_environment", lambda: hub.client)
    home.models.mkdir(parents=True)
    models["small"].path(home.models).symlink_to(small_gguf())
    app = typer.Typer()
    app.command()(init)
    # The worker inherits one core, and so uses one thread: two crawl whenever anything else is running.
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(cores)})
    yield lambda *arguments: CliRunner().invoke(app, arguments)
    os.sched_setaffinity(0, cores)


@pytest.mark.slow
def test_a_refused_pick_gives_way_to_the_fallback_which_is_tried_and_saved(run_init, home):
    home.config_file.write_text("# mine\n[engine]\ndisk_cache_mb = 0\n")
    result = run_init("--json")
    assert "best cannot be had: the hub refused" in result.stderr
    assert "Using small instead" in result.stderr
    report = json.loads(result.stdout)
    assert (report["model"], report["entry"], report["context"]) == ("main", "small", 8192)
    assert report["device"]
    assert report["tokens_per_second"] > 0
    # So small a model may well miss the call, and then init must not claim success.
    assert isinstance(result.exception, ModelError) == (report["tool_call"] is None)
    config = config_file.load(home)
    assert (config.default_model, (home.data / config.models["main"].path).resolve()) == (
        "main",
        small_gguf().resolve(),
    )
    assert "# mine\n" in home.config_file.read_text()


def test_an_entry_that_was_asked_for_is_not_swapped(run_init, home):
    assert isinstance(run_init("--model", "best").exception, HubError)
    assert not home.config_file.exists()


@pytest.mark.parametrize(
    ("arguments", "succeeds"), [((), True), (("--if-needed",), True), (("--model", "small"), False)]
)
def test_the_owners_model_is_left_alone(run_init, home, hub, arguments, succeeds):
    text = f'[models.mine]\nurl = "{hub.url}/v1"\n'
    home.config_file.write_text(text)
    assert (run_init(*arguments).exit_code == 0) == succeeds
    assert home.config_file.read_text() == text
    assert not hub.authorizations


def test_with_a_route_as_the_default_its_first_model_is_the_one_to_prove(run_init, home, hub):
    routes = '[routes.auto]\ndefault = "both"\n[routes.both]\npool = ["mine"]\n'
    home.config_file.write_text(f'default_model = "auto"\n[models.mine]\nurl = "{hub.url}/v1"\n{routes}')
    assert json.loads(run_init("--json").stdout)["model"] == "mine"
