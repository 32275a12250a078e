import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from appliance.core.formats.text_encoding import SavedText
from tests.box import tree
from tests.scripted import call, shell

SAVED = [
    ("utf-8", "", "\n"),
    ("utf-8", "\ufeff", "\r\n"),
    ("cp1252", "", "\r\n"),
    ("utf-16-le", "\ufeff", "\r\n"),
    ("utf-16-be", "\ufeff", "\n"),
    ("utf-8", "", "\r"),
]


def test_an_edit_keeps_the_files_encoding_and_line_ends(box):
    def files(text):
        return {f"{n}.conf": (bom + text.replace("\n", end)).encode(codec) for n, (codec, bom, end) in enumerate(SAVED)}

    box.write(before := files("name = café\nport = 8000\nlast"))
    reads = [call("read_file", path=name) for name in before]
    edits = [call("edit_file", path=name, old="café\nport = 8000", new="thé\nport = 9000\nx = 1") for name in before]
    box.run(reads, edits, "Done.")
    assert set(box.model.results()[: len(before)]) == {"name = café\nport = 8000\nlast"}
    assert tree(box.workspace) == files("name = thé\nport = 9000\nx = 1\nlast")


def test_grep_finds_a_line_however_the_file_was_saved(box):
    saved = [(bom + f"port = 1{end}name = café{end}").encode(codec) for codec, bom, end in SAVED if end != "\r"]
    box.write({str(n): content for n, content in enumerate(saved)} | {"binary": b"\0\xff\nport = 1\n"})
    box.run([call("grep", pattern="CAFÉ$"), call("grep", pattern="^port", names_only=True)], "Done.")
    lines, names = (sorted(result.split("\n")) for result in box.model.results())
    assert lines == [f"{n}:2:name = café" for n in range(5)] and names == list("01234")


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.binary(max_size=60) | st.text(max_size=40).map(str.encode))
def test_whatever_is_taken_for_text_is_written_back_byte_for_byte(content):
    saved = SavedText.decode(content)
    assert saved is None or saved.encode() == content


@pytest.mark.parametrize("by_owner", [True, False])
def test_an_edit_is_refused_if_the_file_changed_since_it_was_read(box, by_owner):
    def meanwhile(_):
        if by_owner:
            box.write({"a.txt": "one\nmore\n"})
        return shell("true" if by_owner else "echo more >> a.txt")

    box.write({"a.txt": "one\n"})
    read, edit = call("read_file", path="./a.txt"), call("edit_file", path="a.txt", old="one", new="two")
    box.run(read, meanwhile, edit, read, edit, call("edit_file", path="a.txt", old="two", new="three"), "Done.")
    assert "changed since you read it" in box.model.results()[2]
    assert tree(box.workspace) == {"a.txt": b"three\nmore\n"}


def test_errors_say_what_to_do_next(box):
    box.write({"a.txt": "x = 1\ncolour = red\nx = 1\n", "d/b.bin": b"\0\1\2"})
    cases = [
        (call("read_file", path="nope"), "List the files"),
        (call("read_file", path="d"), "is a folder"),
        (call("read_file", path="d/b.bin"), "not a text file"),
        (call("read_file", path="a\0"), "NUL"),
        (call("read_file", path="a.txt", offset=9), "only 3 lines"),
        (call("edit_file", path="a.txt", old="color = red", new="y"), "nearest line is:\ncolour = red"),
        (call("edit_file", path="a.txt", old="x = 1", new="y"), "occurs 2 times"),
        (call("write_file", path="/tmp/x", content=""), "outside the workspace"),
        (call("write_file", path="new/", content=""), "names a folder"),
        (call("list_files", path="nope"), "no folder"),
        (call("list_files", path="a.txt"), "no folder"),
        (call("grep", pattern="("), "Correct the pattern"),
        (call("grep", pattern=[3]), "Its arguments are: pattern, path"),
    ]
    run = box.run([one for one, _ in cases], "Done.")
    for (_, advice), result in zip(cases, box.model.results(), strict=True):
        assert advice in result
    assert run.changes == ()


def test_a_long_file_is_read_a_page_at_a_time(box):
    box.write({"log": "".join(f"line {n}\n" for n in range(1, 1_000_001))})
    pages = [{}, {"offset": 900_000, "limit": 1}, {"offset": 1_000_000}, {"offset": 1_000_001}]
    box.run([call("read_file", path="log", **page) for page in pages], "Done.")
    first, later, last, beyond = box.model.results()
    assert last == "line 1000000" and "smaller offset" in beyond
    assert first.startswith("line 1\n") and "Read on with offset" in first and later.startswith("line 900000\n[")


def test_odd_names_stay_names(box):
    names = ["-rf", "a b/$(touch x).txt", "é'\"; ls"]
    box.run(
        [call("write_file", path=name, content="needle") for name in names],
        call("list_files"),
        call("grep", pattern="NEEDLE"),
        "Ok",
    )
    assert sorted(tree(box.workspace)) == sorted(names)
    assert all(name in result for name in names for result in box.model.results()[-2:])


def test_no_tool_reaches_a_file_outside_the_environment_or_the_daemon(box, monkeypatch):
    monkeypatch.setenv("HOUSE_TOKEN", "hush")
    outside = box.workspace.parent / "outside"
    box.write({"private.txt": "hush"}, outside)
    (box.workspace / "link").symlink_to(outside)
    paths = ["../outside/private.txt", str(outside / "private.txt"), "link/private.txt", str(box.home.owner_key)]
    calls = [
        call(name, path=path, **more)
        for path in paths
        for name, more in (("read_file", {}), ("grep", {"pattern": "."}), ("write_file", {"content": "x"}))
    ]
    port = box.client.url.rpartition(":")[2]
    commands = [
        f"cat {' '.join(paths)}",
        "env; cat /proc/*/environ",
        f"echo > /dev/tcp/127.0.0.1/{port} && echo hu''sh",
    ]
    box.run(calls + [shell(command) for command in commands], "Done.")
    told = str([event.output for event in box.events(box.client.runs()[0], "tool_finished")])
    assert "hush" not in told and "ak_" not in told and "Wrote" not in told
    assert tree(outside) == {"private.txt": b"hush"}
