"""A task that is tried more than once. The scripted model tells the attempts apart by their seeds."""

import threading

import pytest

from tests.box import tree
from tests.scripted import Raw, call, shell

FILES = {"a.txt": b"one\n", "b.txt": b"two\n"}


def attempts(box, *scripts):
    """Each script is an attempt's calls. Its answer names it."""

    def model(body):
        number, step = body["seed"] - 100, sum(message["role"] == "tool" for message in body["messages"])
        script = scripts[number - 1]
        return script[step] if step < len(script) else f"Attempt {number}."

    box.write(FILES)
    box.model.always(model)


def start(box, *scripts, **options):
    attempts(box, *scripts)
    return box.run(**{"attempts": 3, "sampling": {"seed": 100}} | options)


def test_two_that_have_the_same_effect_by_other_calls_are_applied_as_one_run(box):
    moving = [call("move", source="a.txt", destination="old/"), shell("echo 2 > b.txt; echo Moved. > log.md")]
    run = start(box, moving, [shell("mkdir old; mv a.txt old; printf 2 > b.txt; echo I moved it. > log.md")])
    assert tree(box.workspace) == {"old/a.txt": b"one\n", "b.txt": b"2\n", "log.md": b"Moved.\n"}
    assert (run.status, run.answer, run.steps, len(run.children)) == ("done", "Attempt 1.", 5, 2)
    assert [each.id for each in box.client.runs()] == [run.id]
    assert [stage.name for stage in box.home.stages.iterdir()] == [run.id]


def test_a_third_decides_between_two_that_differ(box):
    run = start(box, [shell("rm a.txt b.txt")], [shell("rm a.txt")], [shell("unlink a.txt")])
    assert (run.answer, tree(box.workspace).keys()) == ("Attempt 2.", {"b.txt"})
    assert [each.command for each in run.evidence.commands] == ["rm a.txt"]
    box.client.undo(run.id)
    assert tree(box.workspace) == FILES


def test_where_none_agree_the_run_waits_and_a_person_chooses(box):
    run = start(box, [], [shell("echo 2 > a.txt")], [shell("echo 3 > a.txt")])
    assert (run.status, tree(box.workspace)) == ("waiting", FILES)
    assert [(each.differs, each.chosen) for each in run.candidates] == [(("a.txt",), n == 2) for n in (1, 2, 3)]
    box.stop()
    assert box.client.choose(run.id, 3).answer == "Attempt 3."
    assert box.client.apply(run.id).candidates == ()
    assert tree(box.workspace)["a.txt"] == b"3\n"


def test_to_write_a_new_file_is_not_the_same_as_to_do_nothing(box):
    assert start(box, [], [shell("echo x > new.md")], attempts=2).status == "waiting"


def test_a_passed_check_decides(box):
    box.configure("[limits]\nmax_checks = 1")
    run = start(box, [shell("echo no > a.txt")], [shell("echo yes > a.txt")], check="grep -q yes a.txt")
    assert (run.status, run.evidence.check.passed, len(run.children)) == ("done", True, 2)
    assert tree(box.workspace)["a.txt"] == b"yes\n"


def test_a_report_that_is_written_afresh_may_differ(box):
    run = start(box, [], [], report="a.txt")
    assert (run.status, tree(box.workspace)["a.txt"]) == ("done", b"Attempt 1.\n")


def test_the_attempts_share_the_runs_limits_and_can_be_resumed(box):
    together = threading.Barrier(2, timeout=30)

    def model(body):
        step = sum(message["role"] == "tool" for message in body["messages"])
        if step == 1:  # Otherwise one attempt could take three of the four steps, and end.
            together.wait()
        return shell(f"echo {step + 1} >> a.txt") if step < 2 else "Done."

    box.write(FILES)
    box.model.always(model)
    run = box.run(attempts=3, max_steps=4)
    assert (run.reason_code, run.steps, tree(box.workspace)) == ("max_steps", 4, FILES)
    assert box.client.wait(box.client.resume(run.id).id).status == "done"
    assert tree(box.workspace)["a.txt"] == b"one\n1\n2\n"


def test_a_further_message_knows_the_task_and_its_answer(box):
    run = start(box, [], [])
    box.run("Yes.", task="Sure?", continues=run.id, attempts=1)
    assert [each["content"] for each in box.model.requests[-1]["messages"][1:3]] == ["Do the work.", "Attempt 1."]


@pytest.fixture
def acting(box, tmp_path):
    """An action that leaves a line in a file each time that it is carried out."""
    box.configure(f'[actions.ring]\ncommand = ["sh", "-c", "echo rang | tee -a {tmp_path}/rung"]\nabout = "Ring"')
    return tmp_path / "rung"


RING = call("run_action", name="ring")


def test_what_acts_outside_is_asked_about_once_and_done_once(box, acting):
    run = start(box, [RING, shell("rm a.txt")], [RING, shell("rm a.txt")])
    box.stop()
    run = box.client.wait(box.client.approve(run.id).id)
    assert (run.status, acting.read_text(), tree(box.workspace).keys()) == ("done", "rang\n", {"b.txt"})
    assert "rang" in box.events(box.client.get(run.children[1]), "tool_finished")[0].output
    assert "Ran on the box" in run.account


def test_attempts_that_were_not_let_act_cannot_win(box, acting):
    run = start(box, [shell("rm b.txt")], *[[RING, shell("rm a.txt")]] * 2)
    assert (run.status, run.question, acting.exists(), tree(box.workspace)) == ("waiting", None, False, FILES)


@pytest.mark.parametrize(
    ("chosen", "made"), [({"mode": "auto"}, 2), ({"mode": "auto", "attempts": 1}, 0), ({"mode": "review"}, 0)]
)
def test_a_task_that_applies_by_itself_gets_attempts_by_default(box, chosen, made):
    run = box.run("Done.", schedule={"name": "nightly", "text": "", "digest": "d"}, **chosen)
    assert len(run.children) == made


def test_a_further_message_is_attempted_as_the_first_was(box):
    run = start(box, [shell("echo 1 > a.txt")], [shell("echo 1 > a.txt")])
    box.model.always("Nothing more.")
    assert box.run(task="And now?", continues=run.id).status == "done"


@pytest.mark.parametrize(
    ("writing", "status"),
    [
        pytest.param("echo {} > new.csv", "waiting", marks=pytest.mark.slow),
        pytest.param("echo {} > a.md", "waiting", marks=pytest.mark.slow),
        pytest.param("echo 1 > new{}.txt", "waiting", marks=pytest.mark.slow),
        ("(cat a.txt; echo {}) > new.txt", "waiting"),
        ("echo Tidied, says attempt {}. > notes.md", "done"),
    ],
)
def test_what_a_deleted_file_is_turned_into_must_agree_and_notes_on_it_need_not(box, writing, status):
    scripts = [[shell(f"{writing.format(number)}; rm a.txt")] for number in range(2)]
    assert start(box, *scripts, attempts=2).status == status


def test_an_attempt_that_changes_every_line_end_is_outvoted(box):
    box.write({"c.csv": "a\r\nb\r\n"})
    start(box, [shell(r"printf 'a\nb\nc\n' > c.csv")], *[[shell(r"printf 'c\r\n' >> c.csv")]] * 2)
    assert tree(box.workspace)["c.csv"] == b"a\r\nb\r\nc\r\n"


@pytest.mark.parametrize("ending", [[], [Raw(status=400)]])
def test_a_further_message_is_no_yes_to_what_no_two_attempts_agreed_on(box, ending):
    run = start(box, [shell("rm a.txt"), *ending], [shell("rm b.txt"), *ending], attempts=2)
    box.model.always("It seemed old.")
    assert (box.run(task="Why?", continues=run.id).status, tree(box.workspace)) == ("waiting", FILES)
    box.client.discard(run.id)
    assert box.run(shell("rm b.txt"), "Gone.", continues=run.id, attempts=1).status == "done"
