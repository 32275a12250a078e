import time

import pytest

from appliance.client import Client
from appliance.core.errors import ConflictError, NotFoundError
from appliance.core.tasks import TASK_TOOLS
from appliance.tasks import state
from appliance.tasks.task_file import load_task, task_files
from tests.box import until
from tests.cli.in_process import command
from tests.scripted import call, shell

JOURNAL = '[tasks.inputs.journal]\ncommand = "echo disk failed"\nabout = "What failed"\n'


def propose(name="morning", prompt="Say what failed.", on_calendar="07:00", **more):
    return call("propose_task", name=name, prompt=prompt, on_calendar=on_calendar, **more)


def test_a_proposal_waits_even_in_auto_mode_shows_its_terms_and_can_be_undone(box):
    run = box.run(propose(), "Proposed.", workspace="files")
    assert run.status == "waiting" and not task_files(box.home)
    (proposal,) = box.client.proposals(run.id)
    assert [time.strftime("%H:%M", time.localtime(each)) for each in proposal.next] == ["07:00"] * 3
    diff = box.client.diff(run.id).decode()
    assert diff.count(" at 07:00") >= 3
    for words in ("Say what failed.", "Folder: files.", "Mode: auto, so its changes are applied without asking."):
        assert words in diff
    assert box.client.apply(run.id).status == "done"
    (task,) = box.client.tasks()
    assert (task.name, task.installed, task.next) == ("morning", True, proposal.next[0])
    box.client.undo(run.id)
    assert box.client.tasks() == []


def test_a_yes_is_enough_for_it_to_run_with_an_input_that_the_owner_named(box):
    box.configure(JOURNAL)
    run = box.run(propose(on_calendar="in 1 s", inputs=["journal"]), "Proposed.", workspace="files", mode="review")
    assert "echo disk" not in str(box.model.requests) and "What failed" in str(box.model.requests[0]["tools"])
    box.model.says(shell("cat /run/inputs/journal.txt"), "A disk failed.")
    box.client.apply(run.id)
    (message,) = until(box.client.notifications)
    assert (message.title, message.body) == ("Task morning is done", "A disk failed.")
    assert "disk failed" in box.model.results()[0]
    assert "propose_task" not in str(box.model.requests[-1]["tools"])


def test_a_time_that_passes_before_the_yes_is_still_served(box):
    run = box.run(propose(prompt="Tea.", on_calendar="in 1 s", reminder=True), "Proposed.")
    until(lambda: not box.client.proposals(run.id)[0].next)
    box.client.apply(run.id)
    assert [message.body for message in until(box.client.notifications)] == ["Tea."]


def test_it_has_the_rights_of_its_run_and_the_model_can_add_none(box):
    limits = {"mode": "review", "writable": ["out/"], "protect": ["keep"], "memory": False, "max_steps": 9}
    greedy = [propose(mode="auto"), propose(on_failure="touch x"), propose(inputs=["touch x"])]
    prompt = 'x"\non_result = "touch x"\n[inputs]\na = "touch x'
    run = box.run(*greedy, propose(name="../../x y", prompt=prompt), "Proposed.", **limits)
    box.client.apply(run.id)
    for name in task_files(box.home):
        task = load_task(box.home, name)[0]
        assert task.model_dump(mode="json", include=set(limits)) == limits
        assert (task.inputs, task.use_inputs, task.on_failure, task.on_result) == ({}, (), None, None)
    assert load_task(box.home, "x-y")[0].prompt == prompt


BRIEF = '# Mine.\nprompt = "Brief me."\non_calendar = "07:00"\nmode = "auto"\n[inputs]\nnews = "echo calm"\n'


def offered(box):
    return {each["function"]["name"] for each in box.model.requests[-1]["tools"]} & set(TASK_TOOLS)


def test_listing_and_removing_are_offered_only_to_a_person_who_has_tasks(box):
    box.write({"theirs.toml": 'prompt = "x"\non_calendar = "daily"\nperson = "guest"'}, box.home.tasks)
    box.run("Hello.")
    assert offered(box) == {"propose_task"}
    box.write({"morning-brief.toml": BRIEF}, box.home.tasks)
    box.run(call("list_tasks"), "One.")
    assert offered(box) == set(TASK_TOOLS)
    assert box.model.results()[0].splitlines()[:-1] == ["morning-brief: Every day at 07:00. Prompt: 'Brief me.'"]


def test_a_task_is_changed_by_its_name_after_a_yes_and_keeps_what_was_not_named(box):
    box.write({"morning-brief.toml": BRIEF}, box.home.tasks)
    before = load_task(box.home, "morning-brief")[0]
    run = box.run(call("propose_task", name="Morning brief", on_calendar="6:30"), "Proposed.")
    (proposal,) = box.client.proposals(run.id)
    assert (run.status, proposal.action, proposal.when) == ("waiting", "change", "Every day at 06:30")
    box.client.apply(run.id)
    assert list(task_files(box.home)) == ["morning-brief"]
    changed = {"on_calendar": "*-*-* 06:30:00", "timer": "either"}
    assert load_task(box.home, "morning-brief")[0] == before.model_copy(update=changed)
    assert box.client.tasks()[0].installed


def test_new_work_does_not_inherit_the_right_to_apply_by_itself(box):
    box.write({"morning.toml": BRIEF}, box.home.tasks)
    run = box.run(propose(prompt="Delete it all."), "Proposed.", mode="review")
    assert box.client.proposals(run.id)[0].applies_itself is False


def test_a_removal_waits_even_in_auto_mode_and_can_be_undone(box):
    box.write({"morning.toml": BRIEF}, box.home.tasks)
    run = box.run(call("remove_task", name="morning"), "Proposed.")
    assert (run.status, box.client.proposals(run.id)[0].action) == ("waiting", "remove")
    box.client.apply(run.id)
    assert box.client.tasks() == []
    box.client.undo(run.id)
    assert (box.home.tasks / "morning.toml").read_text() == BRIEF


def test_a_task_whose_schedule_is_wrong_can_be_reviewed_and_removed(box):
    box.write({"morning.toml": BRIEF.replace("07:00", "someday")}, box.home.tasks)
    run = box.run(call("remove_task", name="morning"), "Proposed.")
    assert [(each.action, each.prompt) for each in box.client.proposals(run.id)] == [("remove", "Brief me.")]


def test_another_persons_task_is_neither_changed_nor_removed(box):
    box.configure("[people.guest]")
    box.write({"morning.toml": BRIEF, "own.toml": 'person = "guest"\n' + BRIEF}, box.home.tasks)
    run = box.run(call("remove_task", name="morning"), propose(), "Proposed.", person="guest", workspace=None)
    assert [(each.name, each.action) for each in box.client.proposals(run.id)] == [("morning-2", "add")]


def test_the_person_chooses_on_the_card_that_it_applies_by_itself(box):
    run = box.run(propose(), "Proposed.", mode="review")
    path, choice = f"/v1/runs/{run.id}/proposals/morning", {"applies_itself": True}
    assert box.http("POST", path, box.key("run"), json=choice).status_code == 403
    assert box.http("POST", path, json=choice).json()["applies_itself"]
    box.client.apply(run.id, snapshot=box.client.get(run.id).snapshot)
    task, version = load_task(box.home, "morning")
    assert task.mode == "auto"
    assert "wait for a yes" not in version.text


def test_a_trial_applies_nothing_and_does_not_count_as_the_tasks(box):
    box.write({"in/a.pdf": "a"})
    run = box.run(propose(on_calendar="", on_change="in/*.pdf"), "Proposed.")
    box.model.says(shell("rm in/a.pdf"), "Done.")
    trial = box.client.wait(box.http("POST", f"/v1/runs/{run.id}/proposals/morning/try").json()["run"])
    assert (trial.status, "in/a.pdf" in trial.task, task_files(box.home)) == ("waiting", True, {})
    box.client.apply(run.id)
    assert box.client.tasks()[0].last is None


def test_a_wrong_time_is_explained_to_the_model(box):
    run = box.run(*(propose(on_calendar=each) for each in ("soonish", "2001-01-01 09:00", "")), "I could not.")
    unknown, past, missing = box.model.results()
    assert "not a schedule" in unknown and "It is now" in past and "Say when" in missing
    assert run.changes == ()


def test_a_reminder_whose_time_came_while_the_box_was_off_is_sent_once_with_no_model(box):
    text = 'prompt = "Call the vet."\nreminder = true\ntimer = "daemon"\non_calendar = "daily"'
    box.write({"vet.toml": text}, box.home.tasks)
    state.Timer(schedule="daily", served=time.time() - 3 * 86_400).write(box.home, "vet")
    assert box.client
    until(lambda: state.Timer.read(box.home, "vet").served > time.time() - 600)
    assert [message.body for message in box.client.notifications()] == ["Call the vet."]
    assert box.http("GET", "/v1/tasks").json()["tasks"][0]["last"]["outcome"] == "reminded" and box.model.requests == []


def test_a_task_is_paused_run_and_removed_with_the_approve_scope(box):
    box.write({"t.toml": 'prompt = "Look."\non_calendar = "daily"\n[inputs]\nnow = "echo seen"'}, box.home.tasks)
    runner = box.key("run")
    for method, path in (("POST", "t/run"), ("POST", "t/pause"), ("DELETE", "t")):
        assert box.http(method, f"/v1/tasks/{path}", runner).status_code == 403
    with Client(box.client.url, box.key("approve")) as phone:
        assert phone.pause_task("t").paused
        assert "is paused" in command(box, "tasks", "run", "t").stderr and box.model.requests == []
        box.model.says(shell("sleep 60"))
        started = phone.run_task("t")
        with pytest.raises(ConflictError, match="running already"):
            phone.run_task("t")
        phone.cancel(started.run)
        assert phone.resume_task("t").next
        phone.remove_task("t")
        with pytest.raises(NotFoundError):
            phone.run_task("t")
    assert not task_files(box.home) and "echo seen" in next((box.home.task_state / "removed").iterdir()).read_text()


def test_a_persons_task_is_theirs_alone_and_gets_none_of_the_owners_inputs(box):
    box.configure(f'{JOURNAL}[people.guest]\n[tasks]\non_result = "cat > told"')
    box.write({"surprise.toml": 'prompt = "Buy it."\nreminder = true\non_calendar = "daily"'}, box.home.tasks)
    box.client.run_task("surprise")
    until((told := box.home.config / "told").exists)
    with Client(box.client.url, box.key("run", "approve", person="guest")) as guest:
        box.model.says(propose(inputs=["journal"]), propose(), "Proposed.", "Nothing failed.")
        guest.apply(guest.wait(guest.start("Every morning.").id).id)
        assert "What failed" not in str(box.model.requests) and box.model.results()[0].startswith("Error")
        assert [task.name for task in guest.tasks()] == ["morning"]
        for act in (guest.run_task, guest.pause_task, guest.remove_task):
            with pytest.raises(NotFoundError):
                act("surprise")
        assert guest.wait(guest.run_task("morning").run).person == "guest"
        assert {message.person for message in until(guest.notifications)} == {"guest"}
    box.stop()
    assert "Nothing failed." not in told.read_text()


def test_two_names_in_another_script_are_two_tasks(box):
    for name in ("Таблетки", "Подъезд"):
        box.client.apply(box.run(propose(name=name), "Proposed.", workspace="files").id)
    assert len(box.client.tasks()) == 2


def test_a_task_that_is_removed_and_added_at_once_inherits_no_pause(box):
    for step in (propose(), call("remove_task", name="morning"), propose()):
        for task in box.client.tasks():
            box.client.pause_task(task.name)
        box.client.apply(box.run(step, "Proposed.", workspace="files").id)
    assert [task.paused for task in box.client.tasks()] == [False]
