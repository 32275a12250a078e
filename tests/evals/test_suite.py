"""Loading a user's suite, and refusing a broken one with a line that names the cause."""

import re
from pathlib import Path

import pytest

from appliance.core.errors import UsageError
from appliance.evals.suite import load_suite

ASK = 'task = "What is the pin?"\n'
CHECK = "check.answer.has = 4410\n"


def only_case(folder, text, name="pin.toml"):
    (folder / name).write_bytes(text.encode())
    (case,) = load_suite(str(folder)).cases
    return case


def test_starting_files_come_inline_and_from_the_folder_beside_the_task(tmp_path):
    (tmp_path / "pin/scans").mkdir(parents=True)
    (tmp_path / "pin/scans/card.bin").write_bytes(b"\xff\x00")
    (tmp_path / "pin/settings.toml").write_bytes(b"")
    case = only_case(tmp_path, ASK + CHECK + 'files."./pins.txt" = "4410"')
    assert case.starting_files() == {"scans/card.bin": b"\xff\x00", "settings.toml": b"", "pins.txt": b"4410"}


def test_a_task_saved_on_windows_is_the_same_task(tmp_path):
    text = ASK + CHECK + 'files."pins.txt" = """\nphone\n4410\n"""\n'
    clean = only_case(tmp_path, text).fingerprint
    (tmp_path / "pin.toml").unlink()
    assert only_case(tmp_path, "\ufeff" + text.replace("\n", "\r\n"), "pin.TOML").fingerprint == clean


def test_the_fingerprint_follows_the_wording_the_files_and_the_check(tmp_path):
    texts = [
        ASK + CHECK,
        ASK.replace("pin", "PIN") + CHECK,
        ASK + CHECK.replace("10", "11"),
        ASK + CHECK + "files.a=''",
    ]
    assert len({only_case(tmp_path, text).fingerprint for text in texts}) == len(texts)


def test_a_long_file_is_generated_the_same_each_time(tmp_path):
    case = only_case(
        tmp_path,
        ASK
        + CHECK
        + """
        [generate."a.log"]
        lines = 500
        line = '{time:%d %H:%M} {"n": {n}} {up|down} {08..10}'
        start = 2026-05-01T23:00:00
        every_seconds = 3600
        put = { 2 = "pin on line {n}" }
        """,
    )
    lines = case.starting_files()["a.log"].decode().splitlines()
    assert case.starting_files()["a.log"].decode().splitlines() == lines
    assert len(lines) == 500
    assert lines[1] == "pin on line 2"
    assert lines[2].startswith('02 01:00 {"n": 3} ')
    assert {word for line in lines[2:] for word in line.split()[-2:]} == {"up", "down", "08", "09", "10"}


def test_only_picks_tasks_by_name():
    assert {case.task.kind for case in load_suite("dev", ["log-*", "move-*"]).cases} == {"log", "move"}
    with pytest.raises(UsageError, match="no task's name matches 'logs-"):
        load_suite("dev", ["move-*", "logs-*"])


def test_kinds_pick_tasks():
    assert {case.task.kind for case in load_suite("dev", kinds=["plain, scan"]).cases} == {"plain", "scan"}


def test_an_unknown_kind_is_refused_with_those_that_there_are():
    with pytest.raises(UsageError, match="kind 'plane'; the kinds are code, conversation"):
        load_suite("dev", kinds=["plane"])


def test_a_later_message_is_part_of_the_fingerprint(tmp_path):
    first, second = (only_case(tmp_path, ASK + CHECK + f"then = [{{task = '{then}'}}]").fingerprint for then in "ab")
    assert first != second


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("task = ", "not valid TOML"),
        (CHECK, "`task` is missing"),
        ('task = " "\n' + CHECK, "`task`: is empty"),
        (ASK + "[check]", "nothing is checked"),
        (ASK + "check.answer.max_words = 9", "nothing is checked"),
        (ASK + "version = 2\n" + CHECK, "`version`"),
        (ASK + "check.answer.hass = 1", "the nearest is `has`"),
        (ASK + "check.files.a.equal = ''", "the nearest is `equals`"),
        (ASK + "check.answer.has = 2026-01-01", "some text in quotes"),
        (ASK + "check.answer.has = ''", "some text in quotes"),
        (ASK + "check.answer.matches = '('", "not a regular expression"),
        (ASK + "check.answer.rivals = 1", "`rivals` needs `has`"),
        (ASK + CHECK + "files.'../a' = ''", "inside the workspace"),
        (ASK + CHECK + "files.'/a' = ''", "inside the workspace"),
        (ASK + CHECK + "files.notes.txt = ''", 'put quotes around a file name with a dot, as in "notes.txt"'),
        (ASK + CHECK + "files = {a = '', 'a/b' = ''}", "both a starting file and a folder"),
        (ASK + CHECK + "files.a = ''\ngenerate.a = {lines = 1, line = ''}", "given twice"),
        (ASK + CHECK + "generate.a = {lines = 1, line = '', put = {2 = ''}}", "line 2"),
        (ASK + CHECK + f"generate.a = {{lines = 200000, line = '{'x' * 1000}'}}", "limited to 64 MB"),
        (ASK + CHECK + "folder = {name = 'project', replace.a = {y = 'z'}}", "which a does not hold"),
        (ASK + "check.files.a.same_as = 'b'", "b, which is not a starting file"),
        (ASK + "check.files.a.adds = 1", "a is not a starting file"),
        (ASK + "files.a = 'x'\ncheck.files.a.replace = {y = 'z'}", "which a does not hold"),
        (ASK + "check.files.a = {absent = true, has = 1}", "no other check"),
    ],
    ids=lambda value: value[-30:],
)
def test_a_broken_task_is_refused_by_name(tmp_path, text, cause):
    with pytest.raises(UsageError) as raised:
        only_case(tmp_path, text)
    assert "pin.toml" in str(raised.value)
    assert cause in str(raised.value)


def test_a_suite_cannot_bring_in_other_files_through_a_link(tmp_path):
    (tmp_path / "secret").write_text("mine")
    (tmp_path / "pin").mkdir()
    (tmp_path / "pin/notes.txt").symlink_to(tmp_path / "secret")
    with pytest.raises(UsageError, match="is a link"):
        only_case(tmp_path, ASK + CHECK)


def test_a_missing_or_empty_suite_is_refused(tmp_path):
    with pytest.raises(UsageError, match="one of: household, dev, test"):
        load_suite(str(tmp_path / "nowhere"))
    with pytest.raises(UsageError, match="holds no task files"):
        load_suite(str(tmp_path))


def test_the_examples_in_the_manual_are_valid_tasks(tmp_path):
    manual = (Path(__file__).parents[2] / "docs/internals/evals.md").read_text()
    for number, example in enumerate(re.findall(r"```toml\n(.*?)```", manual, re.DOTALL)):
        (tmp_path / f"{number}.toml").write_text(example)
    assert len(load_suite(str(tmp_path)).cases) == 3
