from datetime import date

import pytest

from appliance.client import Client
from tests.box import Box
from tests.real_models import small_embedder
from tests.scripted import call

NOTHING = "(nothing is remembered about that)"


def recall(box, query, client=None, **options):
    client = client or box.client
    box.model.says(call("recall", query=query), "Done.")
    client.wait(client.start("Go.", **options).id)
    return box.model.results()[-1]


def test_a_later_message_of_an_earlier_chat_is_found_with_its_date(box):
    run = box.run("Soup. " * 500, task="What is for dinner?")
    box.run("Filler. " * 300 + "The stopcock is in the cellar.", task="Where is the water main?", continues=run.id)
    found = recall(box, "stopcock")
    assert found.startswith(f"A chat on {date.today()}:\n Task: Where is the water main?")
    assert "in the cellar" in found


def test_nobody_recalls_the_chats_of_another(box):
    box.run("A quokka.", task="What is the present?")
    box.run("A wombat.", task="What is the gift?", person="guest", workspace=None)
    assert (recall(box, "quokka", person="guest"), recall(box, "wombat")) == (NOTHING, NOTHING)
    assert "wombat" in recall(box, "gift", person="guest")


def test_a_key_recalls_only_the_runs_that_it_could_open(box):
    box.run("A quokka.", task="What is the present?")
    with Client(box.client.url, box.key("run")) as client:
        assert recall(box, "quokka", client) == NOTHING


def test_a_chat_that_was_private_at_any_time_is_not_recalled(box):
    run = box.run("A quokka.", memory=False)
    box.run("A quokka, as I said.", continues=run.id, memory=True)
    assert recall(box, "quokka") == NOTHING


def test_a_deleted_chat_is_not_recalled(box):
    run = box.run("A quokka.")
    box.client.search("quokka", runs=True)
    box.client.delete(run.id)
    assert recall(box, "quokka") == NOTHING


def test_an_edited_message_is_not_recalled(box):
    run = box.run("A quokka.")
    box.run("A wombat.", continues=run.id, replaces=1)
    assert recall(box, "quokka") == NOTHING


def test_a_forgotten_fact_does_not_come_back_from_the_chat_that_told_it(box):
    box.run(call("remember", name="gate", text="The code is 4417."), "Noted 4417.", task="The gate code is 4417.")
    box.client.forget("gate")
    assert recall(box, "gate code") == NOTHING


@pytest.mark.slow
def test_with_an_embedder_other_words_find_it(tmp_path):
    box = Box(tmp_path)
    box.configure(f'[embedding]\nmodel = "{small_embedder()}"')
    try:
        box.client.remember("vet", "Doctor Ash looks after our cat when it is ill.")
        box.run("It was Mr Brook.", task="Who was the man who fixed the tap?")
        box.run("Simmer the leeks.", task="How is the soup made?")
        found = recall(box, "plumber")
        assert "Brook" in found and "leeks" not in found
        assert "Doctor Ash" in recall(box, "animal medicine")
    finally:
        box.stop()
        box.model.close()


def test_an_earlier_change_is_recalled_with_what_became_of_it(box):
    def recalled():
        box.run(call("recall", query="quince"), "Seen.")
        return box.model.results()[0].splitlines()[-1].strip()

    box.write({"a.txt": "jam"})
    run = box.run(call("move", source="a.txt", destination="b.txt"), "Moved.", task="File the quince", mode="review")
    assert recalled() == "moved a.txt to b.txt (not applied)"
    box.client.apply(run.id)
    assert recalled() == "moved a.txt to b.txt"
    box.client.undo(run.id)
    assert recalled() == "moved a.txt to b.txt (undone)"
