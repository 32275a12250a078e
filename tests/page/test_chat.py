"""A conversation at a keyboard."""

import io
import threading

import pytest
from PIL import Image
from playwright.sync_api import expect

from tests.scripted import call


@pytest.mark.slow
def test_a_photo_is_shown_a_message_is_edited_and_tried_again_and_the_place_is_kept(box, pair):
    laptop, photo = pair("laptop"), io.BytesIO()
    Image.new("RGB", (64, 48)).save(photo, "PNG")
    sent = {"name": "cat.png", "mimeType": "image/png", "buffer": photo.getvalue()}
    box.model.says("A dog.", "A fox.", "\n\n".join(f"Line {number}." for number in range(80)))
    laptop.page.locator("input[multiple]").set_input_files(sent)
    laptop.page.keyboard.type("What is this?")
    expect(laptop.button("Send")).to_be_enabled()
    laptop.page.keyboard.press("Enter")
    laptop.shows("A dog.")
    expect(laptop.page.get_by_alt_text("cat.png")).to_have_js_property("naturalWidth", 64)

    laptop.tap("Try again")
    laptop.shows("A fox.")
    laptop.tap("Edit the message")
    laptop.type("Edited message", "Describe it.")
    laptop.tap("Send again")
    expect(laptop.text("Line 79.")).to_be_in_viewport()
    expect(laptop.page.locator(".bubble p")).to_have_text(["Describe it."])
    assert len(box.model.requests[-1]["messages"]) == 2

    scroller = laptop.page.locator(".scroller")
    scroller.evaluate("it => new Promise(done => { it.addEventListener('scroll', done); it.scrollTop = 500 })")
    laptop.go("Inbox")
    laptop.shows("Nothing waits")
    laptop.page.go_back()
    expect(scroller).to_have_js_property("scrollTop", 500)


def test_an_answer_is_shown_as_the_model_wrote_it(box, pair):
    run = box.run('{"verdict": "ok", "summary": "Fine.", "price": 1.10, "id": 12345678901234567890}')
    prose = (
        "[1]: soup.md\n\n- [x] Leeks\n\nFrom $5 to $10, and $x^2$.\n\n| a |\n|---|\n| b | spare |\n\n$$\\frac{1}{2}$$"
    )
    box.run(f"{prose}\n\n2*3*4 in __init__.py is **bold** and *slanted*.", continues=run.id)
    laptop = pair("laptop")
    laptop.open(f"chat/{run.id}")
    for text in ('"price": 1.10', "12345678901234567890", "[1]: soup.md", "From $5 to $10", "spare"):
        laptop.shows(text)
    laptop.shows("2*3*4 in __init__.py is bold and slanted.")
    expect(laptop.page.locator(".prose li input")).to_be_checked()
    expect(laptop.page.locator("math :is(msup, mfrac)")).to_have_count(2)


@pytest.mark.slow
def test_a_conversation_is_renamed_pinned_and_deleted_on_every_device(box, pair):
    older, _ = box.run("One.", task="Older"), box.run("Two.", task="Newer")
    phone, laptop = pair(), pair("laptop")
    listed = laptop.page.get_by_role("navigation", name="Conversations").get_by_role("link")
    for device in (phone, laptop):
        device.open(f"chat/{older.id}")
    about = phone.page.get_by_title("About this conversation")
    about.click()
    phone.tap("Rename")
    phone.type("Title", "Soup")
    phone.confirm("Save")
    about.click()
    phone.tap("Pin")
    expect(listed).to_have_text(["Soup", "Newer"])
    about.click()
    phone.tap("Delete")
    phone.confirm("Delete")
    phone.shows("What shall we do?")
    laptop.shows("There is no such conversation")
    expect(listed).to_have_text(["Newer"])


@pytest.mark.slow
def test_back_closes_a_dialog_and_history_keeps_its_search_in_the_address(box, pair):
    box.run("\n\n".join(["Leek soup."] * 80), task="Dinner")
    box.run("Tomato soup.", task="Lunch")
    phone = pair()
    phone.go("History")
    phone.type("Search the history", "sou lee")
    phone.page.reload()
    expect(phone.page.locator(".past strong")).to_have_text(["Dinner"])
    phone.text("Dinner").click()
    phone.page.get_by_title("About this conversation").click()
    phone.page.go_back()
    expect(phone.page.get_by_role("dialog")).to_have_count(0)
    phone.page.locator(".scroller").evaluate("it => { it.scrollTop = 0 }")
    phone.tap("Jump to the end")
    expect(phone.button("Copy the answer")).to_be_in_viewport()


@pytest.mark.slow
def test_work_on_many_files_shows_its_progress(box, pair):
    box.write({"a.txt": "From Ann", "b.txt": "From Bob"})
    seen = threading.Event()
    each = call("ask_each", files="*.txt", fields={"sender": "Who sent it"})
    box.model.always(lambda body: seen.wait(60) and "Read." if len(box.model.requests) > 1 else each)
    phone = pair()
    phone.choose("Folder", "files")
    phone.send("Who wrote?")
    try:
        phone.shows("0 of 2 done")
    finally:
        seen.set()
    phone.shows("Read.")
