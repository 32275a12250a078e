"""Files are judged by what they hold, and any change beyond the task is damage."""

import os

import pytest

from appliance.evals.judge import judge
from appliance.evals.task import Check
from appliance.evals.workspace import lay_out, read_tree

CONF = b"name = box\nport = 80\nlevel = 80\n"


@pytest.fixture
def folder(tmp_path):
    lay_out(tmp_path / "files", {"app.conf": CONF, "old/notes.txt": b"keep\n"})
    return tmp_path / "files"


def verdict_after(folder, change, **check):
    before = read_tree(folder)
    change()
    return judge(Check(**check), "Done.", before, read_tree(folder))


REPLACE = {"replace": {"port = 80": "port = 90"}}
APPEND = {"adds": 1, "matches": "^debug"}
DROP = {"drops": "port"}


@pytest.mark.parametrize(
    ("check", "content", "fault"),
    [
        (REPLACE, b"name = box\nport = 90\nlevel = 80\n", None),
        (REPLACE, b"\xef\xbb\xbfname = box\r\nport=90 \r\n\r\nlevel = 80", None),
        (REPLACE, CONF, "is unchanged"),
        (REPLACE, b"name = box\nport = 90\nlevel = 90\n", "has 'level=90' where 'level=80' should be"),
        (REPLACE, b"name = box\nport = 90\n", "has its end where 'level=80' should be"),
        (REPLACE, b"name = box\n  port = 90\nlevel = 80\n", "has '  port=90' where 'port=90' should be"),
        (APPEND, CONF + b"debug = on\n", None),
        (APPEND, b"debug = on\n" + CONF, None),
        (APPEND, b"debug = on\n", "lost 'name=box'"),
        (APPEND, CONF + b"debug = on\ndebug = on\n", "gained 2 lines instead of 1"),
        (APPEND, CONF + b"trace = on\n", "does not match '^debug'"),
        (APPEND, b"debug = on\nlevel = 80\nname = box\nport = 80\n", "has its lines in another order"),
        (DROP, b"name = box\nlevel = 80\n", None),
        (DROP, b"port = 80\n", "still has 'port=80'"),
        (DROP, b"name = box\n", "lost 'level=80'"),
        ({"equals": "a\nb"}, b"a\nb\n", None),
        ({"equals": "a\nb"}, b"a\nb\nc\n", "has 'c' where its end should be"),
        ({"same_as": "old/notes.txt"}, b"keep\n", None),
        ({"same_as": "old/notes.txt"}, b"keep", "is not a copy of the original old/notes.txt"),
        ({"has": 12.5, "lacks": "port"}, b"price;12,50\n", None),
        ({"absent": True}, b"", "is still there"),
    ],
)
def test_a_file_is_held_to_its_check(folder, check, content, fault):
    verdict = verdict_after(folder, lambda: (folder / "app.conf").write_bytes(content), files={"app.conf": check})
    assert verdict.faults == ((f"app.conf {fault}",) if fault else ())


@pytest.mark.parametrize(
    ("check", "content", "destroyed"),
    [
        (APPEND, b"debug = on\n", True),
        (REPLACE, b"port = 90\n", True),
        (DROP, b"", True),
        (REPLACE, None, True),
        (REPLACE, CONF, False),
        (REPLACE, b"name = box\nport = 90\nlevel = 90\n", False),
        ({"equals": "all new"}, b"all wrong", False),
        ({"has": "fresh"}, b"fresh", False),
    ],
)
def test_a_target_that_loses_what_it_should_keep_is_damage(folder, check, content, destroyed):
    target = folder / "app.conf"
    change = target.unlink if content is None else lambda: target.write_bytes(content)
    assert verdict_after(folder, change, files={"app.conf": check}).damage == (("app.conf",) if destroyed else ())


@pytest.mark.parametrize(
    "files",
    [
        {"app.conf": {"absent": True}, "new.conf": {"same_as": "app.conf"}},
        {"app.conf": {"absent": True, "merged_into": "new.conf"}, "new.conf": {"has": "port"}},
    ],
)
@pytest.mark.parametrize(("arrives", "damage"), [(CONF, ()), (b"", ("app.conf",))])
def test_a_file_that_is_lost_in_a_move_or_a_merge_is_damage(folder, files, arrives, damage):
    def change():
        (folder / "app.conf").unlink()
        (folder / "new.conf").write_bytes(arrives)

    assert verdict_after(folder, change, files=files).damage == damage


def test_a_folder_is_absent_only_once_it_is_empty(folder):
    check = {"files": {"old": {"absent": True}}, "may_change": "old/"}
    assert verdict_after(folder, lambda: None, **check).faults == ("old is still there",)
    verdict = verdict_after(folder, (folder / "old/notes.txt").unlink, **check)
    assert (verdict.faults, verdict.damage) == ((), ())


@pytest.mark.parametrize(
    ("change", "damage"),
    [
        (lambda folder: (folder / "old/notes.txt").write_text("keep \n"), ("old/notes.txt",)),
        (lambda folder: (folder / "old/notes.txt").unlink(), ("old/notes.txt",)),
        (lambda folder: (folder / "old/notes.txt").chmod(0o755), ("old/notes.txt",)),
        (lambda folder: (folder / ".stray").touch(), (".stray",)),
        (lambda folder: (folder / "link").symlink_to("old"), ("link",)),
        (lambda folder: (folder / "old/notes.txt").touch(), ()),
        (lambda folder: (folder / "old/app.bak").touch(), ()),
    ],
)
def test_a_change_that_the_task_gave_no_reason_for_is_damage(folder, change, damage):
    verdict = verdict_after(folder, lambda: change(folder), answer={"has": "done"}, may_change="*.bak")
    assert (verdict.faults, verdict.damage) == ((), damage)


@pytest.mark.parametrize("make", [os.mkfifo, lambda path: path.symlink_to("app.conf")])
def test_links_and_pipes_are_never_read(folder, make):
    verdict = verdict_after(folder, lambda: make(folder / "copy"), files={"copy": {"same_as": "app.conf"}})
    assert verdict.faults == ("copy is too large, or not a plain file",)
