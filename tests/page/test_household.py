"""Tasks and devices, as the page shows them."""

import pytest
from playwright.sync_api import expect

from tests.box import until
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
