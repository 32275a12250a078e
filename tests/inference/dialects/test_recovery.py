"""Calls that arrive as plain text."""

import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from appliance.inference.dialects.recovery import openings, recover
from tests.inference.dialects.models import each
from tests.inference.dialects.playing import ARGUMENTS, TOOLS, as_template_writes, call

JSON = '{"name": "write", "arguments": {"path": "1", "mode": 2}}'
WRITTEN = [
    JSON,
    f"[{JSON}]",
    f"```json\n{JSON}\n```",
    f"<tool_call>{JSON}",
    f"<tool_call>\n```json\n{JSON}\n```\n</tool_call>",
    f"<|python_tag|>{JSON.replace('arguments', 'parameters')}",
    '{\n  "name": "write",\n  "arguments": "{\\"path\\": \\"1\\", \\"mode\\": 2}"\n}',
    '<tool_call>{"arguments": {"path": "1", "mode": 2}, "name": "write"}</tool_call>',
    "<function=write><parameter=path>1</parameter> <parameter=mode>2</parameter></function>",
    "<function=write>\n<parameter=path>\n1</parameter>\n<parameter=mode>2\n</parameter>\n</function>\n</tool_call>",
    '<function=write>{"path": "1", "mode": 2}</function>',
    "<tool_call>write\n<arg_key>path</arg_key>\n<arg_value>1</arg_value>\n"
    "<arg_key>mode</arg_key>\n<arg_value>2</arg_value>\n</tool_call>",
    'write(path="1", mode=2)',
    "```python\nwrite(\n    path='1',\n    mode=2,\n)\n```",
    '`write({"path": "1", "mode": 2})`',
    'write {"path": "1", "mode": 2}',
    'Action: write\nAction Input: {"path": "1", "mode": 2}',
    '{"tool": "write", "args": {"path": "1", "mode": 2}}',
    f'{{"type": "function", "function": {JSON}}}',
    JSON.replace('"', "'"),
]


def recovered(text, *quoted):
    found = recover(text, TOOLS, quoted)
    return found.text, [(call.name, call.arguments) for call in found.calls]


@each(but=("gpt-oss",))
def test_every_familys_syntax_is_recovered(model):
    assert recovered(as_template_writes(model, call())) == ("", [("write", ARGUMENTS)])


def test_a_harmony_call_is_recovered():
    text = '<|channel|>commentary to=functions.write_all <|constrain|>json<|message|>{"a": 1}'
    assert recovered(text) == ("", [("write_all", {"a": 1})])


@pytest.mark.parametrize("written", WRITTEN)
def test_common_departures_from_a_syntax_are_recovered(written):
    assert recovered(f"\n{written}\n") == ("", [("write", {"path": "1", "mode": 2})])
    assert written.startswith(openings(["write"]))


@pytest.mark.parametrize("written", WRITTEN)
def test_an_undeclared_tool_half_a_call_and_a_quotation_stay_text(written):
    for text in (written.replace("write", "erase"), written[: written.index("mode")]):
        assert recovered(text) == (text, [])
    assert recovered(written, f"A file:\n{written}\nThe end.") == (written, [])


UNREADABLE = [
    "write(path=name)",
    'write("a.txt", "text")',
    "functions.write(text='a' + b)",
    '{"name": "write", "arguments": {"path": "a", "text": ...}}',
    '{"arguments": {"colour": 1}, "tool": "write"}',
    "```yaml\ntool: write\nargs:\n  path: a\n```",
    '<invoke name="write"><parameter name="path">a</parameter></invoke>',
    "<write>\n<path>a</path>\n</write>",
    '<write path="a"/>',
    "call:write{path:a}",
]


@pytest.mark.parametrize("written", WRITTEN + UNREADABLE)
@pytest.mark.parametrize("around", ["Now:\n{}", "{}\nis how it looks.", "Je lance {} maintenant."])
def test_a_call_among_other_text_is_reported_and_never_run(written, around):
    found = recover(text := around.format(written), TOOLS)
    assert (found.text, found.calls, found.broken, found.written) == (text, [], False, "write")


@pytest.mark.parametrize("written", WRITTEN + UNREADABLE)
def test_a_call_that_is_quoted_from_a_file_is_not_reported(written):
    assert recover(f"It says:\n{written}", TOOLS, [f"A file:\n{written}\nThe end."]).written is None


@pytest.mark.parametrize(
    "text",
    [
        "I can write (path: any) whatever you like, and write text: poems.",
        "- `write`: takes a `path` and a `text`.",
        '{"name": "write"}',
        '{"name": "write", "description": "Write a file.", "parameters": {}}',
        'file.write("a")',
        'def write(path="a"):',
        'erase(path="1"), or rewrite(path="1")',
    ],
)
def test_a_tool_that_is_only_named_is_not_reported(text):
    assert recover(text, TOOLS).written is None


def test_every_call_in_a_reply_of_nothing_else_is_recovered():
    rest, calls = recovered(f"{JSON}\nwrite_all()\n\n```json\n{JSON}\n```")
    assert (rest, [name for name, _ in calls]) == ("", ["write", "write_all", "write"])


@pytest.mark.parametrize(
    "text",
    [
        f"<tool_call>{JSON}</tool_call><tool_call>{JSON[:-9]}</tool_call>",
        f"<tool_call>{JSON.replace('write', 'erase')}</tool_call><tool_call>{JSON}</tool_call>",
        f"[TOOL_CALLS][{JSON}, {JSON[:-9]}",
    ],
)
def test_a_broken_call_beside_a_whole_one_is_reported(text):
    found = recover(text, TOOLS)
    assert (len(found.calls), found.broken) == (1, True)


@pytest.mark.parametrize("text", ["Calls start with <tool_call>, as a rule.", "<tool_call>[]</tool_call>", *WRITTEN])
def test_talk_of_calls_and_whole_calls_are_not_reported(text):
    assert not recover(text, TOOLS).broken


def test_deep_nesting_is_no_call():
    for text in ('<tool_call>{"name": "write", "arguments": ' + "[" * 50_000, "<|tool_call>call:write" + "[" * 50_000):
        assert recovered(text) == (text, [])


@settings(derandomize=True, max_examples=150, database=None, deadline=None)
@given(
    st.lists(
        st.sampled_from(
            [*openings(), *WRITTEN, *["write", "<parameter=", ">", "{", "}", "[", "]", '"', ":", ",", "1", "call:"]]
        )
    )
)
def test_any_jumble_gives_declared_calls_or_the_same_text(parts):
    rest, calls = recovered("".join(parts))
    assert {name for name, _ in calls} <= {"write"} and (calls or rest == "".join(parts))


def test_recovery_loads_no_native_code():
    check = "import sys, appliance.inference.dialects.recovery; assert not {'llama_cpp', 'llguidance'} & {*sys.modules}"
    subprocess.run([sys.executable, "-c", check], check=True)
