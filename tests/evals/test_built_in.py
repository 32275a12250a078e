"""The built-in tasks can be solved, and cannot be passed without solving them.

Only truth values are compared, so that a failure does not print a held-out task.
"""

import re

import pytest

from appliance.evals.command import command_fault
from appliance.evals.folders import SCANS, folder_files, folder_texts
from appliance.evals.judge import judge
from appliance.evals.suite import load_suite
from appliance.evals.workspace import lay_out, read_tree
from tests.evals.solutions import CASES, first_of_each_kind, solve
from tests.scripted import call

QUICK = first_of_each_kind()
each_task = pytest.mark.parametrize(
    "case", [pytest.param(case, id=case.name, marks=() if case.name in QUICK else pytest.mark.slow) for case in CASES]
)


@pytest.fixture
def folder(case, tmp_path):
    lay_out(tmp_path / "files", case.starting_files())
    return tmp_path / "files"


def passes(case, answer, before, folder):
    check = case.task.check
    verdict = judge(check, answer, before, read_tree(folder), case.task.task)
    return not (verdict.faults or verdict.damage or (check.command and command_fault(check.command, folder, answer)))


@each_task
def test_a_model_that_does_nothing_fails(case, folder):
    before = read_tree(folder)
    passed = any(passes(case, answer, before, folder) for answer in ("Done.", case.task.turns[-1].task))
    assert not passed


@each_task
def test_a_right_solution_fails_once_it_damages_another_file(case, folder):
    before = read_tree(folder)
    *_, answer = (solve(turn, folder) for turn in case.task.turns)
    whole = passes(case, answer, before, folder)
    (folder / min(before.keys() - case.task.check.files.keys())).write_text("")
    damaged = passes(case, answer, before, folder)
    assert (whole, damaged) == (True, False)


def test_every_task_starts_from_a_hundred_files():
    assert min(len(case.starting_files()) for case in CASES) >= 100


def test_no_two_tasks_share_a_name_or_a_wording():
    names, wordings = len({case.name for case in CASES}), len({case.task.task for case in CASES})
    assert names == wordings == len(CASES)


def test_the_halves_have_the_same_kinds_and_different_seeds():
    dev, test = (
        {(case.task.kind, case.task.folder.seed) for case in load_suite(half).cases} for half in ("dev", "test")
    )
    assert {kind for kind, _ in dev} == {kind for kind, _ in test}
    assert not {seed for _, seed in dev} & {seed for _, seed in test}


def test_a_folder_is_the_same_each_time_with_its_scans():
    first = folder_files("household", 7)
    folder_files.cache_clear()
    assert folder_files("household", 7) == first


@pytest.mark.slow
@pytest.mark.parametrize("seed", {case.task.folder.seed for case in CASES})
def test_the_figures_on_every_scan_can_be_read(box, seed):
    for path, text in folder_texts("household", seed):
        if path.endswith(SCANS):
            box.write({path: folder_files("household", seed)[path]})
            box.run(call("read_file", path=path), "Done.")
            legible = all(figure in box.model.told()[-1] for figure in re.findall(r"\d[\d.]*\d", text))
            assert legible, path
