"""Plans for short tasks. The scripted server passes for a small embedded model on a CPU."""

import re

import pytest

from appliance.agent import language
from appliance.agent.harness.planning import arithmetic, judging, plans
from appliance.agent.harness.planning.judging import Problem
from appliance.agent.harness.planning.problems import in_dispute, mistaken_verbs
from appliance.agent.harness.profile import load_profile
from appliance.core.io.package_data import MODELS
from tests.box import tree

FILES = {"app.conf": "name = web\nport = 80\n", "logs/2024.log": "old\n", "logs/2025.log": "new\n"}
EXAMPLES = load_profile("standard", MODELS / "profiles").planning.examples


def plan(changes="", answer="Done."):
    return f"- A note.\nChanges:{f'{chr(10)}{changes}' if changes else ' none'}\nAnswer: {answer}"


def write(path, text):
    return f"WRITE {path}\n```\n{text}```"


@pytest.fixture
def planned(box, sized):
    sized(3 * 10**9)

    def planned(task, *replies, files=FILES, **settings):
        box.write(files)
        return box.run(*replies, task=task, **settings)

    return planned


def test_two_plans_that_agree_are_carried_out_with_no_other_request(box, planned):
    edit = plan(write("app.conf", "name = web\nport = 81\n"), "It is 81 now.")
    run = planned("Use port 81 in app.conf", edit, edit, files={"app.conf": "name = web\r\nport = 80\r\n"})
    assert (run.status, run.answer, len(box.model.requests)) == ("done", "It is 81 now.", 2)
    assert tree(box.workspace) == {"app.conf": b"name = web\r\nport = 81\r\n"}


def test_a_deletion_that_only_one_plan_makes_is_not_made(box, planned):
    right = plan("DELETE logs/2024.log")
    assert planned("Delete the logs, except 2025", plan("DELETE logs/*.log"), right, right).status == "done"
    assert [path for path in FILES if not (box.workspace / path).exists()] == ["logs/2024.log"]


def test_a_file_that_one_plan_spares_is_not_deleted_by_a_majority(planned):
    run = planned("Delete the old logs", plan("DELETE logs/2024.log"), *[plan("DELETE logs/*.log")] * 3)
    assert (run.status, run.account) == ("failed", "No file was changed.")


def test_with_no_two_alike_the_run_fails_and_changes_nothing(planned):
    run = planned(
        "Change the port in app.conf", *(plan(write("app.conf", f"name = web\nport = {n}\n")) for n in "1234")
    )
    assert (run.status, run.reason_code, run.account) == ("failed", "not_done", "No file was changed.")


def test_a_rename_that_is_written_as_a_new_file_is_a_move(box, planned):
    run = planned("Rename app.conf to web.conf", *[plan(write("web.conf", FILES["app.conf"]))] * 2)
    assert [change.moved_from for change in run.changes if change.path == "web.conf"] == ["app.conf"]
    assert not (box.workspace / "app.conf").exists()


def test_the_third_plan_must_go_over_what_is_in_dispute():
    made = [plans.read(plan(f"DELETE logs/{year}.log"), list(FILES)) for year in (2024, 2025)]
    pattern = plans.Form(items=in_dispute(made, Problem("", list(FILES), FILES))).pattern
    assert re.fullmatch(pattern, "- logs/2024.log: goes.\n- logs/2025.log: stays.\nChanges: none\nAnswer: Yes.")
    assert not re.fullmatch(pattern, plan())


def test_the_first_plans_for_a_question_about_a_table_go_over_its_rows():
    problem = Problem("Who has not paid?", ["trip.csv"], {"trip.csv": "who,paid\nAl,no\nBo,yes\n"})
    assert in_dispute((), problem) == ["Al,no", "Bo,yes"]


@pytest.mark.parametrize(
    ("changes", "barred"),
    [
        ("DELETE port", {"DELETE"}),
        ("MOVE logs/2024.log -> logs/2025.log", {"MOVE", "COPY"}),
        (write("cat.jpeg", "cat.jpg\n"), {"WRITE", "COPY"}),
        ("MOVE app.conf -> web.conf", set()),
    ],
)
def test_a_form_that_was_taken_for_another_is_ruled_out(changes, barred):
    assert mistaken_verbs([plans.read(plan(changes), list(FILES))], Problem("", list(FILES), FILES)) == barred


def test_a_named_file_is_not_put_in_a_folder_of_the_models_own(planned):
    run = planned("Write the port of app.conf to port.txt", *[plan(write("house/port.txt", "80\n"))] * 2)
    assert run.account == "Applied: added port.txt."


def test_a_file_without_the_old_line_is_not_given_the_new_one(planned):
    both = plan(write("a.txt", "Oak Road\nDear bank\n") + "\n" + write("b.txt", "Oak Road\nDear Gran\n"))
    files = {"a.txt": "Elm Road\nDear bank\n", "b.txt": "Dear Gran\n"}
    assert planned("Replace Elm with Oak in a.txt and b.txt", both, both, files=files).account.count(".txt") == 1


@pytest.mark.parametrize(
    ("task", "edited"),
    [("Sam brought the drill back, cross it off", 1), ("Sam broke the drill, cross it off everywhere", 2)],
)
def test_a_file_that_fits_the_task_less_well_loses_no_line(planned, task, edited):
    both = plan(write("lent_out.txt", "tent: Jo\n") + "\n" + write("tools.txt", "saw\n"))
    files = {"lent out.txt": "drill: Sam\ntent: Jo\n", "tools.txt": "drill\nsaw\n"}
    changes = planned(task, both, both, files=files).changes
    assert [change.path for change in changes] == ["lent out.txt", "tools.txt"][:edited]


def test_a_write_with_an_arrow_is_a_move():
    (action,) = plans.read(plan(write("app.conf -> web.conf", "x\n")), list(FILES)).actions
    assert action == plans.Action("MOVE", "app.conf", "web.conf")


def test_of_two_plans_that_agree_the_one_closer_to_the_file_is_taken(box, planned):
    sloppy, exact = (plan(write("mounts", f"/dev/a\n# {line}\n")) for line in ("dev/b", "/dev/b"))
    planned("Comment out b in mounts", sloppy, exact, files={"mounts": "/dev/a\n/dev/b\n"})
    assert tree(box.workspace) == {"mounts": b"/dev/a\n# /dev/b\n"}


def test_a_file_that_says_more_about_a_name_is_shown_too(box, planned):
    files = {"keys.txt": "The spare is with Mrs Patel\n", "people.txt": "Patel 0142\n", "soup.txt": "leeks\n"}
    planned("How do I ring whoever has the keys?", *[plan(answer="0142.")] * 2, files=files)
    question = box.model.requests[0]["messages"][-1]["content"]
    assert ("0142" in question, "leeks" in question) == (True, False)


def test_two_summaries_need_not_agree(planned):
    words = "The file sets up a service named web, which listens for requests on the usual port, {}, and does no more."
    assert planned("Summarise app.conf", *(plan(answer=words.format(n)) for n in (80, 443))).status == "done"


def test_a_request_in_the_form_of_a_question_may_change_files_at_the_third_plan(box, planned):
    edit = plan(write("app.conf", "name = web\nport = 81\n"), "I changed it.")
    run = planned("Might app.conf have port 81?", *[plan(answer="I changed it.")] * 2, edit, edit)
    assert run.account == "Applied: modified app.conf."


def test_a_plan_passes_the_gate(box, planned):
    box.configure('[permissions]\ndeny = ["shell(rm *)"]')
    planned("Delete 2024.log", *[plan("DELETE logs/2024.log")] * 2)
    assert box.model.told()[-1].startswith("Error: Denied")
    assert (box.workspace / "logs/2024.log").exists()


def test_a_named_file_that_is_not_there_is_reported(planned):
    run = planned("Delete 2019.log", *[plan("DELETE 2019.log", "I deleted it.")] * 2)
    assert run.answer == "There is no 2019.log here, so nothing was changed."


def test_a_repair_counts_only_once_its_test_passes(box, planned):
    files = {
        "area.py": "def area(a, b):\n    return a + b\n",
        "test_area.py": "from area import *\nassert area(2, 3) == 6\n",
    }
    wrong, right = (plan(write("area.py", f"def area(a, b):\n    return a {sign} b\n")) for sign in "-*")
    run = planned("test_area.py fails. Fix it.", wrong, right, files=files)
    assert (run.status, run.account) == ("done", "Applied: modified area.py.")
    assert "AssertionError" in box.model.requests[1]["messages"][-1]["content"]
    assert b"a * b" in tree(box.workspace)["area.py"]


@pytest.mark.parametrize(
    ("parameters", "task", "files"),
    [
        (9 * 10**9, "Use port 81 in app.conf", FILES),
        (3 * 10**9, "What is in app.conf?", {"app.conf": "port = 80\n" * 200}),
        (3 * 10**9, "What is the total in kg.csv?", {"kg.csv": "kg\n" + "1\n" * 30}),
        (3 * 10**9, "Remember the port in app.conf", FILES),
        (3 * 10**9, "Say hello", FILES),
        (3 * 10**9, "What do the invoices come to?", {f"in/{n}.txt": f"Invoice: {n}\n" for n in range(24)}),
    ],
)
def test_a_larger_model_or_task_gets_the_models_own_loop(box, sized, parameters, task, files):
    sized(parameters)
    box.write(files)
    box.run("I cannot.", task=task)
    assert ["tools" in request for request in box.model.requests] == [True]


@pytest.mark.parametrize("example", EXAMPLES, ids=range(len(EXAMPLES)))
def test_each_example_is_a_sound_plan_in_the_form(example):
    assert re.fullmatch(plans.Form(answer_word=language.word_for_answer(example.task)).pattern, example.reply)
    problem = Problem(example.task, tuple(example.files), {path: text for path, text in example.files.items() if text})
    read = plans.read(example.reply, problem.listing)
    assert (judging.fault(read, problem), arithmetic.corrected(read.notes)) == (None, None)


def test_the_form_can_rule_out_changes_or_deletions():
    assert not re.fullmatch(plans.Form(verbs=()).pattern, plan("MOVE a -> b"))
    assert not re.fullmatch(plans.Form(verbs=("WRITE", "MOVE")).pattern, plan("DELETE a"))


@pytest.mark.parametrize("written", ["old", "old/", "'old/2024.log'"])
def test_a_destination_may_be_a_folder(written):
    (action,) = plans.read(plan(f"MOVE 2024.log -> {written}"), list(FILES)).actions
    assert (action.path, action.destination) == ("logs/2024.log", "old/2024.log")


@pytest.mark.parametrize(
    ("task", "changes", "fault"),
    [
        ("Add a host to app.conf", write("app.conf", "host = a\n"), "lost most"),
        ("Rename the old log", "MOVE logs/2024.log -> logs/2025.log", "replaced"),
        ("Remove the port from app.conf", "DELETE app.conf", "whole file"),
        ("Delete the logs but the last", "DELETE logs/*.log", "exception"),
        ("Move the log", "MOVE logs/2024.log -> ../a.log", "outside"),
        ("Use port 81", write("stolen.txt", "a\n"), "no reason"),
        ("Merge them into all.txt, then delete them", write("all.txt", "port\n") + "\nDELETE app.conf", "part of"),
    ],
)
def test_an_unsound_plan_is_known(task, changes, fault):
    problem = Problem(task, list(FILES), FILES)
    assert fault in judging.fault(plans.read(plan(changes), problem.listing), problem)


@pytest.mark.parametrize(
    ("one", "other", "alike"),
    [
        ("It is 80.", "The port is 80, in app.conf.", True),
        ("It is 80.", "It is 81.", False),
        ("Yes.", "It is not.", False),
    ],
)
def test_answers_agree_by_their_facts(one, other, alike):
    read = [plans.read(plan(answer=answer), ()) for answer in (one, other)]
    assert judging.agree(*read, Problem("Which port?", list(FILES), FILES)) == alike


@pytest.mark.parametrize(
    ("note", "right"),
    [
        ("- 3 + 4 + 2.5 = 10.5 hours", "- 3 + 4 + 2.5 = 9.5\n"),
        ("- Summe: 189,50 + 42,00 = 230,50", "- Summe: 189,50 + 42,00 = 231.5\n"),
        ("- so (2 + 4) / 3 = 3", "- so (2 + 4) / 3 = 2\n"),
        ("- 10 / 3 = 3.33", None),
        ("- 1,200 + 300 = 1,500", None),
        ("- 3 hours * 11 + 2 = 35", None),
        ("- 3 + 4 = 5 + 2", None),
        ("- 1 / 4 = 25%", None),
        ("- 1 / 0 = 1", None),
    ],
)
def test_only_a_sum_that_is_surely_wrong_is_corrected(note, right):
    assert arithmetic.corrected(f"{note}\n- More.\n") == right
