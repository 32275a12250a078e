"""Tasks, fields and people, as the page shows them."""

import json

import pytest
from playwright.sync_api import expect

from tests.knowledge.shelf import Shelf
from tests.scripted import call
from tests.slow_model import SlowModel


def test_a_task_is_asked_for_run_read_paused_and_removed(box, pair):
    with SlowModel() as slow:
        phone = pair()
        proposal = call("propose_task", name="digest", prompt="Sum up the day.", on_calendar="07:00")
        phone.send("Every morning, sum up the day.", proposal, "Proposed.")
        phone.shows("Task: digest")
        phone.shows("its changes wait for a yes")
        phone.tap("Apply")
        phone.shows("1 change applied")
        box.configure(model=f'url = "{slow.url}"')
        phone.go("Tasks")
        phone.tap("Run now")
        badge = phone.page.get_by_role("region", name="digest").locator(".badge")
        expect(badge).to_have_text("Working")
        slow.write("# The day\n\nAll was well.")
        slow.finish()
        expect(badge).to_have_text("Unchecked")
    phone.page.get_by_role("link", name="Report").click()
    expect(phone.page.locator(".prose h1")).to_have_text("The day")
    phone.page.go_back()
    phone.tap("Pause")
    expect(badge).to_have_text("Paused")
    phone.tap("Remove")
    phone.confirm("Remove")
    phone.shows("No tasks yet")
    assert box.client.tasks() == []


@pytest.mark.slow
def test_unread_files_are_named_and_a_field_is_corrected(box, pair, tmp_path):
    shelf = Shelf(box, tmp_path / "docs")
    shelf.configure('[collections.docs.fields]\ntotal = { type = "number" }')
    box.model.always(json.dumps({"total": "200"}))
    shelf.sync({"tyres.txt": "Tyres 200\nTotal 240", "song.mp3": b"ID3\0"})
    phone = pair()
    phone.go("Library")
    phone.text("1 file without text").click()
    phone.shows("song.mp3")
    phone.text("Table of total").click()
    phone.tap("200")
    phone.shows("Tyres 200")
    phone.page.get_by_label("Value").fill("240")
    phone.confirm("Save")
    expect(phone.page.get_by_role("img", name="Corrected")).to_be_visible()
    assert [row["total"] for row in box.client.query("select total from docs").rows] == [240]
