import re
from pathlib import Path

import pytest

from appliance.agent.harness import figures
from appliance.agent.harness.guided import doubts, forms
from appliance.agent.harness.profile import load_profile
from appliance.core.events import Briefed
from appliance.core.io.package_data import MODELS
from appliance.core.stage import Change
from tests.box import tree
from tests.real_models import small_gguf

GUIDE = load_profile("small", Path("/nowhere")).guide
FILES = {"app.conf": "[a]\non = no\n[mail]\non = no\nport = 80", "notes/car.txt": "tyres: 2.3 bar\n", "old.tmp": "x"}


@pytest.fixture
def run(box):
    box.write(FILES)
    return lambda task, *replies, **options: box.run(*replies, task=task, profile="small", **options)


def brief(**fields):
    return Briefed(profile="small", head=(), tools=(), opening="", **fields)


def changed(box):
    now = {path: content.decode() for path, content in tree(box.workspace).items()}
    return {path: now.get(path) for path in {*now, *FILES} if now.get(path) != FILES.get(path)}


def test_the_file_that_a_task_is_about_is_found_and_shown_alone(box, run):
    assert run("What pressure do the tyres take?", "find", "2.3 bar.").answer == "2.3 bar. (notes/car.txt)"
    opening = box.model.requests[-1]["messages"][-1]["content"]
    assert "tyres: 2.3 bar" in opening and "port" not in opening


def test_of_a_large_file_the_lines_that_match_are_shown(box, run):
    box.write({"big.log": "all quiet\n" * 5000 + "the pump tripped\n" + "all quiet\n" * 5000})
    run("What does big.log say about the pump?", "find", "It tripped.")
    opening = box.model.requests[-1]["messages"][-1]["content"]
    assert "...\nthe pump tripped\n..." in opening and len(opening) < 500


def test_a_question_gets_a_read_only_view(box, run):
    shipped = (MODELS / "profiles/small.toml").read_text()
    box.write({"profiles/small.toml": shipped.replace('["count_lines",', '["shell", "count_lines",')}, box.home.config)
    result = run("How many lines has app.conf?", "calculate", 'shell("rm app.conf")', "5.")
    assert "Read-only" in box.events(result, "abandoned")[0].reason and changed(box) == {}


def test_the_forms_that_count_give_the_right_figures(box, run):
    box.write({"a.log": "1 front open\n2 back open\n3 front open\n4 back shut\n5 back shut\n"})
    for form, expected in (
        ('most_common("a.log", "OPEN")', "front: 2 times"),
        ('last_line("a.log", "open")', "3 front open"),
    ):
        result = run("What is in a.log?", "calculate", form, "There.")
        assert box.events(result, "tool_finished")[-1].output == expected


def test_a_fact_is_remembered_and_later_answers_a_question(box, run):
    run("Remember that the gate is green", "remember", 'remember("gate", "The gate is green.")', "I will.")
    run("What colour is the gate?", "find", "Green.")
    assert "The gate is green." in box.model.requests[-1]["messages"][-1]["content"]


def test_of_equal_lines_the_one_in_the_section_that_the_task_names_is_changed(box, run):
    run("Turn mail on in app.conf", "update", 'change_line("app.conf", "on = no", "on = yes")', "Done.")
    assert changed(box) == {"app.conf": "[a]\non = no\n[mail]\non = yes\nport = 80"}


def test_several_forms_in_one_reply_are_carried_out_in_order(box, run):
    written = 'copy("app.conf", "kept/")\nremove_line("app.conf", "port = 80")\nmove("*.tmp", "it\'s old")'
    run("Copy app.conf into kept, drop its port, and put *.tmp in it's old", "update", written, "Done.")
    assert changed(box) == {
        "kept/app.conf": FILES["app.conf"],
        "app.conf": "[a]\non = no\n[mail]\non = no\n",
        "old.tmp": None,
        "it's old/old.tmp": "x",
    }


@pytest.mark.parametrize("mistake", ['delete("notes/car.txt")', 'shell("touch app.conf.x; false")', "I did it."])
def test_a_stray_change_an_error_or_an_empty_claim_throws_the_attempt_away(box, run, mistake):
    result = run(
        "Set port 81 in app.conf", "update", mistake, 'change_line("app.conf", "port = 80", "port = 81")', "Ok"
    )
    assert len(box.events(result, "abandoned")) == 1 and list(changed(box)) == ["app.conf"]
    assert mistake not in str(box.model.requests[-1]["messages"][-3:])


@pytest.mark.parametrize(
    ("task", "kind", "path", "stray"),
    [
        ("Move 2024.log and 2025.log to old", "added", "old/2025.log", False),
        ("Move 2024.log and 2025.log to old", "added", "images/2025.log", True),
        ("Join the logs in all.txt", "added", "logs.txt", True),
    ],
)
def test_a_change_needs_a_reason_in_the_task(task, kind, path, stray):
    given = brief(listing=("logs/", "logs/2024.log", "logs/2025.log"))
    assert bool(doubts.out_of_scope(task, given, [Change(path=path, kind=kind)])) == stray


@pytest.mark.parametrize(
    ("task", "cause"), [("Change the port in app.conf", "old.tmp"), ("Set port 81 in app.conf", "no use of it")]
)
def test_a_model_that_keeps_going_wrong_fails_and_changes_nothing(box, run, task, cause):
    result = run(task, "update", *['delete("old.tmp")'] * 3)
    assert result.status == "failed" and cause in result.reason and changed(box) == {}


def test_an_attempt_that_changes_nothing_is_no_success_after_one_that_was_taken_back(run):
    idle = ['shell("touch -c absent")', "Done."]
    result = run("Change the port in app.conf", "update", 'delete("old.tmp")', *idle * 2)
    assert (result.status, "nothing was changed" in result.reason) == ("failed", True)


def test_an_aid_can_be_turned_off_by_a_profile_of_ones_own(box, run):
    box.write({"profiles/small.toml": 'extends = "small"\nwithout = ["scope", "edits"]'}, box.home.config)
    run("Set port 81 in app.conf", "update", 'delete("old.tmp")', "Done.")
    assert changed(box) == {"old.tmp": None}


@pytest.mark.parametrize(
    ("answer", "supported"),
    [
        ("1,250.50 at 03:40", True),
        ("1250,5 or 7.33", True),
        ("1205", False),
        ("125", False),
        ("12,5", True),
        ("52.5", True),
    ],
)
def test_a_figure_must_come_from_what_was_read(answer, supported):
    assert (
        figures.unsupported_figure(answer, ["40 3 * * * paid 1.250,50 for 12.5", "AVG = 7.333333"]) is None
    ) == supported


def test_every_worked_example_is_something_that_the_model_may_write():
    for approach in GUIDE.approaches.values():
        verbs = {name: GUIDE.verbs[name] for name in approach.verbs}
        for example in approach.examples:
            shown = {path: dict(enumerate(text.split("\n"), 1)) for path, text in example.files.items()}
            folders = {path.rpartition("/")[0] + "/" for path in example.listing if "/" in path}
            given = brief(listing=(*example.listing, *folders), shown=shown)
            for written, _ in example.steps:
                assert re.fullmatch(forms.pattern(verbs, given, approach.most_calls, None), written), written
                assert len(forms.calls(written, verbs, given, example.task, 1)) == len(written.split("\n"))


def test_a_real_model_is_held_to_the_forms(box):
    guide = """
        reply_tokens = 80
        [guide]
        attempts = 1
        router.instructions = "Say it."
        router.opening = "I"
        router.replies = { other.word = "read", modify = { word = "drop", lean = 50 } }
        approaches.drop = { label = "modify", instructions = "Drop a line.", changes = true, verbs = ["drop"] }
        verbs.drop.holes = { path = "shown", old = "line" }
        verbs.drop.tool = "edit_file"
        verbs.drop.arguments = { path = "{path}", old = "{whole_line}\\n", new = "" }
    """
    box.write({"profiles/tiny.toml": guide}, box.home.config)
    box.configure(model=f'path = "{small_gguf()}"\nthreads = 1\nprofile = "tiny"', context=1024)
    box.write({"list.txt": 'tea [a-z]+ "x"\n'})
    run = box.run(task="Drop the tea from list.txt", mode="review", max_steps=1)
    assert box.client.file(run.id, "list.txt") == b""


@pytest.mark.parametrize(
    ("task", "wrong", "cause"),
    [
        ("Remove the port from app.conf", 'delete("app.conf")', "whole file"),
        ("Take the port out of app.conf", 'shell("echo > app.conf")', "lost most of its lines"),
        ("Put old.tmp away", 'delete("old.tmp")', "asks for no deletion"),
        ("Delete old.tmp", 'delete("notes/car.txt")', "not among them"),
    ],
)
def test_a_destructive_step_that_was_not_asked_for_is_thrown_away(box, run, task, wrong, cause):
    result = run(task, "update", *[wrong] * 3)
    assert cause in box.events(result, "abandoned")[0].reason
    assert changed(box) == {}


@pytest.mark.parametrize(
    "task", ["Delete all the logs except 2025", "Supprime les logs sauf 2025", "删除2025以外的日志"]
)
def test_a_deletion_with_an_exception_fails_and_is_never_guessed_at(box, run, task):
    box.write({"logs/2024.log": "a", "logs/2025.log": "b"})
    result = run(task, "update", 'delete("logs/2025.log")', "Done.")
    assert (result.status, result.reason_code) == ("failed", "run_failed")
    assert (box.workspace / "logs/2025.log").exists()


@pytest.mark.parametrize(
    ("task", "reply", "cause"),
    [
        (
            "If mail is on in app.conf, set the port to 25",
            'change_line("app.conf", "port = 80", "port = 25")',
            "condition",
        ),
        ("Turn everything on in app.conf, except mail", 'shell("sed -i s/no/yes/ app.conf")', "leave some things out"),
        ("Put the mail part of app.conf in mail.conf", 'move("app.conf", "mail.conf")', "deleted or moved"),
        ("Write 8080 to port.txt, as in app.conf", 'add_line("app.conf", "8080")', "port.txt, which was not made"),
    ],
)
def test_a_change_that_a_small_model_cannot_be_trusted_with_fails(box, run, task, reply, cause):
    result = run(task, "update", *[reply] * 3)
    assert result.status == "failed" and changed(box) == {}
    assert cause in " ".join([result.reason, *(event.reason for event in box.events(result, "abandoned"))])


def test_an_answer_from_an_unrelated_line_gets_a_second_look(box, run):
    box.write({"codes.txt": "alarm: 4821\nshed: 5560\n"})
    assert run("What opens the garage? See codes.txt", "find", "5560.", "It is not there.").answer == "It is not there."
    assert "not in the text: what, opens, garage" in box.model.requests[-1]["messages"][-1]["content"]
    assert run("Which tyres, notes?", "find", "I could not find it.", "2.3").answer.startswith("2.3")
    assert run("What opens the shed? See codes.txt", "find", "5560.").answer == "5560."


@pytest.mark.parametrize(
    ("task", "wrong", "cause"),
    [
        ("Set port 81 in app.conf", 'add_line("app.conf", "port = 80")', "already has"),
        ("Set the port to 81 in app.conf", 'change_line("app.conf", "port = 80", "colour: red")', "little to do"),
        ("Set port 81 in app.conf", 'change_line("app.conf", "port = 80", "port = 90")', "no use of it"),
        ("Say loft for cellar in rooms", 'change_line("rooms", "a cellar", "a loft")', "still on other lines"),
    ],
)
def test_an_edit_that_words_show_to_be_wrong_is_thrown_away(box, run, task, wrong, cause):
    box.write({"rooms": "a cellar\nno cellar\n"})
    result = run(task, "update", *[wrong] * 3)
    assert cause in box.events(result, "abandoned")[0].reason and changed(box).keys() == {"rooms"}


def test_a_made_up_form_is_no_answer(box, run):
    result = run("Add a = 1 to app.conf", "update", 'add_line("app.conf", "a = 1")', 'added_line("app.conf", "a = 1")')
    assert result.status == "done" and "added_line" not in result.answer


@pytest.mark.parametrize("reply", ["No", "Perhaps"])
def test_a_file_that_the_model_does_not_confirm_when_asked_again_is_not_deleted(box, run, reply):
    result = run("Delete the leftovers", "update", *['delete("notes/car.txt")', reply] * 3)
    assert "did not confirm that the task means notes/car.txt" in result.reason
    assert changed(box) == {}


def test_an_english_task_gets_no_french_examples(box, run):
    run("What pressure do the tyres take?", "find", "2.3 bar.")
    assert "voiture" not in str(box.model.requests[-1])
    run("Quelle est la pression dans car.txt ?", "find", "2.3 bar.")
    assert "voiture" in str(box.model.requests[-1])


def test_a_form_is_never_given_as_the_answer(run):
    assert run("How many lines has app.conf?", "calculate", *['count_lines("app.conf", "")'] * 2).answer == "5"


def test_any_file_can_be_chosen_but_only_a_destination_or_a_line_of_the_tasks():
    listing = ("bank/", "bank/2022-01.pdf", "bank/2022-02.pdf", "bank/2023-01.pdf", "hosts")
    given = brief(listing=listing, shown={"hosts": {1: "1 nas", 2: "2 printer"}})
    verbs = {name: GUIDE.verbs[name] for name in ("move", "remove_line")}
    pattern = forms.pattern(verbs, given, 1, "Put the 2022 files of bank in attic, and drop the printer from hosts")
    allowed = [
        'move("bank/2022*", "attic/")',
        'move("bank/2023-01.pdf", "attic/")',
        'remove_line("hosts", "2 printer")',
    ]
    refused = ['move("bank/2022*", "cellar/")', 'remove_line("hosts", "1 nas")']
    assert [bool(re.fullmatch(pattern, form)) for form in (*allowed, *refused)] == [True] * 3 + [False] * 2
