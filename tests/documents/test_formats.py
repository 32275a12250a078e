"""What a person sees in a file is read, or the result says what was left out."""

import io
import json
import struct
import zlib

import openpyxl
import pytest
from PIL import Image

from appliance.core.documents import UnreadableError
from appliance.documents.extraction import extract
from scripts.bench import pages
from tests.documents import samples

ROWS = [("STATION GARAGE", ""), ("14/03/2025", "10:41"), ("Wiper blades", "18.40"), ("Total", "1,240.50")]


def scan(how):
    return pages.spoilt(pages.drawn(ROWS, size=20, width=400), how, seed=1)


def saved(picture, kind):
    content = io.BytesIO()
    picture.save(content, kind)
    return content.getvalue()


@pytest.mark.parametrize("how", ["askew", "turned"])
def test_ocr_keeps_a_label_beside_its_figure_however_the_page_lies(how):
    document = extract(scan(how), "IMG_0001")
    assert "Total  1,240.50" in document.text.split("\n")
    assert "14/03/2025" in document.text


def test_a_scanned_page_of_a_pdf_goes_through_ocr():
    document = extract(saved(Image.open(io.BytesIO(scan("clean"))), "PDF"), "scan.pdf")
    assert "1,240.50" in document.text
    assert document.from_ocr


def test_a_filled_form_gives_its_values():
    widget = b"/Annots[<</Type/Annot/Subtype/Widget/FT/Tx/T(Meter)/V(88213)/Rect[300 100 400 120]>>]/Parent"
    assert "Meter: 88213" in extract(samples.pdf("Reading").replace(b"/Parent", widget), "form.pdf").text


def test_a_mail_gives_its_attachments_and_names_those_that_cannot_be_read():
    attached = {"bill.pdf": samples.pdf("QX-55120"), "terms.docx": samples.docx("Terms", "30 days"), "a.7z": b"7z"}
    document = extract(samples.mail("See attached.", attached), "Mail/cur/1772528400.M1.box:2,S")
    assert all(part in document.text for part in ("See attached.", "QX-55120", "30 days"))
    assert [remark.partition(":")[0] for remark in document.left_out] == ["Attachment a.7z"]
    assert document.day == "2026-03-03"


def test_a_mailbox_gives_every_mail():
    mails = (b"From a@b.example Tue Mar  3 09:00:00 2026\n" + samples.mail(body) for body in ("First.", "Second."))
    text = extract(b"\n".join(mails), "Inbox").text
    assert text.index("First.") < text.index("Second.")


def test_a_calendar_and_a_notebook_give_what_they_show():
    event = "BEGIN:VEVENT\r\nSUMMARY:Boiler\r\n  service\r\nDTSTART:20261004T090000\r\nEND:VEVENT\r\n"
    text = extract(f"BEGIN:VCALENDAR\r\n{event}END:VCALENDAR\r\n".encode(), "a.ics").text
    assert "Boiler service" in text
    assert "2026-10-04" in text
    cell = {"cell_type": "code", "source": ["6 * 7"], "outputs": [{"output_type": "stream", "text": ["42"]}]}
    assert "42" in extract(json.dumps({"cells": [cell]}).encode(), "a.ipynb").text


def test_a_workbook_reads_as_its_cells_are_shown_and_keeps_the_empty_ones():
    book, content = openpyxl.Workbook(), io.BytesIO()
    for row in (("Rate", "Paid", "Postcode"), (0.0375, None, 1067)):
        book.active.append(row)
    book.active["A2"].number_format, book.active["C2"].number_format = "0.00%", "00000"
    book.save(content)
    last = extract(content.getvalue(), "a.xlsx").text.strip().split("\n")[-1]
    assert [cell.strip() for cell in last.strip("|").split("|")] == ["Rate: 3.75%", "", "Postcode: 01067"]


def huge_picture():
    """Only its header claims the size."""
    content = bytearray(saved(Image.new("1", (8, 8)), "PNG"))
    content[16:24] = struct.pack(">II", 20_000, 20_000)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    return bytes(content)


def nested_mail():
    content = samples.mail("Innermost.")
    for _ in range(9):
        content = samples.mail("Forwarded.", {"inner.eml": content})
    return content


@pytest.mark.parametrize(
    ("name", "make", "said"),
    [
        ("a.png", huge_picture, "the limit is 210 million"),
        ("a.pdf", lambda: samples.pdf(*["a"] * 5001), "the limit is 5,000"),
        ("a.eml", nested_mail, "more than 8 deep"),
    ],
)
def test_a_file_past_a_limit_is_refused_with_that_limit(name, make, said):
    with pytest.raises(UnreadableError, match=f"too large: .*{said}"):
        extract(make(), name)


def test_emphasis_does_not_break_a_phrase():
    page = b"<html><body><p>Due <b>on</b> the <i>first day</i>: 2*3*4 and 5 * 6 * 7</p></body></html>"
    assert extract(page, "a.html").text == "Due on the first day: 2*3*4 and 5 * 6 * 7"
