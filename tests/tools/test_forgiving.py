import pytest

from appliance.tools import near_text
from tests.box import tree
from tests.scripted import call, shell

CODE = "def f():\n\tif x:  \n\t\treturn \u201cyes\u201d\n\treturn 2\n"


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ('if x:\n    return "yes"', "if y:\n    return 1", "def f():\n\tif y:\n\t\treturn 1\n\treturn 2\n"),
        ("    return 2\n", "", "def f():\n\tif x:  \n\t\treturn \u201cyes\u201d\n"),
        ("4| \treturn 2", "4| \treturn 3", CODE.replace("2", "3")),
        ('"yes"', '"no"', CODE.replace("\u201cyes\u201d", '"no"')),
    ],
)
def test_an_edit_matches_despite_indentation_spaces_quotes_and_line_numbers(old, new, expected):
    (place,) = near_text.forgiving(CODE, old, new)
    assert CODE.replace(place.old, place.new) == expected


def test_each_line_of_an_edit_keeps_its_own_indentation():
    text = "all:\n  - name: Porch\n    at: 18\n"
    (place,) = near_text.forgiving(text, "- name: Porch\nat: 18", "- name: Porch\nat: 17\nuntil: 23")
    assert text.replace(place.old, place.new) == "all:\n  - name: Porch\n    at: 17\n    until: 23\n"


def test_a_line_that_is_removed_leaves_no_empty_one(box):
    box.write({"a": "milk\r\ncumin\r\neggs\r\n"})
    box.run(call("edit_file", path="a", old="cumin", new=""), "Done.")
    assert tree(box.workspace) == {"a": b"milk\r\neggs\r\n"}


def test_adding_to_a_file_in_the_wrong_folder_makes_no_second_one(box):
    box.write(files := {"Home/shopping.txt": b"milk\n"})
    box.run(call("write_file", path="shopping.txt", content="eggs", append=True), "Done.")
    assert "Home/shopping.txt" in box.model.results()[0]
    assert tree(box.workspace) == files


def test_a_query_that_would_convert_numbers_a_second_time_is_refused(box):
    box.write({"a.csv": "was;betrag\nA;98,95\nB;1.200,50\n"})
    sql = "select sum(cast(replace(replace(betrag,'.',''),',','.') as real)) from t"
    box.run(call("query_table", path="a.csv", sql=sql), "Done.")
    assert "already holds plain numbers" in box.model.results()[0]


def test_spaces_around_a_word_do_not_let_it_match_inside_another():
    assert near_text.forgiving("concatenate\n", " cat ", " dog ") == []


def test_a_near_match_in_two_places_changes_neither(box):
    box.write({"a": "x  = 1\nx =  1\n"})
    box.run(call("edit_file", path="a", old="x = 1", new="x = 2"), "It failed.")
    assert "2 places" in box.model.results()[0]
    assert tree(box.workspace) == {"a": b"x  = 1\nx =  1\n"}


def test_an_edit_shows_its_result(box):
    box.write({"a": "one\ntwo\nthree\n"})
    box.run(call("edit_file", path="a", old="two", new="2"), "Done.")
    assert " one\n-two\n+2\n three" in box.model.results()[0]


def test_only_a_file_that_was_read_whole_is_overwritten(box):
    box.write({"a": "1\n2\n3\n"})
    write = call("write_file", path="a", content="new\n")
    first, last = call("read_file", path="a", limit=1), call("read_file", path="a", offset=3)
    box.run(write, first, last, write, call("read_file", path="a", offset=2), write, "Done.")
    assert [result.startswith("Error") for result in box.model.results()[::3]] == [True, True]
    assert tree(box.workspace) == {"a": b"new\n"}


def test_a_runs_outputs_its_own_files_and_those_shown_whole_need_no_read(box):
    box.write({"report.md": "old", "shown.txt": "old"})
    writes = [call("write_file", path=path, content="new") for path in ("report.md", "made", "shown.txt")]
    box.run(shell("echo old > made"), writes, "Done.", task="Redo shown.txt", outputs=["report.md"])
    assert not any(result.startswith("Error") for result in box.model.results())


def test_a_name_that_only_looks_the_same_is_the_same_file(box):
    box.write({"Note 9.15\u202fAM.txt": "Gate code\n", "Bu\u0308ro/Menu\u0308.txt": "soup\n"})
    add = call("write_file", path="B\u00fcro/Men\u00fc.txt", content="fish\n", append=True)
    box.run([call("read_file", path="Note 9.15 AM.txt"), add], "Done.")
    assert "Gate code" in box.model.results()[0]
    assert tree(box.workspace / "Bu\u0308ro") == {"Menu\u0308.txt": b"soup\nfish\n"}


def test_a_missing_file_is_answered_with_the_one_that_was_probably_meant(box):
    box.write({"notes/Todo.txt": "x"})
    box.run(call("read_file", path="todo.txt"), "Done.")
    assert "notes/Todo.txt" in box.model.results()[0]


def test_listing_and_searching_take_globs_and_give_sizes_and_context(box):
    box.write({"d/a.LOG": "one\nneedle\nthree\n", "d/b.txt": "needle\n"})
    calls = [
        call("list_files", glob="*.log"),
        call("list_files", path="d/*.{txt,md}"),
        call("grep", pattern="needle", glob="*.log", context=1),
    ]
    box.run(calls, "Done.")
    assert box.model.results() == [
        "d/a.LOG (17 B)",
        "d/b.txt (7 B)",
        "d/a.LOG-1-one\nd/a.LOG:2:needle\nd/a.LOG-3-three",
    ]


def test_grep_reads_a_log_with_nul_bytes_and_shows_a_match_inside_a_long_line(box):
    box.write(
        {"crash.log": b"start\n" + bytes(5000) + b"needle\n", "one.json": "x" * 90_000 + " needle " + "y" * 90_000}
    )
    box.run(call("grep", pattern="needle"), "Done.")
    (result,) = box.model.results()
    assert "crash.log:2:needle" in result
    assert "x needle y" in result


def test_an_owners_tool_keeps_a_name_that_was_built_in_later(box):
    box.write({"tools/todo.toml": 'description = "Mine"\ncommand = ["echo", "mine"]'}, box.home.config)
    box.run(call("todo"), "Done.")
    assert box.model.results()[0].startswith("mine")
