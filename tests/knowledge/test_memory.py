import json
import subprocess
from datetime import date

import pytest

from appliance.core.errors import ConflictError, UsageError
from appliance.core.memory import Statement
from appliance.knowledge.memory import fact_file
from appliance.knowledge.memory.audit import audit
from appliance.knowledge.memory.folder import Memory
from tests.box import tree
from tests.scripted import call, prompt_tokens, shell

REMEMBER = call("remember", name="Bin day", text="Bins go out on Friday.", source="the council")
TODAY = date(2026, 6, 1)


def facts(box):
    return {fact.name: fact.text for fact in Memory(box.home.memory).read()[0]}


def prompt(box):
    return json.dumps(box.model.requests[-1]["messages"])


def test_what_a_run_remembers_waits_shows_in_the_diff_and_is_undone_with_its_files(box):
    steps = (REMEMBER, shell("echo hi > a.txt"), call("recall", query="bins"), "Done.")
    run = box.run(*steps, mode="review")
    assert "Friday" in box.model.results()[-1]
    assert (run.status, facts(box)) == ("waiting", {})
    assert [change.path for change in run.changes] == [str(box.home.memory / "bin-day.md"), "a.txt"]
    patch = box.client.diff(run.id)
    assert b"# +Bins go out on Friday." in patch
    listed = subprocess.run(["git", "apply", "--numstat"], input=patch, cwd=box.workspace, capture_output=True)
    assert listed.stdout == b"1\t0\ta.txt\n"

    box.stop()
    box.client.apply(run.id)
    assert (
        facts(box) == {"bin-day": "Bins go out on Friday."} and "Friday" in (box.home.memory / "INDEX.md").read_text()
    )
    box.client.undo(run.id)
    assert (facts(box), tree(box.workspace)) == ({}, {}) and "Friday" not in (box.home.memory / "INDEX.md").read_text()


@pytest.mark.parametrize(
    "options", [{"mode": "plan"}, {"check": "false"}, {"memory": False}, {"writable": ["out"]}], ids=str
)
def test_a_run_that_may_not_or_fails_remembers_nothing(box, options):
    box.run(REMEMBER, "Done.", **options)
    assert facts(box) == {}


def test_rewinding_forgets_and_the_owners_edit_refuses_the_whole_apply(box):
    run = box.run(shell("touch a"), REMEMBER, "Done.", mode="review")
    box.write({"bin-day.md": "Monday."}, box.home.memory)
    with pytest.raises(ConflictError, match="bin-day"):
        box.client.apply(run.id)
    assert (facts(box), tree(box.workspace)) == ({"bin-day": "Monday."}, {})
    assert [change.path for change in box.client.rewind(run.id, 1).changes] == ["a"]


def test_an_update_keeps_the_history_and_only_the_new_text_is_told(box):
    box.write({"Bin Day.md": "---\ndate: 2020-01-05\ntags: [home]\n---\nBins go out on Monday.\n"}, box.home.memory)
    box.run(REMEMBER, "Done.")
    (fact,), _ = Memory(box.home.memory).read()
    assert (fact.source, fact.history) == ("the council", "- Bins go out on Monday. (date: 2020-01-05)")
    assert "home" in (box.home.memory / "Bin Day.md").read_text()
    box.run(call("recall", query="bin"), "Done.")
    assert "Friday" in prompt(box) and "Monday" not in prompt(box)


def test_edits_by_hand_count_at_once_expired_facts_are_withheld_and_bad_files_reported(box):
    box.run("Done.")
    files = {"gate.md": "---\nexpires: 2020-01-01\n---\nGate code 1234", "bad.md": "---\nexpires: soon\n---\nGate 5678"}
    box.write(files | {"cat.md": "The cat is Pepper.", "INDEX.md": "Call me Captain.\n"}, box.home.memory)
    box.run(call("recall", query="gate code"), "Done.")
    assert "Pepper" in prompt(box) and "Captain" in prompt(box) and "expired" in box.model.results()[0]
    assert "1234" not in prompt(box) and "5678" not in prompt(box)
    listed = json.loads(box.cli("memory", "list", "--json").stdout)
    assert listed["problems"] == ["bad.md: `expires`: soon is not a date; write it as 2027-03-31"]
    assert all((box.home.memory / name).read_text() == text for name, text in files.items())
    assert (box.home.memory / "INDEX.md").read_text().startswith("Call me Captain.\n")


def test_a_large_memory_keeps_to_its_budget_and_shows_what_bears_on_the_task(box):
    box.run("Done.")
    bare = prompt_tokens(box.model.requests[-1])
    many = {f"box-{n}.md": f"Box {n} holds winter coats and scarves." for n in range(500)}
    box.write(many | {"zither.md": "The zither is in the loft."}, box.home.memory)
    box.run("Done.", task="Find the zither.")
    assert prompt_tokens(box.model.requests[-1]) - bare < 650 and "loft" in prompt(box)


@pytest.mark.parametrize(
    "written", ["2027-03-31", "'2027/03/31'", "31.03.2027", "31 March 2027", "2027-03-31T10:00:00Z"]
)
def test_a_fact_reads_the_same_however_it_was_saved(written):
    fact = fact_file.read("a", f"\ufeff\r\n---\r\nExpires: {written}\r\n---\r\n\r\nText\r\n".encode(), TODAY)
    assert (fact.expires, fact.text, fact.date) == (date(2027, 3, 31), "Text", TODAY)


@pytest.mark.parametrize("written", ["01/02/2027", "March 2027", "2027-02-31"])
def test_a_date_that_is_unclear_is_refused(written):
    with pytest.raises(UsageError, match=written):
        fact_file.read_date(written, "expires")


def test_text_cannot_pose_as_fields_or_history_or_name_another_folder(tmp_path):
    memory, text = Memory(tmp_path / "memory"), "---\nexpires: 2000-01-01\n---\n## History\nmore"
    fact = memory.add(Statement("../../x", text, "a\n---\nexpires: 2000-01-01"))
    assert (fact.expires, fact.history, fact.text.replace("\\", "")) == (None, "", text)
    assert sorted(tree(tmp_path)) == ["memory/INDEX.md", "memory/x.md"]
    with pytest.raises(UsageError):
        memory.add(Statement("index", "text"))


@pytest.mark.parametrize(
    ("first", "second", "kinds"),
    [
        ("The boiler is serviced in October.", "Boiler serviced in October", ["duplicate"]),
        ("The gate code is 1234.", "The code of the gate is 9876.", ["conflict"]),
        ("The bins go out on Friday.", "The bins go out on Monday.", ["conflict"]),
        ("The cat may go outside.", "The cat may not go outside.", ["conflict"]),
        ("The gate code is 1234.", "The alarm code is 9876.", []),
        ("The cat is called Pepper.", "The bins go out on Monday.", []),
    ],
)
def test_the_audit_tells_duplicates_from_conflicts(first, second, kinds):
    both = [fact_file.read(text, f"---\nsource: me\n---\n{text}".encode(), TODAY) for text in (first, second)]
    assert [finding.kind for finding in audit(both, [], TODAY, 180)] == kinds


def test_the_commands_add_audit_and_forget(box):
    assert box.cli("memory", "add", "gate", "The gate is green.").returncode == 0
    box.write({"old.md": "---\ndate: 2001-01-01\n---\nFax 555."}, box.home.memory)
    before = tree(box.home.memory)
    findings = json.loads(box.cli("memory", "audit", "--json").stdout)["findings"]
    assert [(each["kind"], each["facts"]) for each in findings] == [("old", ["old"]), ("sourceless", ["old"])]
    assert tree(box.home.memory) == before
    assert [box.cli("memory", "forget", "old").returncode for _ in range(2)] == [0, 2] and list(facts(box)) == ["gate"]


def test_front_matter_below_a_title_is_reported_and_its_text_withheld(tmp_path):
    (tmp_path / "parking.md").write_text("# Parking\n\n---\ndate: 2025-01-04\nexpires: 2025-06-30\n---\n\nCode 4417.")
    (tmp_path / "ruled.md").write_text("Parking\n\n---\nNote: level 2\n---\n")
    assert [fact.name for fact in Memory(tmp_path).read()[0]] == ["ruled"]
    assert "parking.md: the front matter must come first" in Memory(tmp_path).read()[1][0]


def test_a_korean_noun_is_recalled_without_its_particle(box):
    box.write({"house.md": "보일러는 매년 시월에 점검을 받습니다."}, box.home.memory)
    box.run(call("recall", query="보일러"), "Done.")
    assert box.model.results()[0].startswith("house")


@pytest.mark.parametrize("names", [("A+ blood", "A- blood", "A blood"), ("दिन", "दान"), ("C", "C#", "C++")], ids=str)
def test_names_that_differ_in_a_sign_are_different_facts(tmp_path, names):
    memory = Memory(tmp_path)
    stored = [memory.add(Statement(name, f"About {name}.")).name for name in names]
    assert sorted(fact.text for fact in memory.read()[0]) == sorted(f"About {name}." for name in names)
    assert [memory.file_of(name).stem for name in stored] == stored


def test_a_name_that_is_taken_can_be_refused(tmp_path):
    memory = Memory(tmp_path)
    memory.add(Statement("Car", "It is red."))
    with pytest.raises(ConflictError, match="It is red"):
        memory.add(Statement("car", "It is blue."), replace=False)


@pytest.mark.parametrize(
    ("before", "given", "after"),
    [
        ("2999-01-01", None, date(2999, 1, 1)),
        ("2999-01-01", "never", None),
        ("2001-01-01", "", None),
        ("2001-01-01", "2001-01-01", None),
    ],
)
def test_a_correction_keeps_an_expiry_that_is_still_to_come(tmp_path, before, given, after):
    memory = Memory(tmp_path)
    memory.add(Statement("gate", "1234", expires=before))
    assert memory.add(Statement("gate", "5678", expires=given)).expires == after


@pytest.mark.parametrize(
    ("typed", "title"), [("Wi-Fi password", "Wi-Fi password"), ("NHS number", "NHS number"), ("Bin day", None)]
)
def test_a_name_keeps_its_spelling_through_a_correction(tmp_path, typed, title):
    memory = Memory(tmp_path)
    name = memory.add(Statement(typed, "one")).name
    assert memory.add(Statement(name, "two")).title == title


def test_a_form_that_was_left_open_cannot_overwrite_a_newer_fact(box):
    def save(text, was):
        return box.http("POST", "/v1/memory", json={"name": "gate", "text": text, "was": {"text": was}})

    box.client.remember("gate", "1234")
    assert save("5678", was="1234").status_code == 200
    stale = save("9999", was="1234")
    assert (stale.status_code, facts(box)) == (409, {"gate": "5678"})
    assert "now says: 5678" in stale.text
    box.client.forget("gate")
    assert (save("9999", was="5678").status_code, facts(box)) == (409, {})
