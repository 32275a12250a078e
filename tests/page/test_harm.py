"""Ordinary taps that must not lose a file or a fact, or do a thing twice."""

import pytest
from playwright.sync_api import expect

from tests.box import tree, until
from tests.scripted import call, shell
from tests.slow_model import SlowModel


def test_a_conversation_keeps_its_mode_whatever_another_is_started_with(box, pair):
    box.write({"notes.txt": "Keep."})
    phone = pair()
    phone.choose("Folder", "files")
    phone.choose("Mode", "Read only")
    phone.send("Look around.", "Seen.")
    phone.shows("Seen.")
    phone.page.get_by_role("link", name="New chat").click()
    phone.shows("What shall we do?")
    phone.choose("Mode", "Auto apply")
    phone.send("Say hello.", "Hello there.")
    phone.shows("Hello there.")
    phone.go("History")
    phone.text("Look around.").click()
    phone.shows("files · Read only · main")
    phone.send("Delete my notes.", shell("rm notes.txt"), "I cannot.")
    phone.shows("I cannot.")
    expect(phone.badge).to_have_text("Done")
    assert tree(box.workspace) == {"notes.txt": b"Keep."}


def test_a_second_tap_on_approve_approves_nothing_else(box, pair):
    box.configure('[permissions]\nask = ["shell(rm *)"]')
    other, first = (box.run(shell(f"rm -f {name}"), task=f"Remove {name}") for name in ("other", "first"))
    box.model.says(shell("rm -f second"))
    phone = pair()
    phone.go("Inbox")
    expect(phone.button("Approve")).to_have_count(2)
    # Both taps are timed in the page, where a busy machine cannot put more than a second between them.
    phone.button("Approve").first.and_(phone.page.locator(":enabled")).evaluate(
        """async button => {
            const { x, y } = button.getBoundingClientRect();
            button.click();
            await new Promise(resolve => setTimeout(resolve, 1000));
            document.elementFromPoint(x + 9, y + 9).closest("button")?.click();
        }"""
    )
    phone.shows("rm -f second")
    assert [len(box.events(run, "approval_answered")) for run in (first, other)] == [1, 0]

    phone.tap("Refuse")
    phone.type("Why, or what to do instead (optional)", "Keep that one.")
    phone.confirm("Refuse")
    phone.shows("This no longer waits for you.")
    assert "Keep that one." in until(lambda: box.model.told()[1:])[0]


def test_stop_keeps_the_reply_so_far_and_the_next_message_stands_alone(box, pair):
    with SlowModel() as slow:
        box.configure(f'[models.slow]\nurl = "{slow.url}"')
        phone = pair()
        phone.choose("Model", "slow")
        phone.send("Delete all my notes")
        slow.write("I will begin with")
        phone.shows("I will begin with")
        phone.tap("Stop")
        expect(phone.badge).to_have_text("Stopped")
    phone.choose("Model", "main")
    phone.send("What time is it?", "Noon.")
    phone.shows("Noon.")
    phone.shows("I will begin with")
    _, first, reply, second = box.model.requests[-1]["messages"]
    assert "What time" not in first["content"]
    assert (reply["role"], "stopped" in reply["content"], "What time" in second["content"]) == ("assistant", True, True)


@pytest.mark.slow
def test_a_send_whose_answer_was_lost_runs_once_even_after_a_reload(box, pair):
    phone = pair()
    phone.page.route("**/v1/sent?*", lambda route: route.abort())
    phone.link.loses = b"POST /v1/runs "
    phone.type("Message", "Pay the bill.")
    phone.tap("Send")
    phone.shows("The box cannot be reached")
    phone.link.mend()
    phone.page.unroute("**/v1/sent?*")
    phone.page.reload()
    expect(phone.badge).to_have_text("Done")
    assert (len(box.client.runs()), len(box.model.requests)) == (1, 1)


def test_apply_needs_the_changes_to_be_seen_and_discard_and_undo_ask_first(box, pair):
    box.write({"plan b/list.txt": "tent\n"})
    run = box.run(shell("echo rope >> 'plan b/list.txt'; seq 300 > long.txt"), "Done.", mode="review")
    phone = pair()
    phone.link.loses = b"/review/diff"
    phone.open(f"chat/{run.id}")
    expect(phone.text("This change could not be shown")).to_have_count(2)
    expect(phone.button("Discard")).to_be_enabled()
    expect(phone.button("Apply")).to_be_disabled()

    phone.link.mend()
    phone.page.reload()
    expect(phone.page.locator(".change-name strong")).to_have_text(["long.txt", "plan b/list.txt"])
    phone.shows(f"In {box.workspace}")
    phone.tap("Discard")
    phone.confirm("Cancel")
    phone.tap("Apply")
    phone.shows("1 change has not been shown in full.")
    phone.confirm("Cancel")
    phone.tap("Show all 300 lines")
    phone.tap("Apply")
    phone.shows("2 changes applied")
    phone.tap("Undo")
    assert (box.workspace / "long.txt").exists()
    phone.confirm("Undo")
    expect(phone.badge).to_have_text("Undone")
    assert tree(box.workspace) == {"plan b/list.txt": b"tent\n"}


@pytest.mark.slow
def test_files_can_be_chosen_and_a_conflict_redone(box, pair):
    box.write({"a.txt": "a\n", "scan.txt": "A bill.\n"})
    steps = (shell("echo more >> a.txt; echo b > b.txt"), call("move", source="scan.txt", destination="bill.txt"))
    run = box.run(*steps, "Done.", mode="review", workspace="files")
    box.write({"a.txt": "mine\n"})
    phone = pair()
    phone.open(f"chat/{run.id}")
    phone.shows("scan.txt → bill.txt")
    phone.shows("It cannot be applied")
    phone.page.get_by_label("Choose b.txt").uncheck()
    phone.tap("Apply 1 of 3")
    phone.shows("1 change applied")
    box.model.says(shell("echo more >> a.txt"), "Redone.")
    phone.tap("Redo on the current files")
    phone.confirm("Redo")
    phone.tap("Apply")
    phone.shows("2 changes applied")
    assert tree(box.workspace) == {"a.txt": b"mine\nmore\n", "bill.txt": b"A bill.\n"}


def test_a_fact_is_never_replaced_in_silence_and_a_correction_keeps_its_expiry(box, pair):
    box.client.remember("Car", "It is red.", expires="2999-01-01")
    box.client.remember("A+ blood", "Mine.")
    phone = pair()
    phone.open("library/memory")
    phone.tap("Remember")
    phone.type("Name", "car")
    phone.type("Fact", "Theirs.")
    phone.tap("Save")
    phone.shows("already a fact named car, which says: It is red.")
    phone.type("Name", "A- blood")
    phone.tap("Save")
    phone.page.get_by_role("region", name="Car").get_by_label("Edit").click()
    phone.type("Fact", "It is blue.")
    phone.tap("Save")
    phone.shows("What it said before")
    facts = {fact.text: str(fact.expires) for fact in box.client.facts().facts}
    assert facts == {"It is blue.": "2999-01-01", "Mine.": "None", "Theirs.": "None"}


def test_signing_out_ends_the_key_and_frees_its_name(box, pair):
    phone = pair()
    key = phone.page.evaluate("localStorage.getItem('key')")
    phone.go("Box")
    phone.tap("Sign out")
    phone.confirm("Sign out")
    expect(phone.button("Sign in")).to_be_visible()
    phone.shows("You have signed out")
    assert box.http("GET", "/v1/status", key).status_code == 401
    phone.pair("phone")
