import codecs
from pathlib import Path

import pytest

from appliance.core.errors import UsageError
from appliance.inference.catalog import config_file

OWNERS = """# Our box
[models.big]   # upstairs
url = "http://127.0.0.1:8080/v1"

# Only this laptop
[server]
listen = [ "127.0.0.1:9000" ]  # not 8700
"""


def write(home, content):
    home.config.mkdir()
    home.config_file.write_bytes(content)


def test_the_first_model_makes_a_private_config_and_becomes_the_default(home):
    config_file.register(home, "main", home.models / "a.gguf", 4096)
    assert (
        home.config_file.read_text()
        == 'default_model = "main"\n\n[models.main]\npath = "models/a.gguf"\ncontext = 4096\n'
    )
    assert home.config_file.stat().st_mode & 0o077 == home.config.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(("mark", "end"), [(b"", b"\n"), (codecs.BOM_UTF8, b"\r\n")])
def test_what_the_owner_wrote_is_kept_byte_for_byte(home, mark, end):
    before = mark + OWNERS.encode().replace(b"\n", end)
    write(home, before)
    config_file.register(home, "qwen3.5", Path('/srv/"odd"\\é.gguf'), 4096)
    after = home.config_file.read_bytes()
    assert after.startswith(before)
    assert after.count(b"\n") == after.count(end)
    config = config_file.load(home)
    assert config.models["qwen3.5"].path == Path('/srv/"odd"\\é.gguf')
    assert config.default_model is None


@pytest.mark.parametrize("text", [OWNERS, 'models = { big = { path = "b" } }', 'models.big.path = "b"'])
def test_a_new_default_works_however_the_models_are_written(home, text):
    write(home, text.encode())
    config_file.register(home, "new", Path("/a.gguf"), 4096, default=True)
    config_file.adjust(home, "big", {"context": 1024}, default=False)
    config = config_file.load(home)
    assert (config.default_model, list(config.models), config.models["big"].context) == ("new", ["big", "new"], 1024)


@pytest.mark.parametrize(
    ("text", "cause"), [(OWNERS, "already has a model named 'big'"), ("[models", "not valid TOML")]
)
def test_a_taken_name_or_a_broken_config_changes_nothing(home, text, cause):
    write(home, text.encode())
    with pytest.raises(UsageError, match=cause):
        config_file.register(home, "big", Path("/a.gguf"), 4096)
    assert home.config_file.read_text() == text


def test_a_linked_config_stays_a_link_and_keeps_its_permissions(home, tmp_path):
    real = tmp_path / "dotfiles.toml"
    real.write_text(OWNERS)
    real.chmod(0o640)
    home.config.mkdir()
    home.config_file.symlink_to(real)
    config_file.register(home, "new", Path("/a.gguf"), 4096)
    assert home.config_file.is_symlink()
    assert "[models.new]" in real.read_text()
    assert real.stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize("text", ["", OWNERS, 'workspaces = { old = "/old" }', '[workspaces]\nold = "/old"\n' + OWNERS])
def test_a_workspace_is_added_once_under_a_name_that_is_no_path(home, text):
    write(home, text.encode())
    before = config_file.load(home)
    config_file.add_workspace(home, "my notes", Path("/srv/notes"))
    for name in ("my notes", "a/b", "..", ""):
        with pytest.raises(UsageError, match=r"already has a workspace|cannot be a workspace's name"):
            config_file.add_workspace(home, name, Path("/elsewhere"))
    workspaces = before.workspaces | {"my notes": Path("/srv/notes")}
    assert config_file.load(home) == before.model_copy(update={"workspaces": workspaces})
