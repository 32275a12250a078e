import itertools

import pytest

from appliance.core.chat import Reply
from appliance.core.repetition import repeats_itself
from appliance.inference.upstream import Upstream
from tests.box import tree
from tests.scripted import Raw, call, delta, shell

CONF = {"app.conf": "name = web\nport = 80\n", "other.txt": "unrelated words\n"}


def test_an_edit_that_fits_several_places_is_told_where_each_is(box):
    box.write({"heat.ini": "[hall]\nday = 18\nnight = 16\n[attic]\nday = 19\nnight = 16\n"})
    box.run(call("edit_file", path="heat.ini", old="night = 16", new="night = 17"), "It is unclear.", "I cannot.")
    assert "line 3 (under [hall]): night = 16\nline 6 (under [attic]): night = 16" in box.model.told()[0]


def test_a_command_says_that_it_succeeded_and_what_it_changed(box):
    box.write(CONF)
    box.run(shell("true"), shell("sed -i s/80/81/ app.conf; rm other.txt"), shell("exit 3"), "Done.", task="Tidy up")
    quiet, changing, failing = box.model.told()
    assert "succeeded" in quiet and "No file changed" in quiet
    assert "deleted other.txt; modified app.conf" in changing
    assert "-port = 80\n+port = 81" in changing
    assert "Tidy up" not in changing
    assert failing.startswith("Error")


@pytest.mark.parametrize("table", ["in/pets.csv", "pets.csv", "pets", '"pets.csv"', "'in/pets.csv'"])
def test_a_query_may_name_the_file_in_place_of_the_table(box, table):
    box.write({"in/pets.csv": "origin,n\nfrom pets.csv,2\nshop,5\n"})
    sql = f"select sum(n) as n from {table} where origin = 'from pets.csv'"
    box.run(call("query_table", path="in/pets.csv", sql=sql), "Two.")
    assert box.model.told()[0].splitlines()[0] == "n = 2"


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


def test_a_false_claim_stands_beside_the_programs_account(box):
    box.write(CONF)
    run = box.run("I have updated the port.", task="Use port 81")
    assert (run.status, run.answer, run.account) == ("done", "I have updated the port.", "No file was changed.")


def test_a_translation_is_never_forced_into_a_file(box, embedded):
    box.write(letter := {"brief.txt": b"Ich bin nach Berlin gezogen."})
    run = box.run("I have moved to Berlin.", task="Translate brief.txt")
    assert (run.answer, len(box.model.requests), tree(box.workspace)) == ("I have moved to Berlin.", 1, letter)


WRITTEN = 'I will run read_file(path="app.conf") and then tell you.'


@pytest.fixture
def writes_a_call(monkeypatch):
    generate = Upstream.generate

    async def noticing(self, request):
        async for piece in generate(self, request):
            is_it = isinstance(piece, Reply) and piece.message.content == WRITTEN
            yield piece.model_copy(update={"written_call": "read_file"}) if is_it else piece

    monkeypatch.setattr(Upstream, "generate", noticing)


def test_an_embedded_model_may_make_the_call_that_it_only_wrote_out(box, embedded, writes_a_call):
    box.write(CONF)
    box.model.side_reply = '"run"'
    run = box.run(WRITTEN, call("read_file", path="app.conf"), "It is 80.")
    assert (run.answer, run.steps) == ("It is 80.", 2)
    assert WRITTEN not in str(box.model.requests[-1]["messages"])


def test_an_embedded_model_may_let_a_written_call_stand(box, embedded, writes_a_call):
    box.model.side_reply = '"example"'
    assert (box.run(WRITTEN).answer, len(box.model.requests), len(box.model.side_requests)) == (WRITTEN, 1, 1)


def test_a_servers_plain_reply_is_always_the_answer(box, writes_a_call):
    assert (box.run(WRITTEN).answer, len(box.model.requests)) == (WRITTEN, 1)


def test_a_reply_that_goes_round_in_a_circle_is_cut_and_asked_again(box):
    run = box.run("The total is being worked out. " * 400, "It is 12.")
    assert run.answer == "It is 12."
    assert "being worked out" not in str(box.model.requests[-1])


@pytest.mark.parametrize(
    "text",
    [
        "".join(f"- item number {number} is in the cupboard\n" for number in range(300)),
        "I will not talk in class.\n" * 100,
        "".join(f"value_{number} = {number**3}\n" for number in range(200)) * 2,
    ],
    ids=["a long list", "lines", "a program given twice"],
)
def test_text_that_only_looks_alike_is_no_circle(text):
    assert not any(repeats_itself(text[:end]) for end in range(500, len(text), 50))


def test_work_that_goes_well_is_not_stopped_at_fifty_steps(box):
    run = box.run(*(call("note", text=f"fact {number}") for number in range(60)), "Finished.")
    assert (run.status, run.steps) == ("done", 61)


@pytest.mark.parametrize(
    "step",
    [
        lambda number: call("read_file", path=f"missing-{number}.txt"),
        lambda number: call("grep", pattern=f"absent{number}"),
        lambda number: shell(f"cat missing-{number}.txt"),
        lambda number: call("edit_file", path="app.conf", old=f"8{number % 2}", new=f"8{1 - number % 2}"),
    ],
    ids=["missing files", "empty searches", "failing commands", "back and forth"],
)
def test_a_run_that_gets_nowhere_is_stopped(box, step):
    box.configure("[limits]\nmax_idle_steps = 3")
    box.write(CONF)
    run = box.run(*map(step, range(20)))
    assert run.reason_code == "max_idle_steps"
    assert run.steps <= 5


def test_the_last_step_is_announced_and_no_side_call_follows(box):
    run = box.run(shell("echo 1"), shell("echo 2"), max_steps=2)
    assert "One step is left" in box.model.told()[0]
    assert (run.reason_code, box.model.side_requests) == ("max_steps", [])


def test_after_a_cut_a_move_is_recalled_as_a_move(box):
    box.write(CONF)
    run = box.run(call("move", source="other.txt", destination="old/"), shell("true"), "Moved.", mode="review")
    box.client.compact(run.id)
    recap = box.events(run, "trimmed")[0].recap
    assert "moved other.txt to old/other.txt" in recap
    assert "deleted" not in recap


def test_what_was_written_of_a_reply_that_broke_off_is_kept(box):
    run = box.run(Raw(delta(content="Half a sen"), done=False), "A whole one.")
    assert [event.unfinished for event in box.events(run, "resumed")] == ["Half a sen"]


def test_a_conversation_goes_on_after_its_model_is_renamed(box):
    run = box.run("Hello.")
    box.stop()
    box.home.config_file.write_text(box.home.config_file.read_text().replace("models.main", "models.renamed"))
    run = box.run("Again.", continues=run.id)
    assert (run.answer, run.model) == ("Again.", "renamed")


def test_an_earlier_change_does_not_back_up_a_later_claim(box):
    run = box.run(shell("echo a > todo.txt"), "Added.")
    run = box.run("I added b too.", task="Add b", continues=run.id)
    assert run.account.startswith("No file was changed for this message.")
