import os
import shutil

import pytest

from appliance.core.errors import UsageError
from appliance.tasks.arrivals import Arrivals
from appliance.tasks.patterns import Matcher
from appliance.tasks.task_file import load_task
from tests.box import tree, until
from tests.scripted import call, shell
from tests.tasks.inboxes import owed, rested, told, watch


def has_seen(box, path):
    return until(lambda: path in Arrivals.read(box.home, "t").files)


def test_a_burst_is_one_run_that_is_told_its_files_and_its_own_changes_start_none(box):
    watch(box, 'mode = "auto"\nattempts = 1')
    box.model.says(shell("cd inbox; mv a.pdf 2030-a.pdf; echo ocr >> B.PDF"), "Filed.", "Seen.")
    box.write({"inbox/a.pdf": "a", "inbox/B.PDF": "b", "inbox/c.txt": "c", "inbox/.d.pdf": "d"})
    (first,) = rested(box, 1)
    assert told(box, first) == ["inbox/B.PDF", "inbox/a.pdf"]
    assert '- "inbox/a.pdf"' in box.model.requests[0]["messages"][-1]["content"]
    has_seen(box, "inbox/2030-a.pdf")
    box.client.undo(first.id)
    assert owed(box) == {"a.pdf": "set_aside", "B.PDF": "set_aside"}
    box.write({"inbox/B.PDF": "scanned again"})
    assert [told(box, run) for run in rested(box, 2)[1:]] == [["inbox/B.PDF"]]


def test_what_arrived_while_the_box_was_off_or_paused_is_caught_up_and_older_files_are_not(box):
    box.write({"inbox/old.pdf": "old"})
    watch(box)
    written = (box.workspace / "inbox/old.pdf").stat().st_ctime + 0.001
    os.utime(box.home.tasks / "t.toml", (written, written))
    assert box.client and has_seen(box, "inbox/old.pdf")
    box.client.pause_task("t")
    box.stop()
    box.write({"inbox/new.pdf": "new"})
    os.utime(box.workspace / "inbox/new.pdf", (0, 0))
    assert box.client.tasks()[0].paused
    box.client.resume_task("t")
    assert [told(box, run) for run in rested(box, 1)] == [["inbox/new.pdf"]]


def test_a_run_that_waits_is_superseded_only_by_one_for_its_own_files(box):
    watch(box)
    moves = [("a", "a"), ("b", "b"), ("a", "better")]
    for at, (name, target) in enumerate(moves, 1):
        box.model.says(call("move", source=f"inbox/{name}.pdf", destination=f"bills/{target}.pdf"), "Filed.")
        box.write({f"inbox/{name}.pdf": "x" * at})
        runs = rested(box, at)
    until(lambda: box.client.get(runs[0].id).status == "cancelled")
    for run in runs[1:]:
        box.client.apply(run.id)
    assert tree(box.workspace).keys() == {"bills/b.pdf", "bills/better.pdf"}


@pytest.mark.slow
def test_the_files_of_a_failed_attempt_come_again_with_the_next_even_in_a_folder_made_anew(box):
    watch(box, 'inputs = { ready = "test -e ready" }')
    box.write({"inbox/a.pdf": "a"})
    assert until(lambda: box.client.tasks()[0].last).outcome == "failed"
    box.write({"ready": ""}, box.home.config)
    box.write({"inbox/b.pdf": "b"})
    assert told(box, rested(box, 1)[0]) == ["inbox/a.pdf", "inbox/b.pdf"]
    shutil.rmtree(box.workspace / "inbox")
    box.write({"inbox/c.pdf": "c"})
    assert told(box, rested(box, 2)[1]) == ["inbox/c.pdf"]


@pytest.mark.parametrize("saying", ['"echo", skip_if_empty = true', '"exit 7", skip_codes = [7]'])
def test_an_input_with_nothing_to_do_asks_no_model_and_is_no_failure(box, saying):
    watch(box, f"inputs = {{ mail = {{ command = {saying} }} }}")
    assert box.client.run_task("t").outcome == "skipped"
    (status,) = box.client.tasks()
    assert (status.last.outcome, status.failures) == ("skipped", 0)
    assert box.model.requests == box.client.notifications() == box.client.runs() == []


@pytest.mark.parametrize(
    ("patterns", "expected"),
    [
        (["inbox/*.pdf"], {"Inbox/a.PDF"}),
        (["inbox"], {"Inbox/a.PDF", "Inbox/deep/b.pdf"}),
        (["./inbox/", "!deep/"], {"Inbox/a.PDF"}),
        (["*.pdf"], {"Inbox/a.PDF", "Inbox/deep/b.pdf", "other/inbox/c.pdf"}),
        (["inbox/**/*.pdf", "list.txt"], {"Inbox/a.PDF", "Inbox/deep/b.pdf", "list.txt"}),
        (["inbox/*.part"], {"Inbox/e.pdf.part"}),
        (["link/*.pdf", "absent/*"], set()),
    ],
)
def test_patterns_match_in_any_case_and_pass_over_unfinished_files_and_links(box, patterns, expected):
    names = ["Inbox/a.PDF", "Inbox/deep/b.pdf", "other/inbox/c.pdf", "list.txt", "Inbox/e.pdf.part", "Inbox/._a.pdf"]
    box.write(dict.fromkeys([*names, "Inbox/~$f.docx", "Inbox/Thumbs.db"], "x"))
    (box.workspace / "link").symlink_to("Inbox")
    assert Matcher(patterns).look(box.workspace).files.keys() == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "say when it runs"),
        ('on_change = "*.pdf"', "name one"),
        ('workspace = "files"\non_change = "../*.pdf"', "within the workspace"),
        ('workspace = "files"\non_change = "/srv/*.pdf"', "within the workspace"),
    ],
)
def test_a_trigger_that_cannot_work_is_refused(box, text, cause):
    box.write({"t.toml": f'prompt = "x"\n{text}'}, box.home.tasks)
    with pytest.raises(UsageError, match=cause):
        load_task(box.home, "t")


def test_a_missing_workspace_is_shown_as_the_tasks_problem(box):
    box.write({"t.toml": 'prompt = "x"\nworkspace = "nas"\non_change = "in/"'}, box.home.tasks)
    assert "no workspace 'nas'" in until(lambda: box.client.tasks()[0].problem)


@pytest.mark.slow
def test_a_trigger_works_again_once_its_damaged_record_is_deleted(box, caplog):
    watch(box)
    box.write({"seen/t.json": "{"}, box.home.task_state)
    assert "delete it" in box.client.tasks()[0].problem
    until(lambda: "is damaged" in caplog.text)
    Arrivals.file(box.home, "t").unlink()
    box.write({"inbox/a.pdf": "a"})
    assert told(box, rested(box, 1)[0]) == ["inbox/a.pdf"]
    assert box.client.tasks()[0].problem is None


def test_a_wrong_schedule_is_shown_and_does_not_stop_the_trigger(box):
    watch(box, 'on_calendar = "someday"')
    box.write({"inbox/a.pdf": "a"})
    assert told(box, rested(box, 1)[0]) == ["inbox/a.pdf"]
    assert "not a schedule" in box.client.tasks()[0].problem
