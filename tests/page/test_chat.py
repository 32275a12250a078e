"""A conversation at a keyboard."""

import io

import pytest
from PIL import Image
from playwright.sync_api import expect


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
