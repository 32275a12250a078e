"""What a built-in task's reference solution does."""

import subprocess

from appliance.evals.suite import load_suite

CASES = load_suite("household").cases
DEV = {case.name for case in load_suite("dev").cases}


def solve(turn, folder):
    """Runs one turn's reference in the folder, and gives its answer."""
    output = subprocess.check_output(["bash", "-ec", turn.reference.shell], cwd=folder, text=True)
    return turn.reference.answer.replace("{output}", output.strip())


def first_of_each_kind():
    return set({case.task.kind: case.name for case in reversed(CASES) if case.name in DEV}.values())
