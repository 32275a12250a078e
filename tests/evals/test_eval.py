"""`appliance eval`, against a real daemon and sandbox."""

import json
import threading

import pytest

from appliance.core.errors import UsageError
from tests.box import until
from tests.cli.in_process import command
from tests.scripted import Raw, shell

ASK = """
kind = "question"
task = "What is the pin?"
files."pins.txt" = "phone 4410"
check.answer.has = 4410
"""
EDIT = """
kind = "edit"
task = "Set the port to 90."
files = { "app.conf" = "port = 80", "notes.txt" = "keep" }
check = { may_change = "app.conf", command = "grep -q 90 app.conf" }
"""
FIX = "sed -i s/80/90/ app.conf"


@pytest.fixture
def evaluate(box):
    """In this process, which is quick."""

    def evaluate(*arguments):
        assert box.client
        return command(box, "eval", box.workspace, *arguments)

    box.write({"ask.toml": ASK, "edit.toml": EDIT})
    return evaluate


def test_passes_and_damage_are_reported_beside_the_previous_result(box, evaluate):
    box.model.says("It is 1234.", shell(FIX), "Done.")
    first = json.loads(evaluate("--json").stdout)
    assert [task["faults"] for task in first["tasks"]] == [["the answer lacks 4410"], []]
    assert (first["summary"]["all"]["passed"], first["against"]) == (1, None)
    run = box.client.get(first["tasks"][1]["run"])
    assert (run.mode, run.evidence.check, run.steps) == ("auto", None, 2)
    assert first["summary"]["kinds"]["edit"]["prompt_tokens"] == run.usage.prompt_tokens > 0

    box.model.says(shell("cat pins.txt"), "It is 4410.", shell(f"{FIX}; rm notes.txt"), "Done.")
    second = evaluate("--profile", "plain")
    assert second.exit_code == 0
    assert f"run {box.client.runs()[0].id}  damaged notes.txt" in second.stderr
    assert "model main, profile plain" in second.stdout
    assert "1 of 2 passed (50%), 1 did damage (50%). Of the 1 that failed, 1 ended" in second.stdout
    assert "edit 0/1 (1/1) 1 (0)" in " ".join(second.stdout.split())
    assert "Newly passed: ask\nNewly failed: edit" in second.stdout


def test_a_run_that_fails_or_waits_fails_its_task_and_the_suite_goes_on(box, evaluate):
    box.configure('[permissions]\nask = ["shell(rm *)"]')
    box.write({"idle.toml": EDIT})
    box.model.says(Raw(status=400), shell("rm notes.txt"), "Done.")
    failed, waited, idle = json.loads(evaluate("--json").stdout)["tasks"]
    assert failed["faults"][0].startswith("the run ended failed: ")
    assert waited["faults"][0].startswith("the run ended waiting")
    assert box.client.get(waited["run"]).status == "cancelled"
    assert idle["faults"] == ["the check command exited with 1"]


def test_jobs_run_tasks_at_once(box, evaluate):
    both_asked = threading.Barrier(2, timeout=60)

    def answer_together(_):
        both_asked.wait()
        return "4410"

    box.write({"ask-again.toml": ASK})
    box.model.always(answer_together)
    assert "2 of 2 passed" in evaluate("--kind", "question", "--jobs", 2).stdout


def test_each_task_can_be_given_several_attempts(box, evaluate):
    box.model.always("4410")
    assert "up to 3 attempts: 1 of 1 passed" in evaluate("--only", "ask", "--attempts", 3).stdout
    assert len(box.model.requests) > 1


def test_a_conversation_is_one_run_that_is_judged_by_its_last_answer(box, evaluate):
    box.write({"ask.toml": ASK + 'then = [{ task = "Are you sure?" }]'})
    box.model.says("It is 4410.", "No, it is 1234.")
    (task,) = json.loads(evaluate("--only", "ask", "--json").stdout)["tasks"]
    assert (task["faults"], task["steps"], len(box.client.runs())) == (["the answer lacks 4410"], 2, 1)


@pytest.mark.parametrize("option", ["--model", "--profile"])
def test_a_wrong_name_stops_the_suite_instead_of_scoring_nothing(evaluate, option):
    with pytest.raises(UsageError, match="nonesuch"):
        evaluate(option, "nonesuch")


def test_a_suite_under_nobodys_home_is_not_found(box):
    with pytest.raises(UsageError, match="no suite"):
        command(box, "eval", "~nobody-here/suite")


def test_an_interruption_cancels_the_run_and_the_rest_can_be_resumed(box, evaluate, tmp_path):
    out, client = tmp_path / "out.json", box.client
    box.model.says("4410", shell("sleep 100"))
    process = box.popen("eval", box.workspace, "--out", out)
    until(lambda: len(box.model.requests) == 2 or process.poll() is not None)
    process.terminate()
    report, _ = process.communicate(timeout=60)
    assert process.returncode == 130
    assert "1 of 1 passed" in report
    assert [run.status for run in client.runs()] == ["cancelled", "done"]

    box.model.says(shell(FIX), "Done.")
    assert "2 of 2 passed" in evaluate("--out", out, "--resume").stdout
    assert len(client.runs()) == 3
    assert [task["name"] for task in json.loads(out.read_text())["tasks"]] == ["ask", "edit"]
    assert "Newly failed: none" in evaluate("--out", out, "--resume", "--against", out).stdout
