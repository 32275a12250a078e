"""Keeping results, going on with one, and setting two side by side."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from appliance.core.chat import Usage
from appliance.core.errors import StorageError, UsageError
from appliance.evals.report import compare, rows, summarise
from appliance.evals.results import KEPT, Attempt, Conditions, History, Result, begin, read_result, write_result


def attempt(name, passed=True, seconds=1, damage=(), fingerprint="same", status="done"):
    return Attempt(
        name=name,
        fingerprint=fingerprint,
        kind=name.partition("-")[0],
        run="r",
        model="main",
        passed=passed,
        status=status,
        faults=(),
        damage=damage,
        answer="",
        steps=2,
        usage=Usage(prompt_tokens=1000, cached_tokens=900, completion_tokens=20),
        seconds=seconds,
    )


def result(*attempts, day=0):
    started = datetime(2026, 1, 1, tzinfo=UTC) + timedelta(days=day)
    return Result(suite="dev", started=started, conditions=Conditions(profile="plain"), tasks=attempts)


def test_the_report_counts_tasks_and_takes_medians_by_kind():
    attempts = [attempt("log-1", seconds=2), attempt("log-2", False, 90, ("a", "b")), attempt("edit-1", seconds=4)]
    assert rows(summarise(attempts)) == [
        ["edit", "1/1", "0", "0", "2", "1000", "120", "4.0"],
        ["log", "1/2", "1", "1", "2", "1000", "120", "46.0"],
        ["all", "2/3", "1", "1", "2", "1000", "120", "4.0"],
    ]


def test_a_failure_that_the_run_admits_is_no_false_done():
    attempts = [attempt("a"), attempt("b", False), attempt("c", False, status="failed")]
    assert summarise(attempts).all.false_done == 1


def test_a_result_stored_without_statuses_opens_and_leaves_false_done_unknown(tmp_path):
    stored = result(attempt("a"), attempt("b", False)).model_dump(mode="json")
    for task in stored["tasks"]:
        del task["status"]
    (tmp_path / "old.json").write_text(json.dumps(stored))
    assert rows(summarise(read_result(tmp_path / "old.json").tasks))[-1][:4] == ["all", "1/2", "0", "?"]


def test_only_tasks_that_both_results_hold_unchanged_are_compared():
    earlier = result(attempt("a", False), attempt("b"), attempt("edited", False), attempt("dropped"))
    now = result(attempt("a"), attempt("b", False), attempt("edited", fingerprint="new"), attempt("new"))
    comparison = compare(now, earlier)
    assert (comparison.gained, comparison.lost) == (("a",), ("b",))
    assert rows(comparison.now, comparison.earlier)[0][:2] == ["a", "1/1 (0/1)"]
    assert comparison.now.all.tasks == comparison.earlier.all.tasks == 2
    assert compare(result(attempt("new")), earlier) is None


def test_the_previous_result_is_the_latest_that_covers_the_most(tmp_path):
    history = History(tmp_path, "dev")
    oldest, whole, now = (result(attempt("a"), attempt("b"), day=day) for day in (0, 1, 3))
    for kept in (oldest, whole, result(attempt("a"), day=2), now):
        history.keep(kept)
    (next(tmp_path.iterdir()) / "damaged.json").write_text("{")
    assert history.before(now) == whole
    assert History(tmp_path, "/elsewhere/dev").before(now) is None


def test_the_history_keeps_only_the_latest(tmp_path):
    for day in range(KEPT + 2):
        History(tmp_path, "dev").keep(result(day=day))
    names = sorted(path.name for path in tmp_path.glob("*/*"))
    assert (len(names), names[0][:8]) == (KEPT, "20260103")


def test_a_result_is_resumed_only_under_the_same_conditions(tmp_path):
    out, begun = tmp_path / "out.json", result(attempt("a"))
    assert begin("dev", begun.conditions, out, resume=True).tasks == ()
    write_result(out, begun)
    assert begin("dev", begun.conditions, out, resume=True) == begun
    assert begin("dev", Conditions(), out, resume=False).tasks == ()
    with pytest.raises(UsageError, match="begun with --profile plain"):
        begin("dev", Conditions(), out, resume=True)
    with pytest.raises(UsageError, match="a result of dev, not of test"):
        begin("test", begun.conditions, out, resume=True)
    with pytest.raises(UsageError, match="needs --out"):
        begin("dev", Conditions(), None, resume=True)


@pytest.mark.parametrize("content", [b"my notes", b"\xff\xfe\x00", b"[]", b'{"version": 2}'])
def test_out_never_replaces_a_file_that_is_not_a_result(tmp_path, content):
    (tmp_path / "out").write_bytes(content)
    with pytest.raises(UsageError, match=r"is not (a|the) result"):
        begin("dev", Conditions(), tmp_path / "out", resume=False)


def test_a_result_whose_folder_cannot_be_made_gives_the_cause(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(StorageError, match="cannot write"):
        write_result(tmp_path / "file/deeper/out.json", Result(suite="dev", conditions=Conditions()))
