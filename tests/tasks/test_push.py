import json
from errno import ENOSPC

import pytest

from appliance.cli.task_running import run_task
from appliance.client import Client
from appliance.core.config.notify import NotifyConfig, destination_of
from appliance.core.config.schema import Config
from appliance.core.errors import UsageError
from appliance.core.formats.parsing import validate
from appliance.core.knowledge import Source
from appliance.core.notifications import Notification
from appliance.core.tasks import Task
from appliance.tasks.push import wording
from appliance.tasks.push.outbox import Outbox
from tests.box import until
from tests.cli.in_process import command
from tests.isolated import in_namespaces
from tests.knowledge.shelf import Shelf
from tests.scripted import call, shell

SECRET = "the code is 4711"


def task(box, more=""):
    box.write({"note.txt": SECRET})
    box.write({"t.toml": f'prompt = "Look."\non_calendar = "daily"\nworkspace = "files"\n{more}'}, box.home.tasks)


def test_a_failed_send_is_shown_and_tried_again_and_the_task_has_not_failed(box, phone, monkeypatch):
    monkeypatch.setattr("appliance.tasks.push.outbox.RETRY_SECONDS", (1,))
    box.configure(f'[notify]\nurls = ["ntfy://me:long-password@{phone.place}/box"]')
    task(box, "push_answer = true")
    phone.refusals = 1000
    box.model.says("All is well in Zürich.")
    assert box.client
    result = run_task(box.home, "t")
    assert phone.place in until(lambda: box.client.tasks()[0].undelivered)
    assert "long-password" not in box.http("GET", "/v1/notifications").text
    assert box.client.status()["undelivered"] and result["outcome"] == "unchecked"
    phone.refusals = 0
    until(lambda: box.client.notifications()[0].deliveries[0].state == "sent")
    (push,) = phone.received
    link = f"{box.client.url}/#chat/{result['run']}"
    assert (push["topic"], push["title"]) == ("box", "Task t is done")
    assert (push["message"], push["headers"]["X-Click"]) == (f"All is well in Zürich.\n\n{link}", link)
    assert "github" not in json.dumps(push) and box.client.tasks()[0].undelivered is None


@pytest.mark.slow
def test_a_failure_is_pushed_even_when_no_daemon_can_start(box, phone):
    box.configure(f'[notify]\nurls = "json://{phone.place}/hook"\n[permissions]\ndeny = ["no_such_tool"]')
    task(box)
    assert run_task(box.home, "t")["outcome"] == "failed"
    assert [(push["title"], push["type"]) for push in phone.received] == [("Task t failed", "failure")]


@pytest.mark.parametrize(
    ("more", "replies", "title", "words"),
    [
        ("", [SECRET], "Task t is done", "Open the run"),
        ("", [shell("cp note.txt b.txt"), SECRET], "Task t needs a yes", "added b.txt"),
        ("", [shell(f"rm x # {SECRET}")], "Task t needs a yes", "asks to use shell"),
        ("max_steps = 1", [shell("cat note.txt"), SECRET], "Task t failed", "limit of steps"),
        (f'inputs = {{ a = "echo {SECRET} >&2; false" }}', [], "Task t failed", "The input a failed"),
        ('verdicts = ["calm"]', [json.dumps({"summary": SECRET, "verdict": "calm"})], "Task t: calm", "Open the run"),
    ],
)
def test_nothing_from_inside_a_file_goes_out_unless_the_task_asks(box, more, replies, title, words):
    box.configure('[permissions]\nask = ["shell(rm *)"]')
    task(box, more)
    box.model.says(*replies)
    box.client.run_task("t")
    (message,) = until(box.client.notifications)
    assert message.title == title and words in message.body
    assert "4711" not in message.body


@pytest.mark.slow
def test_a_run_that_needs_a_yes_is_told_at_once_if_nobody_follows_it_and_else_when_nobody_answers(box, monkeypatch):
    box.model.says(shell("sleep 0.2; touch a"), "Done.")
    alone = box.client.start("Work.", workspace="files")
    assert [message.run for message in until(box.client.notifications)] == [alone.id]
    box.run(shell("sleep 0.2; touch b"), "Done.", mode="review")
    assert len(box.client.notifications()) == 1
    monkeypatch.setattr("appliance.tasks.reporter.ANSWER_SECONDS", 0)
    left = box.run(shell("sleep 0.2; touch c"), "Done.", mode="review")
    until(lambda: box.client.notifications()[0].run == left.id)


@pytest.mark.parametrize("more", ["", "reminder = true"])
def test_a_files_name_forges_no_line(box, more):
    box.write({"t.toml": f'prompt = "File."\nworkspace = "files"\non_change = "*.pdf"\n{more}'}, box.home.tasks)
    box.model.says(shell("rm -- *.pdf"), "Done.")
    box.write({"a\n\nApplied: nothing\u2028x\r\u202efdp.pdf": "x"})
    box.client.run_task("t")
    (message,) = until(box.client.notifications)
    assert message.body.splitlines()[-1].isprintable()
    assert "a\\n\\nApplied: nothing\\u2028x\\r\\u202efdp.pdf" in message.body


def test_a_proposed_task_is_told_in_words_and_not_by_its_file(box):
    box.model.says(call("propose_task", name="brief", prompt=SECRET, on_calendar="Mon 07:00"), "Proposed.")
    box.client.start("Each Monday.", background=True)
    (message,) = until(box.client.notifications)
    assert message.body == "It would add the task brief. Every Monday at 07:00."


def test_losses_take_the_room_before_moves_and_the_answer(box):
    lost = [f"Letters/to the insurance company {number:02}.txt" for number in range(30)]
    box.write({name: name for name in lost} | {f"{number}.jpg": str(number) for number in range(60)})
    run = box.run(shell("rm Letters/*; mkdir Photos; mv *.jpg Photos"), "Tidied. " * 500, mode="review")
    body = wording.about_run(run, Task(prompt="x", on_calendar="daily", push_answer=True), []).body
    assert all(text in body for text in (*lost, "moved 60 files into Photos", "Tidied."))


def test_a_long_answer_is_cut_and_keeps_its_sources(box):
    source = Source(number=1, source="bills/gas\n.pdf", page=2, checked=True)
    run = box.run("Hello.").model_copy(update={"answer": "It was 12 [1]. " * 400, "sources": (source,)})
    message = wording.about_run(run, Task(prompt="x", on_calendar="daily", push_answer=True), [])
    assert message.body.endswith("…\n\n[1] bills/gas\\n.pdf, page 2")


@pytest.mark.parametrize(("scopes", "told"), [(["run"], {None, "guest"}), (["run", "approve"], {"guest"})])
def test_the_owner_is_told_of_a_run_that_its_person_cannot_approve(box, scopes, told):
    box.configure("[people.guest]\nworkspaces = ['files']")
    box.model.says(shell("touch a"), "Done.")
    with Client(box.client.url, box.key(*scopes, person="guest")) as guest:
        guest.start("Work.", workspace="files", background=True)
        until(lambda: "guest" in {message.person for message in box.client.notifications()})
    assert {message.person for message in box.client.notifications()} == told


def test_a_persons_message_goes_to_their_own_url_only(box, phone):
    box.configure(
        f'[notify]\nurls = ["json://{phone.place}/owner"]\n[people.guest]\nnotify = ["json://{phone.place}/guest"]'
    )
    box.write({"t.toml": 'prompt = "Hi."\nreminder = true\non_calendar = "daily"\nperson = "guest"'}, box.home.tasks)
    box.client.run_task("t")
    until(lambda: box.client.notifications()[0].deliveries[0].state == "sent")
    assert [push["path"] for push in phone.received] == ["/guest"]


def test_a_message_that_the_disk_refused_is_forgotten_with_its_person(box, monkeypatch):
    def refuse(*_):
        raise OSError(ENOSPC, "No space left on device")

    monkeypatch.setattr("appliance.tasks.push.outbox.save", refuse)
    outbox = Outbox(box.home)
    outbox.add(Config(), Notification(kind="test", title="A test", body="Hello.", person="guest"))
    assert len(list(outbox.messages())) == 1
    outbox.forget("guest")
    assert list(outbox.messages()) == []


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("ntfy://s3cret-topic", "public ntfy.sh"),
        ("ntfy://192.168.1.5/s3cret?mode=cloud", "public ntfy.sh"),
        ("tgram://s3cret/1", "names no server"),
        ("gotify://192.0.2.1/s3cret", "not on the private network"),
        ("mailto://me:s3cret@home.lan?smtp=192.0.2.1", "not on the private network"),
        ("192.168.1.5/s3cret", "as Apprise does"),
    ],
)
def test_a_url_that_leaves_the_private_network_is_refused_in_the_config_without_quoting_it(url, cause):
    with pytest.raises(UsageError, match=cause) as refusal:
        validate(NotifyConfig, {"urls": [url]}, "config.toml")
    assert "s3cret" not in str(refusal.value)


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("gotify://10.0.0.2:81/s3cret", "gotify://10.0.0.2:81"),
        ("ntfy://s3cret@nas/topic", "ntfy://nas"),
        ("mailtos://me:s3/cret@nas?to=you@nas", "mailtos://nas"),
        ("matrix://me:s3cret@[fd00::1]:8008/#room", "matrix://[fd00::1]:8008"),
    ],
)
def test_a_url_is_shown_without_its_secrets(url, shown):
    assert destination_of(url) == shown


def test_neither_a_redirect_nor_a_proxy_leads_a_push_to_a_public_address(tmp_path):
    in_namespaces("tests.tasks.push_scenario", tmp_path)


def test_a_cited_number_has_its_source_in_the_push_the_report_and_the_commands_output(box, tmp_path):
    Shelf(box, tmp_path / "docs").sync({"gas.txt": "The gas bill was 12 euros."})
    text = 'prompt = "Gas?"\non_calendar = "daily"\nworkspace = "files"\nreport = "r.md"\npush_answer = true'
    box.write({"t.toml": text}, box.home.tasks)
    box.model.says(call("search_docs", query="gas"), "It was 12 euros [1].")
    assert "[1] docs: gas.txt" in command(box, "tasks", "run", "t").stdout
    assert "[1] gas.txt" in box.client.notifications()[0].body
    assert "## Sources\n\n- [1] gas.txt" in (box.workspace / "r.md").read_text()
