"""Browsing documents, checking a figure against its page, and correcting it."""

import csv
import io
import json
import re

import pytest
from PIL import Image, ImageDraw, ImageFont
from playwright.sync_api import expect

from appliance.server.page_api.marks import marks
from tests.box import tree, until
from tests.documents.samples import drawn_pdf, typed
from tests.knowledge.shelf import Shelf

BILLS = {
    "2026/tyres.txt": "Garage\nTotal 310 USD",
    "2026/copy.txt": "Garage\nTotal 310 USD",
    "=water.txt": "Waterworks\nTotal 1,469.50 EUR",
    "rent.txt": "Landlord\nTotal 900 EUR",
}


def saved(picture, kind="PNG"):
    content = io.BytesIO()
    picture.save(content, kind)
    return content.getvalue()


def answer(body):
    text = body["messages"][-1]["content"]
    sender, total = re.search(r"(Garage|Waterworks|Landlord)\s+Total ([\d,.]+)", text).groups()
    return json.dumps({"sender": sender, "total": total})


@pytest.fixture
def shelf(box, tmp_path):
    shelf = Shelf(box, tmp_path / "docs")
    shelf.configure('[collections.docs.fields]\nsender = { type = "text" }\ntotal = { type = "number" }')
    box.model.always(answer)
    return shelf


def browse(box, **query):
    return box.http("GET", "/v1/index/docs/documents", params=query).raise_for_status().json()


def sources(box, **query):
    return [each["source"] for each in browse(box, **query)["documents"]]


def test_a_collection_is_sorted_filtered_searched_and_summed(box, shelf):
    shelf.sync(BILLS)
    assert sources(box, sort="-total", limit=2) == ["=water.txt", "rent.txt"]
    assert sources(box, only=["folder=2026", "sender=Garage"], sort="source") == ["2026/copy.txt", "2026/tyres.txt"]
    assert sources(box, query="1.469,50 eur") == ["=water.txt"]
    assert {each["unit"]: each["sum"] for each in browse(box, limit=1)["sums"]} == {"USD": 310, "EUR": 2369.5}
    box.http("POST", "/v1/index/docs/fields", json={"source": "rent.txt", "field": "total", "value": "285.40"})
    found = box.http("GET", "/v1/matches", params={"query": "285.40"}).json()
    assert (found["total"], found["results"][0]["source"]) == (1, "rent.txt")


def test_a_photo_is_added_beside_its_namesake_and_nowhere_else(box, tmp_path):
    shelf = Shelf(box, tmp_path / "docs")
    shelf.sync({"image.png": (first := saved(Image.new("RGB", (8, 8))))})
    (shelf.folder / "out").symlink_to(box.workspace)
    photo = saved(Image.new("RGB", (9, 9)))

    def add(content=photo, **query):
        return box.http("PUT", "/v1/index/docs/file", params={"file_name": "image.png"} | query, content=content)

    assert [add().json(), add().json()] == [{"source": "image-2.png"}] * 2
    refused = [add(folder="out"), add(folder=".."), add(file_name="../a.png"), add(file_name="a.sh"), add(b"text")]
    assert [each.status_code for each in refused] == [400] * 5
    assert (tree(shelf.folder), tree(box.workspace)) == ({"image.png": first, "image-2.png": photo}, {})


def test_of_two_equal_figures_the_one_in_the_quoted_line_is_marked():
    lines = [("Deposit", "240.00"), ("Tyres", "1240.00"), ("Total", "240.00")]
    words = [
        (word, x / 2, y / 4, x / 2 + 0.2, y / 4 + 0.1) for y, line in enumerate(lines) for x, word in enumerate(line)
    ]
    assert [(mark.left, mark.top) for mark in marks(words, "Total: 240,00", "240,00")] == [(0.5, 0.5)]
    assert marks(words, "Nothing of the kind is here", "") == []


@pytest.mark.slow
def test_a_correction_keeps_what_was_typed_and_its_lapse_is_told(box, shelf, pair):
    shelf.sync({"tyres.txt": BILLS["2026/tyres.txt"], "song.bin": b"\0"})
    phone = pair()
    phone.go("Library")
    phone.text("1 file without text").click()
    phone.shows("song.bin")
    phone.text("Table of values").click()
    phone.page.get_by_role("button", name="310 USD").click()
    expect(phone.button("Save")).to_be_disabled()
    for given, shown in (("1.469", "1.469 USD"), ("€285.40", "285.40 EUR")):
        phone.type("Value", given)
        phone.tap("Save")
        expect(phone.page.locator(".values .open > button")).to_contain_text(shown)
    phone.page.go_back()
    expect(phone.page.locator("tfoot")).to_contain_text("285.40 EUR")
    shelf.sync({"tyres.txt": "Garage\nTotal 320 USD"})
    phone.page.get_by_role("button", name="320 USD").click()
    phone.shows("The file has changed since you corrected")


@pytest.mark.slow
def test_a_value_is_marked_on_its_scan(shelf, pair):
    scan = Image.new("RGB", (800, 1000), "white")
    for text, top in (("Garage", 100), ("Total 310 USD", 700)):
        ImageDraw.Draw(scan).text((80, top), text, "black", ImageFont.load_default(40))
    shelf.sync({"scan.pdf": saved(scan, "PDF")})
    laptop = pair("laptop")
    laptop.open("library/collection/docs")
    laptop.page.locator(".thumbnail img").click()
    laptop.page.locator(".values").get_by_text("Total").click()
    top = laptop.page.locator(".original mark").evaluate("mark => parseFloat(mark.style.top)")
    assert 68 < top < 73


@pytest.mark.slow
def test_an_export_keeps_text_from_becoming_a_formula(shelf, pair):
    shelf.sync(BILLS)
    laptop = pair("laptop")
    laptop.open("library/collection/docs?view=table&query=water")
    with laptop.page.expect_download() as download:
        laptop.tap("Save as CSV")
    rows = list(csv.reader(io.StringIO(download.value.path().read_text("utf-8-sig"))))
    assert rows[1:] == [["'=water.txt", "Waterworks", "1469.5", "EUR", ""]]


@pytest.mark.slow
def test_a_spreadsheet_is_a_table_that_sorts_and_sums_by_value(box, pair, tmp_path):
    Shelf(box, tmp_path / "docs").sync({"costs.csv": "What;Cost\nRent;1.200,50\nTea;9,50\nBus;80,00\nTotal;1.290,00\n"})
    laptop = pair("laptop")
    laptop.open("library/collection/docs")
    laptop.text("costs.csv").click()
    laptop.tap("Cost")
    expect(laptop.page.locator("tbody td:first-child")).to_have_text(["Tea", "Bus", "Rent"])
    expect(laptop.page.locator("tfoot td").last).to_have_text("1.290,00")


@pytest.mark.slow
def test_a_table_in_a_pdf_sorts_and_sums_too(box, pair, tmp_path):
    rows = ["What Count Cost", "Rent 1 1,200.50", "Tea 2 9.50", "Bus 3 80.00"]
    cells = [
        typed(50 + 150 * x, 700 - 20 * y, cell) for y, row in enumerate(rows) for x, cell in enumerate(row.split())
    ]
    Shelf(box, tmp_path / "docs").sync({"costs.pdf": drawn_pdf("".join(cells))})
    phone = pair()
    phone.open("library/collection/docs")
    phone.text("costs.pdf").click()
    phone.tap("Show the table")
    phone.tap("Cost")
    expect(phone.page.locator("tbody td:first-child")).to_have_text(["Tea", "Bus", "Rent"])
    expect(phone.page.locator("tfoot td").last).to_have_text("1,290.00")


@pytest.mark.slow
def test_a_photo_from_the_phone_joins_the_collection(box, pair, tmp_path):
    shelf = Shelf(box, tmp_path / "docs")
    phone = pair()
    phone.open("library/collection/docs")
    with phone.page.expect_file_chooser() as camera:
        phone.tap("Add")
    camera.value.set_files({"name": "cat.png", "mimeType": "image/png", "buffer": saved(Image.new("RGB", (8, 8)))})
    expect(phone.page.locator(".tile")).to_contain_text("cat.png")
    until((shelf.folder / "cat.png").exists)


@pytest.mark.slow
def test_a_form_left_open_does_not_overwrite_a_newer_fact(box, pair):
    box.client.remember("Wi-Fi password", "old", expires="2001-01-01")
    phone = pair()
    phone.open("library/memory")
    phone.type("Search", "Wi-Fi")
    phone.page.get_by_role("region", name="Wi-Fi password").get_by_label("Edit").click()
    box.client.remember("Wi-Fi password", "theirs")
    phone.type("Fact", "mine")
    phone.tap("Save")
    phone.shows("theirs")
    assert [fact.text for fact in box.client.facts().facts] == ["theirs"]
    phone.tap("Replace it")
    phone.lacks("Holds until")
    assert [(fact.text, fact.expires) for fact in box.client.facts().facts] == [("mine", None)]
