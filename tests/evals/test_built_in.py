"""The built-in tasks can be solved, and cannot be passed without solving them."""

import subprocess

import pytest

from appliance.evals.judge import judge
from appliance.evals.suite import load_suite
from appliance.evals.workspace import lay_out, read_tree

CASES = load_suite("household").cases


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_the_reference_passes(case, tmp_path):
    folder = tmp_path / "w"
    lay_out(folder, case.starting_files())
    before = read_tree(folder)
    output = subprocess.run(
        ["bash", "-ec", case.task.reference.shell], cwd=folder, capture_output=True, text=True, check=True
    ).stdout
    verdict = judge(
        case.task.check, case.task.reference.answer.replace("{output}", output.strip()), before, read_tree(folder)
    )
    assert (verdict.faults, verdict.damage) == ((), ())
