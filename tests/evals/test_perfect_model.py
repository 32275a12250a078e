"""A model that makes no mistake passes every built-in task, and is asked exactly once for each of its replies."""

import pytest

from appliance.evals.results import Conditions
from appliance.evals.runner import attempts
from appliance.evals.workspace import lay_out
from tests.box import Box, tree
from tests.evals.solutions import CASES, first_of_each_kind, solve
from tests.scripted import call, shell


@pytest.fixture(scope="module")
def shared_box(tmp_path_factory):
    box = Box(tmp_path_factory.mktemp("perfect"))
    box.configure(context=32768)
    yield box
    box.stop()
    box.model.close()


def by_shell(command, before, after):
    return [shell(command)] if command else []


def by_file_tools(command, before, after):
    """Reads what it will change and then changes it. Looking things up and moving them are left to the command."""
    if before == after or before.keys() - after.keys():
        return by_shell(command, before, after)
    calls = []
    for path in after:
        if path not in before:
            calls.append(call("write_file", path=path, content=after[path].decode()))
        elif before[path] != after[path]:
            calls += [call("read_file", path=path), edit(path, before[path].decode(), after[path].decode())]
    return calls


def edit(path, before, after):
    """Of the lines that differ, with the three before them."""
    old, new = before.splitlines(keepends=True), after.splitlines(keepends=True)
    while len(old) > 1 and len(new) > 1 and old[-1] == new[-1]:
        del old[-1], new[-1]
    while len(old) > 3 and old[:4] == new[:4]:
        del old[0], new[0]
    return call("edit_file", path=path, old="".join(old), new="".join(new))


def script(case, way, folder):
    lay_out(folder, case.starting_files())
    for turn in case.task.turns:
        before, answer = tree(folder), solve(turn, folder)
        yield from way(turn.reference.shell, before, tree(folder))
        yield answer


def solutions():
    quick = first_of_each_kind()
    for case in CASES:
        yield pytest.param(case, by_file_tools, id=case.name, marks=() if case.name in quick else pytest.mark.slow)
        if case.task.check.files or case.task.check.command:
            yield pytest.param(case, by_shell, id=f"{case.name}-by-shell", marks=pytest.mark.slow)


@pytest.mark.parametrize(("case", "way"), list(solutions()))
def test_a_perfect_model_passes_in_as_many_requests_as_it_has_replies(shared_box, tmp_path, case, way):
    replies = list(script(case, way, tmp_path / "files"))
    model = shared_box.model
    model.requests.clear()
    model.side_requests.clear()
    model.says(*replies)

    (passed,) = (attempt.passed for attempt in attempts(shared_box.client, [case], Conditions()))

    # Only counts are compared, so that a failure does not print a held-out task.
    extra_requests = len(model.requests) + len(model.side_requests) - len(replies)
    assert (passed, extra_requests) == (True, 0)
