"""What the model is shown after a stop, a failure, an edited message and an upload."""

import pytest

from appliance.core.errors import ConflictError, UsageError
from tests.box import until
from tests.scripted import Raw, shell
from tests.slow_model import SlowModel


def said(request):
    return [(message["role"], message["content"]) for message in request["messages"][1:]]


def test_a_stop_keeps_the_reply_so_far_and_the_model_is_told(box):
    with SlowModel() as slow:
        box.configure(f'[models.slow]\nurl = "{slow.url}"')
        run = box.client.start("Delete all my notes", model="slow")
        slow.write("I will begin with")
        events = box.client.events(run.id)
        until(lambda: slow.write(".") or next(events).type == "delta")
        events.close()
        box.client.cancel(run.id)
    box.run("Noon.", task="What time is it?", continues=run.id, model="main")
    first, reply, second = said(box.model.requests[-1])
    assert "Delete all my notes" in first[1] and "What time" not in first[1]
    assert reply[0] == "assistant" and reply[1].startswith("I will begin with") and "stopped" in reply[1]
    assert "What time is it?" in second[1] and "The owner stopped your work" in second[1]


def test_a_message_whose_work_failed_is_not_joined_to_the_next(box):
    run = box.run(Raw(status=400), task="Delete all my notes")
    assert run.status == "failed"
    box.run("Noon.", task="What time is it?", continues=run.id)
    assert [role for role, _ in said(box.model.requests[-1])] == ["user", "assistant", "user"]


def test_an_edited_message_takes_the_place_of_the_old_one_and_of_its_staged_work(box):
    run = box.run(shell("touch a"), "Made a.", task="Make a", mode="review")
    box.run(shell("touch b"), "Made b.", task="Make b", continues=run.id)
    second = box.events(run, "asked")[1].seq
    run = box.run(shell("touch c"), "Made c.", task="Make c", continues=run.id, replaces=second)
    assert [change.path for change in run.staged] == ["a", "c"]
    prompt = str(box.model.requests[-1])
    assert "Made a." in prompt and "Make b" not in prompt and "Made b." not in prompt

    with pytest.raises(UsageError, match="no message at event"):
        box.client.start("Again", continues=run.id, replaces=second)
    box.client.apply(run.id)
    with pytest.raises(ConflictError, match="undo them first"):
        box.client.start("Again", continues=run.id, replaces=1)
    box.client.undo(run.id)
    assert box.run("Hello.", task="Say hello", continues=run.id, replaces=1).task == "Say hello"
    assert len(said(box.model.requests[-1])) == 1


def test_the_model_is_told_of_files_sent_to_a_conversation_without_a_folder(box, tmp_path):
    box.write({"receipt.bin": b"\0"}, tmp_path)
    box.client.wait(box.client.start("What is this?", files=[tmp_path / "receipt.bin"]).id)
    assert "sent with this message, in the workspace: receipt.bin" in said(box.model.requests[-1])[0][1]


def test_a_folder_that_is_sent_over_an_earlier_file_is_refused_by_name(box):
    def send(upload, path, **options):
        box.http("PUT", f"/v1/uploads/{upload}", params={"path": path}, content=b"x").raise_for_status()
        return box.http("POST", "/v1/runs", json={"task": "Look.", "upload": upload, **options})

    run = box.client.wait(send("the-first", "notes").json()["id"])
    refused = send("the-second", "notes/a.txt", **{"continue": run.id})
    assert refused.status_code == 400
    assert "notes is a file in this run" in refused.text
