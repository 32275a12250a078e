"""The page says what is so, without a reload."""

import pytest
from playwright.sync_api import expect

from appliance import diagnosis
from appliance.sandbox.process.probe import Probe
from tests.scripted import shell
from tests.slow_model import SlowModel


def test_a_second_device_follows_the_inbox_an_undo_and_its_own_revocation(box, pair):
    laptop = pair("laptop")
    laptop.go("Inbox")
    laptop.shows("Nothing waits for you")
    run = box.run(shell("touch a"), "Made a.", task="Make a", mode="review")
    laptop.shows("Made a.")
    expect(laptop.page.locator(".count")).to_have_text("1")
    laptop.lacks("Nothing waits for you")

    laptop.page.get_by_role("navigation", name="Conversations").get_by_text("Make a").click()
    box.client.apply(run.id)
    expect(laptop.badge).to_have_text("Done")
    expect(laptop.page.locator(".count")).to_have_count(0)
    box.client.undo(run.id)
    expect(laptop.badge).to_have_text("Undone")
    box.run("Later.", task="And now?", continues=run.id)
    laptop.shows("Later.")

    box.http("DELETE", "/v1/devices?name=laptop")
    laptop.shows("its key has been revoked")


def test_a_reply_has_no_hole_after_a_cut_and_is_markdown_as_it_streams(box, pair):
    with SlowModel() as slow:
        box.configure(model=f'url = "{slow.url}"')
        phone = pair()
        phone.send("Count.")
        slow.think("Let me see.")
        slow.write("Here:\n| n |\n|---|\n| one |\n")
        expect(phone.page.locator(".prose td")).to_have_text(["one"])
        phone.lacks("Let me see.")
        phone.link.cut()
        phone.shows("The box cannot be reached")
        slow.write("| two |\n")
        phone.link.mend()
        expect(phone.page.locator(".prose td")).to_have_text(["one", "two"])

        phone.link.cut()
        expect(phone.badge).to_have_text("Unknown")
        slow.write("\n1. Run:\n   ```sh\n   ls\n   ```")
    box.client.wait(box.client.runs()[0].id)
    phone.link.mend()
    expect(phone.badge).to_have_text("Done")
    expect(phone.page.locator(".prose ol li pre")).to_have_text("ls")
    phone.text("Its reasoning").click()
    phone.shows("Let me see.")


def test_a_broken_sandbox_a_dead_model_and_a_stopped_daemon_are_shown(box, pair, monkeypatch):
    with monkeypatch.context() as broken:
        broken.setattr(diagnosis, "probe", lambda: Probe(works=False, remedy="install bubblewrap"))
        phone = pair()
        phone.text("The sandbox is broken").click()
        phone.shows("install bubblewrap")
    phone.shows("Ready")
    box.stop()
    phone.shows("Out of reach")
    phone.lacks("Ready")
    box.model.close()
    box.start()
    phone.shows("Up since")
    phone.shows("The model main is not answering.")


@pytest.mark.slow
def test_a_silent_link_is_noticed_within_seven_seconds(pair):
    phone = pair("phone with a stopped clock")
    phone.go("Inbox")
    phone.page.clock.install()
    phone.page.reload()
    phone.shows("Nothing waits for you")
    phone.link.silent = True
    phone.page.clock.pause_at(phone.page.evaluate("Date.now() / 1000 + 1"))
    phone.page.clock.run_for(7500)
    phone.shows("The box cannot be reached")
