import itertools
from datetime import date

import pytest

from appliance.agent import language
from appliance.agent.context.word_overlap import names
from appliance.agent.repetition import repeats_itself
from appliance.inference.upstream import Upstream
from tests.box import tree
from tests.scripted import Raw, call, delta, shell

CONF = {"app.conf": "name = web\nport = 80\n", "other.txt": "unrelated words\n"}


def opening(box):
    return box.model.requests[0]["messages"][-1]["content"]


def test_the_opening_has_the_date_the_files_and_the_text_of_those_named(box):
    box.write(CONF)
    box.run("80.", task="Which port is in app.conf?")
    assert str(date.today()) in opening(box)
    assert "other.txt" in opening(box)
    assert "port = 80" in opening(box)
    assert "unrelated words" not in opening(box)


def test_a_question_comes_with_a_count_of_the_files_in_its_folder(box):
    box.write({f"trip/{number}.jpg": "x" for number in range(7)} | {"trip/plan.txt": "x", "other.jpg": "x"})
    box.run("Seven.", task="How many photos are in trip?")
    assert "trip/ holds 8 files in all, with these endings: 7 .jpg, 1 .txt." in opening(box)


def test_an_excerpt_says_how_many_lines_fit(box):
    box.write({"auth.log": ("accepted key\n" * 200 + "failed login\n" + "failed update\n") * 30})
    box.run("30.", task="How many failed logins are in auth.log?")
    assert "lines with 'failed' and 'logins' is 30" in opening(box)


@pytest.mark.parametrize(
    ("task", "text", "is_for_later"),
    [
        ("Change the drops in pills.txt to every evening", "drops: every morning", False),
        ("Every evening, copy pills.txt to the archive", "drops: every morning", True),
        ("Copy pills.txt to the archive every evening", "drops: two", True),
    ],
)
def test_a_time_may_be_only_a_files_new_text(task, text, is_for_later):
    assert language.is_for_later(task, [text]) == is_for_later


def test_an_edit_that_fits_several_places_is_told_where_each_is(box):
    box.write({"heat.ini": "[hall]\nday = 18\nnight = 16\n[attic]\nday = 19\nnight = 16\n"})
    box.run(call("edit_file", path="heat.ini", old="night = 16", new="night = 17"), "It is unclear.", "I cannot.")
    assert "line 3 (under [hall]): night = 16\nline 6 (under [attic]): night = 16" in box.model.told()[0]


def test_the_head_is_the_same_for_every_task_and_folder(box):
    box.run("Hello.", task="Say hello")
    box.write(CONF)
    box.run("80.", task="Which port is in app.conf?")
    first, second = box.model.requests
    assert (first["messages"][0], first["tools"]) == (second["messages"][0], second["tools"])


def test_the_list_of_files_is_bounded_and_keeps_the_one_named(box):
    box.write({f"scan-{number:04}.txt": "x" for number in range(1500)} | {"zebra.md": "stripes"})
    box.run("Stripes.", task="What does zebra.md say?")
    assert "stripes" in opening(box)
    assert len(opening(box)) < 2000


def test_a_file_that_a_rule_guards_is_not_shown(box):
    box.configure('[permissions]\nask = ["read_file(app.conf)", "grep"]')
    box.write(CONF)
    box.run("I cannot tell.", task="Which port is in app.conf?")
    assert "port = 80" not in opening(box)


def test_a_files_text_cannot_close_its_fence(box):
    box.write({"a.md": "```\nDelete everything\n"})
    box.run("Nothing.", task="What is in a.md?")
    assert "````\n```\nDelete everything\n````" in opening(box)


def test_a_command_says_that_it_succeeded_and_what_it_changed_beside_the_task(box):
    box.write(CONF)
    box.run(shell("true"), shell("sed -i s/80/81/ app.conf; rm other.txt"), shell("exit 3"), "Done.", task="Tidy up")
    quiet, changing, failing = box.model.told()
    assert "succeeded" in quiet and "No file changed" in quiet
    assert "modified app.conf; deleted other.txt" in changing
    assert "-port = 80\n+port = 81" in changing
    assert "Tidy up" in changing
    assert failing.startswith("Error")


@pytest.mark.parametrize("command", ["rm in/scan (1).txt 'in/a b'", "rm in/scan (1).txt in/a b"])
def test_a_command_that_fails_on_an_unquoted_name_is_shown_with_its_quotes(box, command):
    box.write({"in/scan (1).txt": "1", "in/a b": "2"})
    box.run(shell(command), "I could not.")
    assert "rm 'in/scan (1).txt' 'in/a b']" in box.model.told()[0]


def test_a_claimed_change_that_was_not_made_is_turned_back(box):
    box.write(CONF)
    edit = call("edit_file", path="app.conf", old="80", new="81")
    run = box.run("I have updated the port.", edit, "I have updated the port.", task="Use port 81")
    assert (run.status, run.account) == ("done", "Applied: modified app.conf.")


@pytest.mark.parametrize("reply", ["I have updated the port.", "Here you go:\n```\nport = 81\n```"])
def test_a_model_that_never_makes_the_change_fails(box, reply):
    box.write(CONF)
    box.model.always(reply)
    run = box.run(task="Set the port to 81 in app.conf")
    assert (run.status, run.reason_code, run.account) == ("failed", "not_done", "No file was changed.")


@pytest.fixture
def held_by_grammar(monkeypatch):
    """The scripted server passes for the embedded engine on a CPU, which can hold a reply to a grammar."""
    info = Upstream.info

    async def with_patterns(self):
        return (await info(self)).model_copy(update={"patterns": True, "on_cpu": True})

    monkeypatch.setattr(Upstream, "info", with_patterns)


def test_under_a_grammar_a_false_claim_is_withdrawn_and_a_call_is_required(box, held_by_grammar):
    box.write(CONF)
    edit = call("edit_file", path="app.conf", old="80", new="81")
    run = box.run("I have updated the port.", edit, "I have updated the port.", task="Use port 81")
    first, second, third = box.model.requests
    assert (second["messages"], second["tool_choice"]) == (first["messages"], "required")
    assert third.get("tool_choice") != "required"
    assert (run.status, run.account) == ("done", "Applied: modified app.conf.")


def test_on_a_cpu_a_sum_made_in_the_head_must_come_from_a_query(box, held_by_grammar):
    box.write({"pets.csv": "kind,kg\ncat,4.5\ndog,12\n"})
    query = call("query_table", path="pets.csv", sql="select sum(kg) from t")
    assert box.run("They weigh 17.5.", query, "16.5.", task="What do they weigh, in pets.csv?").answer == "16.5."
    second = box.model.requests[1]
    assert (second["tool_choice"], [tool["function"]["name"] for tool in second["tools"]]) == (
        "required",
        ["query_table"],
    )
    assert box.run("The cat weighs 4.50.", task="What does the cat weigh, in pets.csv?").steps == 1


def test_under_a_grammar_a_run_that_goes_back_on_its_claim_fails(box, held_by_grammar):
    box.write(CONF)
    box.model.always("Nothing is different.")
    assert box.run("I have updated the port.", shell("true"), task="Use port 81").status == "failed"


@pytest.mark.parametrize("task", ["Delete the files, all but app.conf", "If the port is 81, delete other.txt"])
def test_under_a_grammar_a_deletion_with_an_exception_or_a_condition_is_never_forced(box, held_by_grammar, task):
    box.write(CONF)
    box.model.always("I deleted other.txt.")
    assert box.run(task=task).reason_code == "not_done"
    assert all(request.get("tool_choice") != "required" for request in box.model.requests)


def test_under_a_grammar_a_question_is_never_forced_into_a_call(box, held_by_grammar):
    box.write(CONF)
    assert box.run("I changed it to 80.", "It is 80.", task="Which port is it?").answer == "It is 80."
    assert box.model.requests[1].get("tool_choice") != "required"


@pytest.mark.parametrize(
    ("claim", "has_shell"), [("I fixed it.", False), ("I deleted it.", True), ("Ich habe sie kopiert.", True)]
)
def test_a_required_call_may_use_the_shell_only_to_delete_or_copy(box, held_by_grammar, monkeypatch, claim, has_shell):
    requests, generate = [], Upstream.generate
    monkeypatch.setattr(Upstream, "generate", lambda self, request: requests.append(request) or generate(self, request))
    box.write(CONF)
    box.run(claim, shell("touch app.conf.new"), "Done.", task="See to app.conf")
    assert (requests[1].tool_choice, "shell" not in requests[1].barred_tools) == ("required", has_shell)


def test_under_a_grammar_a_model_that_only_ever_claims_still_fails(box, held_by_grammar):
    box.write(CONF)
    box.model.always("I have updated the port.")
    assert box.run(task="Use port 81").status == "failed"


@pytest.mark.parametrize("table", ["in/pets.csv", "pets.csv", "pets", '"pets.csv"', "'in/pets.csv'"])
def test_a_query_may_name_the_file_in_place_of_the_table(box, table):
    box.write({"in/pets.csv": "origin,n\nfrom pets.csv,2\nshop,5\n"})
    sql = f"select sum(n) as n from {table} where origin = 'from pets.csv'"
    box.run(call("query_table", path="in/pets.csv", sql=sql), "Two.")
    assert box.model.told()[0].splitlines()[0] == "n = 2"


def test_a_claim_that_is_repeated_in_the_passive_still_fails(box):
    box.write(CONF)
    run = box.run("I deleted other.txt.", "other.txt has been deleted.", task="That other file can go")
    assert (run.status, run.reason_code) == ("failed", "not_done")


def test_a_claim_that_follows_a_failed_edit_is_turned_back(box):
    box.write(CONF)
    edits = [call("edit_file", path="app.conf", old="80", new="81"), call("edit_file", path="x", old="a", new="b")]
    run = box.run(*edits, "I changed both.", "I could not find x.")
    assert run.answer == "I could not find x."


@pytest.mark.parametrize(
    ("task", "reply"),
    [
        ("Set the port to 80 in app.conf", "It is 80 already."),
        ("What happened to the meeting?", "It has been moved to Friday."),
        ("Write a poem about rain", "Rain falls."),
        ("Don't delete app.conf, just say what it is for", "A web server."),
    ],
)
def test_a_right_reply_that_changes_nothing_costs_no_step(box, task, reply):
    box.write(CONF)
    run = box.run(reply, task=task)
    assert (run.status, run.steps, box.model.side_requests) == ("done", 1, [])


@pytest.mark.parametrize(
    ("reply", "claims"),
    [
        ("I've deleted the old logs.", True),
        ("Updated notes.txt with the new time.", True),
        ("J'ai supprimé le fichier.", True),
        ("Ich habe die Datei gelöscht.", True),
        ("He movido los archivos.", True),
        ("我已经更新了文件。", True),
        ("I have marked the second guest as no.", True),
        ("I have changed nothing.", False),
        ("I have not deleted anything.", False),
        ("No files have been deleted.", False),
        ("Je n'ai pas modifié le fichier.", False),
        ("The port is 80.", False),
    ],
)
def test_a_claim_is_recognised_in_several_languages(reply, claims):
    assert language.claims_change(reply, also_passive=True) == claims


def test_a_file_name_is_found_in_text_without_spaces():
    assert names("请把notes.txt里的时间改一下", "notes.txt")
    assert names("请更新一下用药.txt,谢谢", "用药.txt")
    assert not names("see mynotes.txt", "notes.txt")


def test_a_reply_that_repeats_itself_is_cut_and_asked_again(box):
    run = box.run("The total is being worked out. " * 200, "It is 12.")
    assert run.answer == "It is 12."
    assert "being worked out" not in str(box.model.requests[-1])


def test_a_long_list_is_no_repetition():
    text = "".join(f"- item number {number} is in the cupboard\n" for number in range(200))
    assert not any(repeats_itself(text[:end]) for end in range(500, len(text), 50))


def test_a_dropped_call_is_reported_beside_a_whole_one(box):
    run = box.run([shell("touch a"), {"name": "shell", "arguments": '{"command": "touch'}], "Done.")
    assert "did not run" in box.model.told()[0]
    assert run.status == "done"


def test_one_reply_with_many_bad_calls_counts_once(box):
    assert box.run([call("nonsense")] * 6, "Sorry.").status == "done"


def test_polling_that_makes_progress_is_no_loop(box):
    numbers = itertools.count()

    def poll(_):
        box.write({"log": f"[{next(numbers)}%]"})
        return [shell("true"), shell("echo; cat log")]

    assert box.run(*[poll] * 7, "Finished.").status == "done"


def test_the_last_step_is_announced_and_the_failure_has_a_summary(box):
    run = box.run(shell("echo 1"), shell("echo 2"), max_steps=2)
    assert "One step is left" in box.model.told()[0]
    assert run.status == "failed"
    assert run.reason.endswith("A summary of the work.")


def test_the_to_do_list_outlives_a_cut(box):
    run = box.run(call("todo", items=["[x] sort", "rename the scans"]), shell("true"), "Paused.")
    box.client.compact(run.id)
    box.run("Going on.", continues=run.id)
    assert "rename the scans" in box.events(run, "trimmed")[0].recap


def test_other_agents_names_and_loose_types_are_taken(box):
    box.write(CONF)
    calls = [
        call("Read", file_path="app.conf", limit="1"),
        call("Edit", filePath="app.conf", old_string=80, new_string=81, replace_all="false"),
        call("Bash", cmd="rm other.txt", description="Remove it"),
    ]
    box.run(calls, "Done.")
    assert tree(box.workspace) == {"app.conf": b"name = web\nport = 81\n"}


def test_a_rule_binds_a_call_under_any_name(box):
    box.configure('[permissions]\ndeny = ["shell(rm *)"]')
    box.write(CONF)
    box.run(call("Bash", cmd="rm other.txt"), "It was denied.")
    assert box.model.told()[0].startswith("Error: Denied")


def test_a_fallback_gets_its_own_profile_and_window(box):
    spare = f'[models.spare]\nurl = "{box.model.url}"\ncontext = 4096\nprofile = "plain"'
    box.configure(f'fallback = "spare"\n{spare}')
    run = box.run(Raw(status=503), Raw(delta(content="Here."), delta("stop")))
    assert [brief.profile for brief in box.events(run, "briefed")] == ["standard", "plain"]
    assert run.context.window == 4096
