"""What a review says of a set of changes, and taking parts of it back and forth."""

import pytest

from appliance.changes.edits import Edit, Entry
from appliance.changes.fs import Tree
from appliance.core.account import describe, phrases, summarise, summary_of
from appliance.core.errors import ConflictError
from appliance.core.review import Item, Loss
from appliance.core.stage import Change
from appliance.sandbox.staging.checked_files import changed_checks

DIARY = "Monday: we walked to the lake.\nTuesday: rain, so we baked bread.\n"


def lines(box, of=None):
    return phrases(box.call("review", of).summary)


def test_many_changes_open_with_every_loss_and_fold_the_moves(box):
    box.write({f"in/{n}.pdf": f"bill {n}" for n in range(150)} | {f"z/{n}": f"note {n}" for n in range(30)}).open()
    box.call("move_all", [(f"in/{n}.pdf", f"Bills/{2026 if n < 120 else 2025}/{n}.pdf") for n in range(150)])
    box.do("rm z/*")
    assert lines(box) == [
        *sorted(f"deleted z/{n} (no copy remains)" for n in range(30)),
        "in all 30 deleted, 150 moved",
        "moved 30 files into Bills/2025",
        "moved 120 files into Bills/2026",
    ]


def test_moves_into_very_many_folders_are_folded_higher_up():
    moves = [Change(path=f"Photos/{n % 3}/{n}/a", kind="added", moved_from=f"{n}") for n in range(300)]
    assert phrases(summary_of(moves))[1:] == [f"moved 100 files into Photos/{n}" for n in range(3)]


def test_what_does_not_fit_a_message_is_counted_with_its_losses():
    changes = [Change(path=f"{n:02}", kind="deleted" if n > 9 else "added") for n in range(20)]
    assert describe(summary_of(changes), room=30) == (
        "deleted 10; deleted 11; and 18 more, of which 8 lose content; in all 10 deleted, 10 added"
    )


def test_names_of_losses_come_before_remarks_on_their_copies():
    items = [Item(path=name, kind="deleted", loss=Loss(searched=True)) for name in "abc"]
    assert describe(summarise(items), room=40) == "deleted a; deleted b; deleted c"


def test_a_name_cannot_forge_a_line():
    assert describe(summary_of([Change(path="a\nb\u202e", kind="added")])) == "added a\\nb\\u202e"


def test_a_large_folder_that_is_deleted_whole_is_one_loss(box):
    box.write({f"cache/{n}": "" for n in range(201)}).open().do("rm -r cache")
    assert lines(box)[0] == "deleted the folder cache with all its 201 files"
    assert len(box.call("review").items) == 201


@pytest.mark.parametrize(
    ("script", "said"),
    [
        ("rm a", "deleted a (an identical copy remains at kept/twin)"),
        ("mv kept elsewhere; rm a", "deleted a (an identical copy remains at elsewhere/twin)"),
        ("rm a kept/twin", "deleted a (no copy remains)"),
        ("rm a; echo x > kept/twin", "deleted a (no copy remains)"),
        ("mv a diary", "replaced diary with a (no copy of the old file remains)"),
        ("echo 'Buy milk' > diary", "modified diary (it loses 100% of its content)"),
        (": > a", "modified a (it loses 100% of its content, an identical copy of the old file remains at kept/twin)"),
        ("echo Friday | tee -a diary; sed -i s/rain/sun/ diary", "modified diary"),
        ("sort -r -o diary diary", "modified diary"),
        ("echo hi > pin", "modified pin (it loses 100% of its content)"),
        ("sed -i s/4711/1234/ pin", "modified pin"),
        ("sed -i 55q rows", "modified rows (it loses 45% of its content)"),
        ("sed -i 90q rows", "modified rows"),
    ],
)
def test_a_loss_is_named_with_any_copy_that_remains(box, script, said):
    box.write({"pin": "my pin 4711\n", "rows": "".join(f"{row}\n" for row in range(100, 200))})
    box.write({"a": "same", "kept/twin": "same", ".env": "same", "diary": DIARY}).open(hidden=(".env",)).do(script)
    assert lines(box)[0] == said


def test_a_file_in_the_place_of_a_folder_that_moved_away_replaces_nothing(box):
    box.write({"docs/a": "a", "b": "b"}).open().do("mv docs old; mv b docs")
    assert sorted(lines(box)) == ["moved b to docs", "moved docs/a to old/a"]


def test_a_file_that_moves_away_and_a_new_one_in_its_place_each_have_their_own_diff(box):
    box.write({"report": DIARY}).open().do("mkdir old; mv report old; echo new > report")
    items = box.call("review").items
    assert [(item.path, item.kind, item.group) for item in items] == [
        ("old/report", "moved", 1),
        ("report", "added", 1),
    ]
    assert b"+new" not in box.call("diff", ["old/report"])
    assert box.call("diff", ["report"]).endswith(b"@@ -0,0 +1 @@\n+new\n")


def test_only_what_must_go_together_is_a_group(box):
    box.write({"tax/a": "1", "tax/b": "2", "in/c": "3", "in/d": "4", "in/stays": "5"}).open()
    box.do("mv tax 'tax 2026'; rm 'tax 2026/b'; mkdir out; mv in/c in/d out")
    groups = {item.path: item.group for item in box.call("review").items}
    assert groups == {"tax/b": 1, "tax 2026/a": 1, "out/c": None, "out/d": None}


def test_a_folder_goes_with_the_last_of_its_files(box):
    box.write({"d/a": "1", "d/b": "2"}).open().do("rm -r d; touch other").call("apply", ["d/a", "d/b"])
    assert (box.tree(), box.changes()) == ({}, {"other": "added"})


def test_a_part_is_undone_and_the_rest_stays_applied(box):
    box.write({"a": "1", "in/b": "2"}).open().do("echo 3 > a; mkdir out; mv in/b out; touch c").call("apply")
    box.open().call("undo", ["out"])
    assert box.tree().keys() == {"a", "c", "in", "in/b"}
    assert box.call("standing").applied.counts == {"modified": 1, "added": 1}


def test_a_conflict_holds_up_only_its_own_group_of_an_undo(box):
    box.write({"a": "1", "in/b": "2", "in/c": "3"}).open().do("echo 4 > a; mv in out; mkdir new; touch new/d")
    box.call("apply")
    box.write({"out/b": "owner", "new/owners": ""})
    assert {item.path for item in box.call("review").items if item.conflict} == {"out/b", "out/c", "new"}
    box.call("undo", skip_conflicts=True)
    assert box.text("a") == "1"
    assert box.tree().keys() == {"a", "out", "out/b", "out/c", "new", "new/owners"}


def test_a_conflict_shows_the_owners_version(box):
    box.write({"a": "one\n"}).open().do("echo run > a").write({"a": "one\nowner\n"})
    told = box.call("theirs").decode()
    assert told.startswith("# Conflict: a was changed by you or another program on 20")
    assert told.endswith("#  one\n# +owner\n")
    assert [box.call("read", "a", version) for version in ("before", "after", "now")] == [
        b"one\n",
        b"run\n",
        b"one\nowner\n",
    ]


def test_a_conflict_names_the_run_that_caused_it(box):
    box.write({"a": "1"}).open("one").do("echo one > a").open("other").do("echo other > a").call("apply")
    (item,) = box.open("one").call("review").items
    assert item.conflict.startswith("was changed by run other on ")


@pytest.mark.parametrize("steps", [("undo", "discard"), ("discard", "undo")])
@pytest.mark.parametrize("first", [0, 1])
def test_what_was_undone_and_discarded_comes_back_in_any_order(box, steps, first):
    box.write({"a": "1\n"}).open().do("echo 2 >> a; mkdir d; echo new > d/b").call("apply")
    box.do("echo 3 >> a; mv d/b d/c")
    for step in steps:
        box.call(step)
    box.call("restore", box.call("standing").set_aside[first])
    box.call("restore")
    box.call("apply")
    assert {path: content for path, (_, content) in box.tree().items()} == {
        "a": b"1\n2\n3\n",
        "d": None,
        "d/c": b"new\n",
    }


def test_an_earlier_version_of_the_same_work_can_be_reviewed_and_restored(box):
    box.write({"a": "1"}).open().do("echo first > a").call("discard")
    box.do("echo second > a")
    (number,) = box.call("standing").set_aside
    assert b"+first" in box.call("diff", of=number)
    with pytest.raises(ConflictError, match=f"discard them, then restore set {number}"):
        box.call("restore")
    box.call("discard")
    box.call("restore", number)
    assert box.see("cat a") == "first\n"


@pytest.mark.parametrize("path", [".venv/lib/python3.11/site-packages/x.pth", "env/lib/site-packages/a.py"])
def test_what_the_owners_python_would_run_waits(box, path):
    assert path in box.open().do(f"mkdir -p $(dirname {path}); echo 1 > {path}").call("holds")[0]


@pytest.mark.parametrize(
    ("check", "path", "runs"),
    [
        ("pytest -q", "tests/helper.py", True),
        ("pytest -q", "conftest.py", True),
        ("pytest -q", "prices.py", False),
        ("python -m pytest", "pytest.py", True),
        ("CI=1 timeout 5 python3 -B -m unittest verify", "verify.py", True),
        ("python -c 'import prices'", "prices.py", False),
        ("cd sub && node verify.js", "sub/verify.js", True),
        ("./check.sh", "check.sh", True),
        ("sh -c 'bash check.sh'", "verify.py", True),
        ("bash check.sh", "prices.py", False),
        ("bash -euo pipefail check.sh", "check.sh", True),
        ("bash -euo pipefail check.sh", "verify.py", True),
        ("sh check.sh -c", "check.sh", True),
        ("sh $PWD/check.sh>/dev/null", "check.sh", True),
        ("sh <check.sh", "check.sh", True),
        ("cat check.sh | sh", "verify.py", True),
        ("for each in sub/*.sh; do sh $each; done", "sub/a.sh", True),
        ("grep -q exit check.sh", "check.sh", False),
        ("python3 -W ignore verify.py prices.py", "verify.py", True),
        ("python3 verify.py -c settings", "verify.py", True),
        ("python3 -m py_compile prices.py", "prices.py", False),
        ("python3 -m doctest guide.txt", "guide.txt", True),
        ("sqlite3 shop.db < verify.sql", "verify.sql", True),
        ("make", "verify.py", True),
        ("true # It's no quote.\npython verify.py", "verify.py", True),
        ("cat <<END\nIt's no quote.\nEND\npython verify.py", "verify.py", True),
        ("sh <<END\npython verify.py\nEND", "verify.py", True),
        ('test "$(python verify.py)" = ok', "verify.py", True),
        ('sh -c "python $PWD/verify.py"', "verify.py", True),
        ('python "$PWD"/verify.py', "verify.py", True),
        ("cd sub && python <verify.py", "sub/verify.py", True),
        ("true && pytest 2>/dev/null verify.py", "verify.py", True),
        ("for f in *.toml; do grep -q x $f; done", "pyproject.toml", False),
        ("grep -q 9000 app.conf", "app.conf", False),
        ("grep -q x pyproject.toml", "pyproject.toml", False),
        ("diff out.txt expected.txt", "expected.txt", True),
    ],
)
def test_what_a_check_runs_is_read_from_its_command_and_its_scripts(box, check, path, runs):
    box.write({"check.sh": "# It's short.\nset -e\npython verify.py prices.py\n", "Makefile": "all:\n\t@./check.sh\n"})
    assert changed_checks(check, {path: Edit(None, Entry("file"))}, Tree(box.workspace)) == [path] * runs


def test_a_change_to_what_the_check_runs_waits(box):
    box.write({"check.sh": "python verify.py prices.py\n"}).open(check="sh check.sh").do("touch verify.py prices.py")
    assert box.call("holds") == ["it changes what its own check runs: verify.py"]
