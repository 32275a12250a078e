"""What a person chose or typed is neither lost nor changed."""

import pytest
from playwright.sync_api import expect

from tests.box import tree, until
from tests.scripted import Raw, delta, shell
from tests.slow_model import SlowModel


def attach(device, name, content=b"text"):
    device.page.locator("input[multiple]").set_input_files({"name": name, "mimeType": "text/plain", "buffer": content})


@pytest.mark.slow
def test_a_chosen_mode_lasts_as_long_as_its_draft(box, pair):
    box.write({"notes.txt": "Keep."})
    run = box.run("Ready.", workspace="files")
    phone = pair()
    phone.open(f"chat/{run.id}")
    phone.shows("Ready.")
    phone.choose("Mode", "Read only")
    phone.type("Message", "Delete my notes.")
    phone.go("Inbox")
    box.run("Still here.", continues=run.id, mode="auto")
    phone.page.reload()
    phone.open(f"chat/{run.id}")
    phone.shows("Still here.")
    box.model.says(shell("rm notes.txt"), "I cannot.")
    phone.tap("Send")
    phone.shows("I cannot.")
    expect(phone.badge).to_have_text("Done")
    assert tree(box.workspace) == {"notes.txt": b"Keep."}


@pytest.mark.slow
def test_a_failed_upload_is_tried_again_and_can_be_sent_alone(box, pair):
    phone = pair()
    phone.link.loses = b"PUT /v1/uploads"
    attach(phone, "list.txt", b"eggs")
    phone.shows("The box cannot be reached")
    phone.link.mend()
    box.model.says(shell("cat list.txt"), "Read.")
    phone.tap("Retry list.txt")
    phone.tap("Send")
    phone.shows("Read.")
    assert box.model.results() == ["eggs"]


def test_a_message_whose_answer_was_lost_leaves_the_draft_with_its_files(box, pair):
    phone = pair()
    attach(phone, "bill.txt")
    phone.link.loses = b"POST /v1/runs "
    phone.type("Message", "Pay the bill.")
    phone.tap("Send")
    expect(phone.badge).to_have_text("Done")
    phone.link.mend()
    expect(phone.page.locator(".attachment")).to_have_count(0)
    phone.send("Thanks.", "Gladly.")
    phone.shows("Gladly.")
    assert (len(box.client.runs()), len(box.model.requests)) == (1, 2)


@pytest.mark.slow
def test_documents_mode_takes_no_attachment(pair):
    phone = pair()
    attach(phone, "bill.txt")
    phone.choose("Mode", "Documents")
    phone.type("Message", "How much?")
    phone.shows("Documents reads only the library")
    expect(phone.button("Send")).to_be_disabled()
    expect(phone.button("Attach files")).to_have_count(0)


@pytest.mark.slow
def test_what_was_written_outlasts_stop_and_resume(box, pair):
    with SlowModel() as slow:
        box.configure(model=f'url = "{slow.url}"')
        phone = pair()
        phone.send("Tell a story.")
        slow.write("Once upon")
        phone.shows("Once upon")
        phone.tap("Stop")
        expect(phone.badge).to_have_text("Stopped")
    box.configure()
    box.model.says("The end.")
    phone.tap("Resume")
    phone.shows("The end.")
    phone.shows("Once upon")


@pytest.mark.slow
def test_what_was_written_outlasts_a_broken_stream(box, pair):
    run = box.run(Raw(delta(content="Half a thought"), done=False), "A whole one.")
    phone = pair()
    phone.open(f"chat/{run.id}")
    phone.shows("A whole one.")
    phone.shows("Half a thought")


@pytest.mark.slow
def test_a_refusal_that_fails_to_send_keeps_its_comment(box, pair):
    box.configure('[permissions]\nask = ["shell(rm *)"]')
    box.run(shell("rm -f a"))
    phone = pair()
    phone.go("Inbox")
    phone.shows("commands that begin with “rm”")
    phone.lacks("shell(")
    phone.tap("Refuse")
    phone.type("Why, or what to do instead (optional)", "Keep it.")
    phone.link.cut()
    phone.confirm("Refuse")
    expect(phone.page.locator(".toast")).to_contain_text("cannot be reached")
    phone.link.mend()
    phone.confirm("Refuse")
    assert "Keep it." in until(box.model.told)[0]


@pytest.mark.slow
def test_a_conversation_outlives_the_renaming_of_its_model(box, pair):
    run = box.run("Hello.", workspace="files")
    box.home.config_file.write_text(box.home.config_file.read_text().replace("models.main", "models.other"))
    phone = pair()
    phone.open(f"chat/{run.id}")
    phone.send("And now?", "Still here.")
    phone.shows("Still here.")


@pytest.mark.slow
def test_a_spoken_message_goes_into_the_draft(pair):
    phone = pair()
    # The speech model is the one part that is faked.
    phone.page.route(
        "**/v1/transcriptions",
        lambda route: route.fulfill(
            json={"text": "buy milk"} if route.request.post_data_buffer else {"available": True}
        ),
    )
    phone.page.reload()
    phone.type("Message", "Please")
    with phone.page.expect_file_chooser() as recorder:
        phone.tap("Speak a message")
    recorder.value.set_files({"name": "voice.m4a", "mimeType": "audio/mp4", "buffer": b"sound"})
    expect(phone.page.get_by_label("Message", exact=True)).to_have_value("Please buy milk")
    phone.page.unroute("**/v1/transcriptions")
