"""Tasks and devices, as the page shows them."""

import pytest
from playwright.sync_api import expect

from tests.box import until
from tests.scripted import Raw, call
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
        phone.shows("Every day at 07:00")
        phone.tap("Run now")
        badge = phone.page.get_by_role("region", name="digest").locator(".badge")
        expect(badge).to_have_text("Working")
        slow.write("# The day\n\nAll was well.")
        slow.finish()
        expect(badge).to_have_text("Done")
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
def test_a_revoked_phone_pairs_again_and_a_further_pairing_ends_the_old_key(box, pair):
    phone = pair()
    phone.page.goto("about:blank")
    box.http("DELETE", "/v1/devices?name=phone")
    phone.pair("again")
    key = phone.page.evaluate("localStorage.getItem('key')")
    assert box.http("GET", "/v1/status", key).json()["key"]["name"] == "again"
    phone.pair("other")
    until(lambda: box.http("GET", "/v1/status", key).status_code == 401)


@pytest.mark.slow
def test_a_person_lets_a_task_apply_by_itself_and_dismisses_a_file_that_it_owes(box, pair):
    proposal = call("propose_task", name="inbox", prompt="File it.", on_change="*.pdf")
    run = box.run(proposal, "Proposed.", mode="review", workspace="files")
    phone = pair()
    phone.open(f"chat/{run.id}")
    by_itself = phone.page.get_by_label("Let it apply its changes")
    by_itself.click()
    until(lambda: box.client.proposals(run.id)[0].applies_itself)
    phone.tap("Apply")
    phone.shows("1 change applied")
    assert box.client.tasks()[0].mode == "auto"
    box.model.always(Raw(status=400))
    box.write({"scan.pdf": "x"})
    until(lambda: box.client.tasks()[0].failures)
    phone.go("Tasks")
    phone.text("1 file still to deal with").click()
    phone.tap("Dismiss scan.pdf")
    phone.confirm("Dismiss")
    phone.lacks("still to deal with")
    assert box.client.tasks()[0].owed == ()
