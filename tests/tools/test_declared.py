import pytest

from appliance.core.errors import UsageError
from appliance.tools.declared import declared_tool, fill
from tests.box import tree
from tests.scripted import call

SAY = """
description = "Say something"
command = ["printf", "%s", "{words}"]
read_only = true
[parameters]
required = ["words"]
properties.words = { type = "string" }
"""


def timer(read_only):
    script = "date +%s%N; sleep 1; date +%s%N; touch x"
    return f'description = "Nap"\ncommand = ["sh", "-c", "{script}"]\nread_only = {read_only}'


def test_an_agent_can_have_narrow_tools_in_place_of_the_shell(box):
    box.write({"tools/say.toml": SAY, "agents/narrow.md": "---\ntools: [say]\n---\nBe brief."}, box.home.config)
    calls = [call("say", words="$(touch x); touch y"), call("say", words=[3]), call("shell", command="touch z")]
    box.run([*calls, call("say", words="--help")], "Done.", agent="narrow")
    said, mistyped, absent, option = box.model.results()
    assert said == "$(touch x); touch y" and "not of type" in mistyped and "no tool named shell" in absent
    assert "dash" in option and tree(box.workspace) == {}


@pytest.mark.parametrize("read_only", ["true", "false"])
def test_readers_run_side_by_side_and_writers_in_order(box, read_only):
    box.write({"tools/nap.toml": timer(read_only)}, box.home.config)
    box.run([call("nap"), call("nap")], "Done.")
    (_, first_end), (second_start, _) = (map(int, result.split()[:2]) for result in box.model.results())
    assert (second_start < first_end) == (read_only == "true")
    assert ("x" in tree(box.workspace)) == (read_only == "false")


def test_missing_arguments_drop_their_word_and_lists_spread():
    template = ("grep", "--max-count={most}", "-e", "{pattern}x", "--", "{files}")
    assert fill(template, {"pattern": "{files}", "files": ["a b", "-c"]}) == [
        "grep",
        "-e",
        "{files}x",
        "--",
        "a b",
        "-c",
    ]


def test_braces_that_are_no_holes_reach_the_program():
    template = ("awk", "{{print}}", r"\d{3}", "${HOME}", '{"a":{"b":{max-count}}}')
    assert fill(template, {"max-count": 2}) == ["awk", "{print}", r"\d{3}", "${HOME}", '{"a":{"b":2}}']


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (SAY.replace('"{words}"', '"{word}"'), "not in `parameters"),
        (SAY.replace('"printf"', '"{words}"'), "program must be fixed"),
        (SAY.replace("read_only", "readonly"), "nearest is `read_only`"),
        (SAY.replace('"string"', '"text"'), "not a valid JSON Schema"),
    ],
)
def test_a_wrong_declaration_names_its_fault(tmp_path, text, cause):
    (tmp_path / "say.toml").write_text(text)
    with pytest.raises(UsageError, match=cause):
        declared_tool(tmp_path / "say.toml")
