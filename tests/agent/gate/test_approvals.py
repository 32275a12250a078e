import pytest

from appliance.core.errors import ConflictError
from tests.box import tree
from tests.scripted import call, shell


@pytest.fixture(autouse=True)
def rules(box):
    box.configure('[permissions]\nask = ["shell(rm *)", "read_file(diary.txt)"]')
    box.write({"a": "1", "b": "2", "diary.txt": "dear diary"})


def answer(box, action, run, **options):
    return box.client.wait(action(run.id, **options).id)


def test_a_question_parks_the_run_and_outlives_a_restart(box):
    run = box.run(shell("rm a"), "Done.")
    assert (run.status, run.question.call.arguments) == ("waiting", {"command": "rm a"})
    assert box.client.status()["runs"] == {"running": 0, "waiting": 1}
    box.stop()
    assert answer(box, box.client.approve, run).status == "done"
    assert "a" not in tree(box.workspace)


def test_a_yes_holds_for_that_exact_call_and_no_other(box):
    first = box.run([shell("rm a"), shell("rm b")], "Done.")
    second = answer(box, box.client.approve, first, question=first.question.id)
    assert second.question.call.arguments == {"command": "rm b"}
    with pytest.raises(ConflictError, match="another call"):
        box.client.approve(first.id, question=first.question.id)
    with pytest.raises(ConflictError, match="waits for an answer"):
        box.client.resume(first.id)


def test_allow_for_this_run_stops_the_asking_in_this_run_alone(box):
    run = box.run(shell("rm a"), shell("rm b"), "Done.")
    assert answer(box, box.client.approve, run, for_run=True).status == "done"
    assert box.run(shell("rm diary.txt")).status == "waiting"


def test_a_refusal_goes_back_to_the_model_with_its_reason(box):
    run = box.run(shell("rm a"), "I left it.")
    assert answer(box, box.client.deny, run, reason="I still need it").status == "done"
    assert "I still need it" in box.model.results()[0] and "a" in tree(box.workspace)


def test_a_question_among_parallel_reads_is_about_the_right_one(box):
    run = box.run([call("read_file", path=path) for path in ("a", "diary.txt", "b")], "Done.")
    assert run.question.call.arguments == {"path": "diary.txt"}
    answer(box, box.client.approve, run)
    assert box.model.results() == ["1", "dear diary", "2"]


def test_manual_mode_asks_before_each_write_and_command_but_not_reads(box):
    run = box.run(
        call("read_file", path="a"), call("write_file", path="c", content="3"), shell("ls"), "Ok", mode="manual"
    )
    assert run.question.call.name == "write_file"
    run = answer(box, box.client.approve, run)
    assert run.question.call.name == "shell" and "c" not in tree(box.workspace)
    assert answer(box, box.client.approve, run).status == "done"
    assert tree(box.workspace)["c"] == b"3"
