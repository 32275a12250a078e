import json

import pytest
from typer.testing import CliRunner

from appliance.cli.models import app
from appliance.core.errors import NotFoundError, UsageError
from appliance.inference.catalog import config_file, library
from appliance.inference.catalog.entries import shipped_catalog
from appliance.inference.catalog.hub import Hub, HubError
from appliance.inference.engine.header import read_header
from tests.inference.catalog.checkpoints import write_checkpoint
from tests.real_models import Silent

ENTRY = shipped_catalog().models["qwen3.5-4b"]


@pytest.fixture
def bring(home, hub):
    return lambda source, kind=None: library.bring(home, str(source), "new", kind, False, hub.client, Silent())


@pytest.fixture
def models(home, hub, monkeypatch):
    monkeypatch.setattr(Hub, "from_environment", lambda: hub.client)
    return lambda *arguments: CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


def test_import_copies_a_gguf_and_registers_it_with_its_trained_context(models, home, tiny_gguf):
    shown = json.loads(models("import", tiny_gguf, "--json"))
    assert shown == {"name": "tiny-model", "path": str(home.models / "tiny-model.gguf"), "context": 4096}
    assert (home.models / "tiny-model.gguf").read_bytes() == tiny_gguf.read_bytes()
    listed = json.loads(models("list", "--json"))
    assert [(each["name"], each["default"], each["present"]) for each in listed["models"]] == [
        ("tiny-model", True, True)
    ]
    assert {each["name"] for each in listed["catalog"] if each["tested"]} == {
        "smollm3-3b",
        "smollm2-1.7b",
        "smollm2-135m",
    }


def test_import_in_place_copies_nothing_and_a_name_is_never_reused(models, home, tiny_gguf):
    models("import", tiny_gguf, "--in-place", "--name", "mine", "--context", 512)
    assert config_file.load(home).models["mine"].path == tiny_gguf
    with pytest.raises(UsageError, match="already has a model named 'mine'"):
        models("import", tiny_gguf, "--name", "mine")
    with pytest.raises(UsageError, match="cannot be a model's name"):
        models("import", tiny_gguf, "--name", "../mine")
    assert not list(home.models.iterdir())


def test_pulling_again_registers_nothing_twice_and_mends_a_damaged_file(models, home, hub, tiny_gguf):
    content = tiny_gguf.read_bytes()
    hub.repositories[ENTRY.repository] = {ENTRY.file: content}
    models("pull", "qwen3.5-4b", "--name", "main", "--context", 512)
    ENTRY.path(home.models).write_bytes(content[:-4] + b"oops")
    assert models("pull", "Qwen3.5-4B", "--context", 1024).startswith("main: ")
    assert ENTRY.path(home.models).read_bytes() == content
    assert {name: model.context for name, model in config_file.load(home).models.items()} == {"main": 1024}


def test_a_catalog_file_put_there_by_hand_is_used_without_the_hub(home, hub, tiny_gguf):
    home.models.mkdir(parents=True)
    ENTRY.path(home.models).write_bytes(tiny_gguf.read_bytes())
    assert library.pull(home, ENTRY, hub.client, Silent()) == ENTRY.path(home.models)


@pytest.mark.parametrize(("kept", "cause"), [(0, "not a GGUF"), (100, "truncated"), (-100, "truncated")])
def test_a_truncated_gguf_is_refused_and_not_copied(bring, home, tiny_gguf, tmp_path, kept, cause):
    (tmp_path / "cut.gguf").write_bytes(tiny_gguf.read_bytes()[:kept])
    with pytest.raises(UsageError, match=cause):
        bring(tmp_path / "cut.gguf")
    assert not list(home.models.iterdir())


def test_an_import_never_overwrites_a_file(bring, home, tiny_gguf):
    home.models.mkdir(parents=True)
    (home.models / "new.gguf").write_text("the owner's")
    with pytest.raises(UsageError, match="already exists"):
        bring(tiny_gguf)
    assert (home.models / "new.gguf").read_text() == "the owner's"


def test_every_part_of_a_split_gguf_comes_along(bring, home, tiny_gguf, tmp_path):
    first, second = (tmp_path / f"big-0000{number}-of-00002.gguf" for number in (1, 2))
    second.write_bytes(tiny_gguf.read_bytes())
    with pytest.raises(UsageError, match=first.name):
        bring(second)
    first.write_bytes(tiny_gguf.read_bytes())
    assert bring(second).name == "new-00001-of-00002.gguf"
    assert (home.models / "new-00002-of-00002.gguf").exists()


@pytest.mark.parametrize(
    ("source", "kind", "file"),
    [
        ("a/b", None, "b-Q4_K_M.gguf"),
        ("a/b", "Q8_0", "b.q8_0.gguf"),
        ("a/b/more/b-IQ2_XS.gguf", None, "b-IQ2_XS.gguf"),
        ("https://huggingface.co/a/b/blob/main/b.q8_0.gguf", None, "b.q8_0.gguf"),
    ],
)
def test_one_file_is_chosen_from_a_repository_of_ggufs(bring, hub, tiny_gguf, source, kind, file):
    names = ["b-Q4_K_M.gguf", "b.q8_0.gguf", "mmproj-Q8_0.gguf", "more/b-IQ2_XS.gguf"]
    hub.repositories["a/b"] = dict.fromkeys(names, tiny_gguf.read_bytes())
    assert bring(source, kind).name == file
    assert len(hub.downloads) == 1


def test_safetensors_from_the_hub_resume_convert_and_leave_only_the_gguf(bring, home, hub, tmp_path):
    write_checkpoint(tmp_path / "model", shards=2)
    (tmp_path / "model" / "consolidated.safetensors").write_text("the same weights in another layout")
    hub.add_folder("a/b", tmp_path / "model")
    hub.bytes_left = 50_000
    with pytest.raises(HubError, match="resumes"):
        bring("a/b")
    hub.bytes_left, hub.downloads = None, []
    path = bring("a/b")
    assert [(name[:11], start > 0) for name, start in hub.downloads] == [("model-00001", True), ("model-00002", False)]
    assert read_header(path).layers == 2
    assert [each for each in home.models.rglob("*") if each.is_file()] == [path]


def test_another_architecture_is_refused_before_its_weights_are_fetched(bring, hub, tmp_path):
    write_checkpoint(tmp_path / "model", architectures=["GPT2LMHeadModel"])
    hub.add_folder("a/b", tmp_path / "model")
    with pytest.raises(UsageError, match="GPT2LMHeadModel"):
        bring("a/b")
    assert not [name for name, _ in hub.downloads if name.endswith(".safetensors")]


@pytest.mark.parametrize("source", ["models/typo.gguf", "/no/such/folder", "../up", "word", "~nobody-here/a", ""])
def test_a_mistyped_path_is_not_looked_up_on_the_hub(bring, hub, source):
    with pytest.raises(NotFoundError, match="neither a file, a folder, nor a hub name"):
        bring(source)
    assert not hub.authorizations
