import base64
import io

import pytest
from PIL import Image, ImageDraw

from appliance.core.errors import TooLargeError
from appliance.server.wire.images import MOST_IMAGE_BYTES, MOST_IMAGES, image_from_base64
from tests.server.wire.requests import CHAT, HI, MESSAGES, OLLAMA, PNG, PNG_URL, RESPONSES, post, text_pdf

WHAT = {"type": "text", "text": "What?"}
SENT = {"type": "image_url", "image_url": {"url": PNG_URL}}
ANTHROPICS = {"type": "image", "source": {"type": "base64", "media_type": "image/jpeg", "data": PNG}}


PDF = base64.b64encode(text_pdf("The boiler was serviced in March, and is due again next spring.")).decode()
PDF_URL = f"data:application/pdf;base64,{PDF}"


def user(*parts):
    return [{"role": "user", "content": list(parts)}]


@pytest.mark.parametrize(
    ("path", "fields"),
    [
        (CHAT, {"messages": user(WHAT, SENT)}),
        (RESPONSES, {"input": user(WHAT, {"type": "input_image", "image_url": PNG_URL})}),
        (MESSAGES, {"messages": user(ANTHROPICS, WHAT)}),
        (OLLAMA, {"messages": [{"role": "user", "content": "What?", "images": [PNG]}]}),
        ("/api/generate", {"prompt": "What?", "images": [PNG]}),
    ],
)
def test_an_image_in_any_format_reaches_the_server_under_its_true_type(daemon, path, fields):
    assert post(daemon, path, **fields).is_success
    assert daemon.model.requests[0]["messages"] == user(SENT, WHAT)


def test_an_image_in_a_tools_result_follows_all_the_results(daemon):
    uses = [{"type": "tool_use", "id": name, "name": "Read", "input": {}} for name in "ab"]
    results = [{"type": "tool_result", "tool_use_id": name, "content": [ANTHROPICS]} for name in "ab"]
    post(daemon, MESSAGES, messages=[*HI, {"role": "assistant", "content": uses}, *user(*results)])
    sent = daemon.model.requests[0]["messages"]
    assert [message["role"] for message in sent] == ["user", "assistant", "tool", "tool", "user"]
    assert sent[-1]["content"] == [SENT, SENT]


def test_a_blind_model_gets_the_text_in_an_image_and_is_told_so(box):
    receipt, saved = Image.new("RGB", (400, 100), "white"), io.BytesIO()
    ImageDraw.Draw(receipt).text((20, 25), "TOTAL 47.90", fill="black", font_size=44)
    receipt.save(saved, "PNG")
    box.configure("vision = false")
    damaged = base64.b64encode(b"\xff\xd8\xff no more").decode()
    post(box, "/api/generate", prompt="How much?", images=[base64.b64encode(saved.getvalue()).decode(), damaged])
    read, unread, question = box.model.requests[0]["messages"][0]["content"].split("\n\n")
    assert "you cannot see" in read
    assert "47.90" in read
    assert "could read nothing" in unread
    assert question == "How much?"


@pytest.mark.parametrize(
    ("path", "fields"),
    [
        (CHAT, {"messages": user({"type": "file", "file": {"file_data": PDF_URL}})}),
        (RESPONSES, {"input": user({"type": "input_file", "file_data": PDF_URL})}),
        (MESSAGES, {"messages": user({"type": "document", "source": {"type": "base64", "data": PDF}})}),
    ],
)
def test_a_pdf_reaches_even_a_model_that_sees_as_its_text(daemon, path, fields):
    post(daemon, path, **fields)
    assert "serviced in March" in daemon.model.requests[0]["messages"][0]["content"]


def test_an_image_at_an_address_is_refused(daemon):
    response = post(daemon, CHAT, messages=user({"type": "image_url", "image_url": {"url": daemon.model.url}}))
    assert response.status_code == 400
    assert "none is ever fetched" in response.text


@pytest.mark.parametrize(("data", "cause"), [("é!", "not valid base64"), ("aGVsbG8=", "PNG, JPEG, GIF or WebP")])
def test_data_that_is_no_image_is_refused(daemon, data, cause):
    assert cause in post(daemon, "/api/generate", images=[data]).json()["error"]


def test_too_many_images_are_refused(daemon):
    assert post(daemon, "/api/generate", images=[PNG] * (MOST_IMAGES + 1)).status_code == 413


def test_too_large_an_image_is_refused():
    with pytest.raises(TooLargeError, match="20 MB"):
        image_from_base64(base64.b64encode(bytes(MOST_IMAGE_BYTES + 1)).decode())
