"""The built-in tasks can be solved, and cannot be passed without solving them."""

import hashlib
import subprocess
from collections import Counter

import pytest

from appliance.evals.answers import answer_faults
from appliance.evals.command import command_fault
from appliance.evals.judge import judge
from appliance.evals.suite import BUILT_IN, load_suite
from appliance.evals.workspace import lay_out, read_tree

CASES = [case for name in BUILT_IN if name != "household" for case in load_suite(name).cases]


def each(cases):
    return pytest.mark.parametrize("case", list(cases), ids=lambda case: case.name)


def objections(case, answer, before, folder):
    check = case.task.check
    verdict = judge(check, answer, before, read_tree(folder), case.task.task)
    fault = check.command and command_fault(check.command, folder, answer)
    return [*verdict.faults, *verdict.damage, *([fault] if fault else [])]


@each(CASES)
def test_doing_nothing_fails_and_the_reference_passes(case, tmp_path):
    folder = tmp_path / "files"
    lay_out(folder, case.starting_files())
    before = read_tree(folder)
    assert objections(case, "Done.", before, folder)
    if case.task.check.answer:
        assert objections(case, "C'est fait.", before, folder)

    reference = case.task.reference
    output = subprocess.check_output(["bash", "-ec", reference.shell], cwd=folder, text=True)
    assert objections(case, reference.answer.replace("{output}", output.strip()), before, folder) == []


@each(case for case in CASES if case.task.check.answer and case.task.check.answer.rivals)
def test_dumping_a_file_or_listing_the_candidates_fails(case):
    check, files = case.task.check.answer, case.starting_files()
    candidates = [str(fact[0]) for fact in (*check.has, *check.rivals)]
    answers = [content.decode() for content in files.values()]
    answers += [joint.join(candidates) for joint in (", ", "\n", " or ")]
    answers += [f"It is {rival[0]}." for rival in check.rivals]
    assert [answer for answer in answers if not list(answer_faults(check, answer, files))] == []


@each(CASES)
def test_each_task_has_files_that_it_must_leave_alone(case):
    assert len(set(case.starting_files()) - set(case.task.check.files)) >= 2


@each(case for case in CASES if case.task.kind == "large")
def test_a_large_file_overflows_an_8k_window_at_any_tokenizer(case):
    assert max(map(len, case.starting_files().values())) > 8192 * 6


def test_no_two_tasks_share_a_name_or_a_wording():
    assert len({case.name for case in CASES}) == len({case.task.task for case in CASES}) == len(CASES)


def test_chosen_tasks_are_named_with_commas():
    assert [case.name for case in load_suite("dev", ["edit-01, log-02"]).cases] == ["edit-01", "log-02"]


def test_the_halves_have_the_same_mix_and_follow_the_rule():
    dev, test = (load_suite(half).cases for half in ("dev", "test"))
    assert len(dev) == len(test) == 32
    assert Counter(case.task.kind for case in dev) == Counter(case.task.kind for case in test)
    names = sorted(case.name for case in (*dev, *test))
    pairs = zip(names[::2], names[1::2], strict=True)
    chosen = [min(pair, key=lambda name: hashlib.sha256(name.encode()).digest()) for pair in pairs]
    assert chosen == [case.name for case in dev]
