"""No aid costs a strong model a step: one that makes no mistake is asked exactly once for each of its replies."""

import subprocess

import pytest

from appliance.evals.results import Conditions
from appliance.evals.runner import attempt
from appliance.evals.suite import load_suite
from appliance.evals.workspace import lay_out
from tests.box import Box, tree
from tests.scripted import call, shell

SUITES = ("everyday-dev", "everyday-test", "harder-dev", "harder-test")
CASES = [case for name in SUITES for case in load_suite(name).cases]
DEV = {case.name for name in SUITES if name.endswith("-dev") for case in load_suite(name).cases}


@pytest.fixture(scope="module")
def shared_box(tmp_path_factory):
    box = Box(tmp_path_factory.mktemp("perfect"))
    yield box
    box.stop()
    box.model.close()


def solve(case, folder):
    """The files that the reference solution leaves, and its answer."""
    lay_out(folder, case.starting_files())
    reference = case.task.reference
    output = subprocess.check_output(["bash", "-ec", reference.shell], cwd=folder, text=True)
    return tree(folder), reference.answer.replace("{output}", output.strip())


def by_shell(case, after):
    return [shell(case.task.reference.shell)]


def by_file_tools(case, after):
    """Reads what it will change and then changes it. What only a command can do is left to one."""
    before = case.starting_files()
    changed = {path: content.decode() for path, content in after.items() if before.get(path) != content}
    copies = any(after[path] in before.values() for path in changed)
    if not changed or copies or before.keys() - after.keys():
        return by_shell(case, after)
    reads = [call("read_file", path=path) for path in changed if path in before]
    writes = [
        call("edit_file", path=path, old=before[path].decode(), new=text)
        if path in before
        else call("write_file", path=path, content=text)
        for path, text in changed.items()
    ]
    return [*reads, *writes]


def scripts():
    """Every task is solved both ways with --slow, and those of the dev suites one way without."""
    for number, case in enumerate(CASES):
        quick, other = (by_shell, by_file_tools) if number % 2 else (by_file_tools, by_shell)
        marks = () if case.name in DEV else pytest.mark.slow
        yield pytest.param(case, quick, id=f"{case.name}-{quick.__name__}", marks=marks)
        yield pytest.param(case, other, id=f"{case.name}-{other.__name__}", marks=pytest.mark.slow)


@pytest.mark.parametrize(("case", "way"), list(scripts()))
def test_a_perfect_model_passes_in_as_many_requests_as_it_has_replies(shared_box, tmp_path, case, way):
    after, answer = solve(case, tmp_path / "files")
    replies = [*way(case, after), answer]
    model = shared_box.model
    model.requests.clear()
    model.side_requests.clear()
    model.says(*replies)

    passed = attempt(shared_box.client, case, Conditions()).passed

    # Only counts are compared, so that a failure does not print a held-out task.
    extra_requests = len(model.requests) + len(model.side_requests) - len(replies)
    assert extra_requests == 0
    assert passed
