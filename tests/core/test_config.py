import pytest

from appliance.agent.gate.permissions import check_rules
from appliance.agent.subagents.definitions import load_agent
from appliance.core.config.schema import Config
from appliance.core.errors import UsageError
from appliance.core.formats.json_schema import check_schema, violation
from appliance.core.formats.parsing import parse_toml


def parse(text):
    return parse_toml(Config, text.encode(), "config.toml")


@pytest.mark.parametrize(
    "address", ["127.0.0.1:1", "localhost:1", "[::1]:1", "10.1.2.3:1", "100.101.1.2:1", "[fd00::1]:1"]
)
def test_private_addresses_may_be_listened_on(address):
    assert parse(f'server.listen = ["{address}"]').server.listen == (address,)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        *(
            (f'server.listen = ["{host}:1"]', "private")
            for host in ("0.0.0.0", "[::]", "", "203.0.113.7", "[::ffff:0:0]")
        ),
        ('server.listen = ["127.0.0.1"]', "needs a port"),
        ('models.a.url = "http://203.0.113.7/v1"', "private"),
        ("models.a.context = 4096", "either `path` or `url`"),
        ('default_model = "b"', "no \\[models.b\\]"),
        ("[permisions]", "nearest is `permissions`"),
        ('[[hooks.stop]]\ncomand = "x"', "nearest is `command`"),
        ('[[hooks.stop]]\ncommand = "$CLAUDE_PROJECT_DIR/x.sh"', "never loaded from a workspace"),
        ('permissions.deny = ["shell(rm"]', "not a rule"),
        ('workspaces.notes = ""', "`workspaces.notes`: the path is empty"),
        ('models.a.path = "~models/a.gguf"', "no user's home"),
        ('models.a.url = "http://127.0.0.1/v1\\n"', "should look like"),
        ('[models.qwen2.5-7b]\npath = "a"', r'\[models."qwen2.5-7b"\]'),
        ("a\0 \0=\0", "save it as UTF-8"),
        ("a = ", "not valid TOML"),
        pytest.param("#" * 2**21, "1 MB", id="huge"),
    ],
)
def test_a_wrong_config_names_its_fault(text, cause):
    with pytest.raises(UsageError, match=cause):
        parse(text)


def test_a_config_saved_on_windows_reads_the_same():
    text = '[models.a]\npath = "a.gguf"\n'
    assert parse("\ufeff" + text.replace("\n", "\r\n")) == parse(text)


def test_a_rule_for_a_misspelt_tool_is_an_error():
    with pytest.raises(UsageError, match="names no tool"):
        check_rules(parse('permissions.deny = ["shel(rm *)"]').permissions, ["shell"])


@pytest.mark.parametrize(
    "text", ["---\ntools: [grep]\nBe brief.", "---\ntools: [grep\n---\n", "---\ntool: grep\n---\n"]
)
def test_front_matter_that_cannot_be_read_never_gives_an_agent_every_tool(tmp_path, text):
    (tmp_path / "a.md").write_text(text)
    with pytest.raises(UsageError, match=r"a\.md"):
        load_agent(tmp_path, "a")


def test_a_schema_is_read_as_the_draft_that_it_names():
    schema = {"$schema": "http://json-schema.org/draft-07/schema#", "dependencies": {"a": ["b"]}, "items": [{}]}
    check_schema(schema, "the schema")
    assert "'b' is a dependency" in violation(schema, {"a": 1})
