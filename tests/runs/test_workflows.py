import json

import pytest

from appliance.client import ApplianceError
from tests.box import tree, until
from tests.scripted import shell


@pytest.fixture
def flow(box):
    def run(text, model, task="Go.", **options):
        box.write({"workflows/w.toml": text}, box.home.config)
        box.model.always(lambda body: model(body["messages"][-1]["content"], body))
        return box.run(task=task, workflow="w", **options)

    return run


def test_a_chain_stops_at_its_check_and_a_result_stays_text(box, flow):
    text = """
    [[steps]]
    name = "name"
    prompt = "Name {input} {{input}}"
    check = "grep -q cat /run/appliance/output/name.json"
    [[steps]]
    name = "shout"
    command = ["echo", "{name}!"]
    write = "out.txt"
    """
    run = flow(text, lambda prompt, _: "cat $(touch x) {input}'", task="{name}")
    assert (
        box.model.requests[0]["messages"][-1]["content"] == "Name {name} {input}"
        and "tools" not in box.model.requests[0]
    )
    assert tree(box.workspace) == {"out.txt": b"cat $(touch x) {input}'!\n"} and run.answer.endswith("!")
    assert flow(text, lambda *_: "dog").reason.startswith("step name: its check failed")


def test_sections_votes_and_routing_over_rows(box, flow):
    box.write({"t.csv": "\ufeffBills of May\r\nWho;Sum\r\ngas;1,5\r\n\r\nrent;900\r\n"})
    text = """
    [[steps]]
    name = "sorted"
    each = "rows:t.csv"
    prompt = "Is {item.who} at {item.sum} large?"
    options = ["large", "small"]
    votes = 3
    [[steps]]
    name = "warn"
    each = "sorted"
    when = { "item.result" = "large" }
    prompt = "Warn of {item.item.who}"
    flatten = true
    """

    def model(prompt, body):
        return prompt if "Warn" in prompt else "large" if ("rent" in prompt) == (body["seed"] > 0) else "small"

    run = flow(text, model)
    assert json.loads(run.answer) == ["Warn of rent"] and run.steps == 7
    assert "max_steps" in flow(text, model, max_steps=4).reason and len(box.model.requests) <= 7 + 4


def test_an_orchestrator_hands_out_work_which_parks_and_is_not_done_twice(box, flow):
    box.configure('[permissions]\nask = ["shell(echo two*)"]')
    box.write({"notes/a.md": "one two", "notes/b.txt": "no"})
    text = """
    [[steps]]
    name = "plan"
    each = "files:notes/*.md"
    prompt = "Split {item.text}"
    schema = { type = "array" }
    flatten = true
    [[steps]]
    name = "work"
    each = "plan"
    agent = "default"
    prompt = "Do {item}"
    """

    def model(prompt, _):
        word, *rest = prompt.split("\n\nMessage: ")[-1].splitlines()[0].split()
        return json.dumps(rest) if word == "Split" else shell(f"echo {rest[0]} >> log") if word == "Do" else "Done."

    run = flow(text, model)
    assert run.question and tree(box.workspace).keys() == {"notes/a.md", "notes/b.txt"}
    box.stop()
    assert box.client.wait(box.client.approve(run.id).id).reason is None
    assert (box.workspace / "log").read_text() == "one\ntwo\n" and len(box.model.requests) == 5


def test_a_review_sends_its_objection_back_for_bounded_rounds_and_a_failure_can_be_resumed(box, flow):
    text = '[[steps]]\nname = "poem"\nprompt = "Write."\nreview = "It is short."\nrounds = 2'

    def model(prompt, _):
        if "pass this test" in prompt:
            return json.dumps({"passes": "brief" in prompt, "objection": "too long"})
        return "brief" if "too long" in prompt else "endless"

    assert flow(text, model).answer == "brief"
    assert "after 2 attempts" in flow(text, lambda *_: '{"passes": false}').reason
    run = flow('[[steps]]\nname = "a"\nprompt = "A"\n[[steps]]\nname = "b"\ncommand = ["cat", "late"]', lambda *_: "A")
    box.write({"late": "here"})
    asked = len(box.model.requests)
    assert run.status == "failed" and box.client.wait(box.client.resume(run.id).id).answer == "here"
    assert len(box.model.requests) == asked


def test_a_wrong_file_is_refused_before_a_run_begins(box, flow):
    for step, cause in [
        ('prompt = "{later}"', "no earlier step"),
        ('promt = "x"', "nearest is `prompt`"),
        ('prompt = "x"\ncommand = ["ls"]', "either"),
        ('prompt = "x"\nagent = "nobody"', "no agent"),
        ('prompt = "x"\nmodel = "none"', "no model"),
    ]:
        with pytest.raises(ApplianceError, match=cause):
            flow(f'[[steps]]\nname = "a"\n{step}', None)
    assert box.client.runs() == []


def test_cells_and_empty_results_stay_as_they_are_and_a_step_passed_over_writes_nothing(box, flow):
    box.write({"t.csv": "id,due\n42,TRUE\n43,FALSE\n", "in/a.txt": "", "kept": "k"})
    text = """
    [[steps]]
    name = "ids"
    each = "rows:t.csv"
    when = { "item.due" = true }
    command = ["echo", "no{item.id}"]
    flatten = true
    [[steps]]
    name = "texts"
    each = "files:./in/*.txt"
    command = ["printf", "%s", "{item.text}"]
    [[steps]]
    name = "never"
    each = "ids"
    when = { input = "other" }
    command = ["true"]
    write = "kept"
    [[steps]]
    name = "all"
    command = ["echo", "{ids} {texts}"]
    """
    run = flow(text, None)
    assert (run.answer, run.changes) == ('["no42"] [{"item": "in/a.txt", "result": ""}]', ())


def test_a_check_that_a_restart_cut_short_is_run_again(box):
    box.write(
        {"workflows/w.toml": '[[steps]]\nname = "a"\nprompt = "A"\ncheck = "test -e go || sleep 60"'}, box.home.config
    )
    run = box.client.start("Go.", workspace="files", workflow="w")
    (check,) = until(lambda: box.client.get(run.id).children[1:])
    until(lambda: box.events(box.client.get(check), "tool_started"))
    box.stop()
    box.write({"go": ""})
    assert box.client.wait(run.id).status == "done"
