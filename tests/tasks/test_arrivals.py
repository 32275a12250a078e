import json
import os
import threading

import pytest

from appliance.core.errors import NotFoundError
from appliance.tasks import inbox
from appliance.tasks.arrivals import MOST_FAILURES, Arrival, Arrivals
from appliance.tasks.patterns import Stamp
from tests.box import until
from tests.cli.in_process import command
from tests.isolated import in_namespaces
from tests.scripted import shell
from tests.tasks.inboxes import REFUSAL, clerk, ledger, named_in, owed, rested, told, watch

AUTO = 'mode = "auto"\nattempts = 1'


def drop(box, name, content=None):
    box.write({f"inbox/{name}.pdf": content or name})


def test_a_run_that_takes_the_place_of_one_that_waits_is_told_of_its_files_too(box):
    watch(box)
    box.model.always(clerk())
    drop(box, "a")
    rested(box, 1)
    assert owed(box) == {"a.pdf": "waiting"}
    drop(box, "b")
    first, second = rested(box, 2)
    until(lambda: box.client.get(first.id).status == "cancelled")
    box.client.apply(second.id)
    assert (ledger(box), owed(box)) == (["a", "b"], {})


def test_a_run_is_made_again_if_the_one_before_it_is_applied_while_it_works(box):
    watch(box)
    working, applied, enter = threading.Event(), threading.Event(), clerk()

    def held(body):
        if len(named_in(body)) == 2:
            working.set()
            applied.wait(60)
        return enter(body)

    box.model.always(held)
    drop(box, "a")
    (first,) = rested(box, 1)
    drop(box, "b")
    assert working.wait(60)
    box.client.apply(first.id)
    applied.set()
    box.client.apply(rested(box, 3)[2].id)
    assert ledger(box) == ["a", "b"]


def test_run_now_is_told_of_the_file_on_which_the_model_failed(box):
    watch(box, AUTO)
    box.model.always(REFUSAL)
    drop(box, "a")
    rested(box, 1)
    assert "owes inbox/a.pdf" in command(box, "tasks", "list").stdout
    box.model.always(clerk())
    box.client.wait(box.client.run_task("t").run)
    assert (ledger(box), owed(box)) == (["a"], {})


@pytest.mark.parametrize("second", ["two", "one"])
def test_a_file_that_takes_the_name_of_one_filed_away_is_new_whatever_its_dates(box, second):
    watch(box)
    box.model.always(clerk(files_away=True))
    drop(box, "scan", "one")
    (first,) = rested(box, 1)
    before = (scan := box.workspace / "inbox/scan.pdf").stat()
    box.client.apply(first.id)
    drop(box, "scan", second)
    os.utime(scan, ns=(before.st_atime_ns, before.st_mtime_ns))
    scan.chmod(0o600)
    assert told(box, rested(box, 2)[1]) == ["inbox/scan.pdf"]


def test_new_dates_on_the_same_content_are_no_arrival_and_new_content_with_the_same_dates_is(box):
    watch(box, AUTO)
    box.model.always(clerk())
    box.write({"inbox/a.pdf": "a", "inbox/b.pdf": "b"})
    rested(box, 1)
    before = (box.workspace / "inbox/b.pdf").stat()
    os.utime(box.workspace / "inbox/a.pdf", (0, 0))
    drop(box, "b", "c")
    os.utime(box.workspace / "inbox/b.pdf", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert told(box, rested(box, 2)[1]) == ["inbox/b.pdf"]


def test_a_file_that_keeps_failing_is_set_aside_by_name_and_holds_up_no_other(box, monkeypatch):
    monkeypatch.setattr(inbox, "RETRY_SECONDS", (0,))
    watch(box, AUTO)
    box.model.always(clerk(fails=lambda names: "bad" in names))
    box.write({f"inbox/{name}.pdf": name for name in ("a", "bad", "c")})
    until(lambda: owed(box) == {"bad.pdf": "set_aside"})
    assert ledger(box) == ["a", "c"]
    assert "inbox/bad.pdf" in next(each.body for each in box.client.notifications() if "aside" in each.title)


def test_the_files_of_a_discarded_run_go_with_the_next_unless_they_are_dismissed(box):
    watch(box)
    box.model.always(clerk())
    box.write({"inbox/a.pdf": "a", "inbox/b.pdf": "b"})
    box.client.discard(rested(box, 1)[0].id)
    assert owed(box) == {"a.pdf": "declined", "b.pdf": "declined"}
    with pytest.raises(NotFoundError, match="owes no file"):
        box.client.dismiss_files("t", ["inbox/z.pdf"])
    assert command(box, "tasks", "dismiss", "t", "inbox/b.pdf").exit_code == 0
    drop(box, "c")
    assert told(box, rested(box, 2)[1]) == ["inbox/a.pdf", "inbox/c.pdf"]


def test_a_file_whose_move_was_left_out_of_the_apply_stays_owed(box):
    watch(box)
    box.model.says(shell("mv inbox/*.pdf ."), "Filed.")
    box.write({"inbox/a.pdf": "a", "inbox/b.pdf": "b"})
    (run,) = rested(box, 1)
    box.client.apply(run.id, paths=["a.pdf"])
    box.client.discard(run.id)
    until(lambda: owed(box) == {"b.pdf": "declined"})


def test_a_report_that_was_applied_does_not_stand_for_the_work_that_was_discarded(box):
    watch(box, 'report = "report.md"')
    box.model.always(clerk())
    drop(box, "a")
    box.client.discard(rested(box, 1)[0].id)
    assert owed(box) == {"a.pdf": "declined"}


def test_a_run_that_did_nothing_with_a_file_says_so_in_its_push(box):
    watch(box)
    box.model.always("Filed.")
    drop(box, "a")
    assert until(box.client.notifications)[0].body == "No file was changed for inbox/a.pdf."


def test_an_edit_of_the_task_keeps_what_is_owed(box):
    watch(box)
    box.client.pause_task("t")
    drop(box, "a")
    until(lambda: Arrivals.read(box.home, "t").owed)
    box.stop()
    drop(box, "b")
    watch(box, pattern="inbox/*")
    assert told(box, box.client.get(box.client.run_task("t").run)) == ["inbox/a.pdf", "inbox/b.pdf"]


def test_a_record_of_version_1_keeps_what_it_had_seen_and_owes_what_had_failed(box):
    watch(box)
    box.write({"inbox/seen.pdf": "a", "inbox/failed.pdf": "b"})
    marks = {f"inbox/{file.name}": [1, file.stat().st_mtime_ns] for file in box.workspace.glob("inbox/*")}
    seen = {"version": 1, "watched": [str(box.workspace), "inbox/*.pdf"], "files": marks, "told": ["inbox/failed.pdf"]}
    failures = {"version": 1, "failures": [{"task": "t", "outcome": "failed", "started": 1}]}
    box.write({"seen/t.json": json.dumps(seen | {"at": 1}), "t.json": json.dumps(failures)}, box.home.task_state)
    assert told(box, rested(box, 1)[0]) == ["inbox/failed.pdf"]


def test_one_bad_file_among_hundreds_is_found_in_few_runs():
    record, runs = Arrivals(), 0
    for number in range(300):
        record.notice(f"{number:03}", Stamp(1, 1, 1, str(number)), 0)
    while due := record.due():
        record.tell(run := str(runs := runs + 1), due)
        record.runs[run].status = "failed" if "123" in due else "done"
        record.failed(run) if "123" in due else record.handled(run, but=())
    ((path, arrival),) = record.owed.items()
    assert (path, arrival.state) == ("123", "set_aside")
    assert arrival.failures >= MOST_FAILURES
    assert runs < 50


def test_an_arrival_on_a_full_disk_is_a_failure_that_is_pushed_and_made_up(tmp_path):
    in_namespaces("tests.tasks.full_disk_scenario", tmp_path)


def test_run_now_parts_files_that_keep_failing_together():
    record = Arrivals(owed={name: Arrival(0, "failed", failures=2) for name in ("bad.pdf", "good.pdf")})
    assert record.everything() == ["bad.pdf"]


def test_a_run_stays_waiting_if_its_file_is_scanned_over(box):
    watch(box)
    box.model.always(clerk())
    drop(box, "scan", "one")
    rested(box, 1)
    drop(box, "scan", "two")
    first, second = rested(box, 2)
    box.client.discard(second.id)
    assert box.client.get(first.id).status == "waiting"


def test_a_push_names_the_arrival_that_was_not_filed_with_the_others(box):
    watch(box, AUTO)
    box.model.says(shell("mv inbox/a.pdf ."), "Filed both.")
    box.write({"inbox/a.pdf": "a", "inbox/b.pdf": "b"})
    assert until(box.client.notifications)[0].body.endswith("left in place: inbox/b.pdf.")
