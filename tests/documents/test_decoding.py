"""Letters come out as a person sees them, however they were stored."""

import json
import shutil
import subprocess
import sys
import time
from email.message import EmailMessage
from pathlib import Path

import pytest

from appliance.core.documents import UnreadableError
from appliance.documents.extraction import extract
from tests.documents import samples
from tests.documents.samples import drawn_pdf, typed
from tests.scripted import call

CZECH = "Položka;Částka\nTrvalý příkaz ČEZ;1500\n"
CARD = "BEGIN:VCARD\r\nVERSION:2.1\r\nTEL;CELL:555\r\n"
CARD += "FN;CHARSET=UTF-8;ENCODING=QUOTED-PRINTABLE:=C3=85=73=61=20=\r\n=4C=69=6E=64\r\nEND:VCARD\r\n"


def mapped(stream, letters):
    """Its font claims that each of these letters is another."""
    pairs = "".join(f"<{ord(drawn):02x}><{ord(claimed):04x}>" for drawn, claimed in letters.items())
    table = f"1 begincodespacerange <00><ff> endcodespacerange {len(letters)} beginbfchar {pairs} endbfchar"
    # The second page's drawing commands are the table.
    return drawn_pdf(stream, table, font="/ToUnicode 7 0 R")


@pytest.mark.parametrize("stream", [typed(50, 700, "cba 35 fed"), typed(89.4, 700, "fed") + typed(50, 700, "cba 35")])
def test_arabic_reads_from_the_right(stream):
    text = extract(mapped(stream, dict(zip("abcdef", "شهرعقد", strict=True))), "a.pdf").text
    assert text == "عقد 35 شهر"


def test_a_page_whose_font_spells_wrongly_goes_through_ocr():
    said = "The meter by your gate showed nothing of value in March"
    alphabet = "abcdefghijklmnopqrstuvwxyz"
    document = extract(mapped(typed(50, 700, said), dict(zip(alphabet, alphabet[3:] + "abc", strict=True))), "a.pdf")
    assert document.text == said
    assert "page 1: the typed text" in document.left_out[0]


def test_a_sound_font_needs_no_ocr():
    assert not extract(samples.pdf("The quick brown fox jumps over the lazy dog"), "a.pdf").scans


@pytest.mark.parametrize(
    ("text", "encoding"), [(CZECH, "cp1250"), ("Дата;Сумма\n1;Аптека\n", "cp1251"), ("tea,£3.50\njam,£4\n", "cp1252")]
)
def test_text_in_a_windows_encoding_is_decoded(text, encoding):
    assert extract(text.encode(encoding), "a.csv").text == text


def test_a_phone_s_contacts_are_decoded():
    assert extract(CARD.encode(), "a.vcf").text == "Åsa Lind\n\nPhone (cell): 555"


def test_grep_finds_what_had_to_be_decoded_or_unwrapped(box):
    wrapped = drawn_pdf(
        typed(50, 700, "the notice period is three")
        + typed(50, 686, "calendar months in writ-")
        + typed(50, 672, "ing")
    )
    box.write({"a.csv": CZECH.encode("cp1250"), "b.vcf": CARD, "c.pdf": wrapped})
    box.run([call("grep", pattern=pattern) for pattern in ("ČEZ", "åsa lind", "three calendar", "in writing")], "Done.")
    assert box.model.results() == [
        "a.csv:2:Trvalý příkaz ČEZ;1500",
        "b.vcf:1:Åsa Lind",
        "c.pdf:1:the notice period is three\nc.pdf:2:calendar months in writ-",
        "c.pdf:2:calendar months in writ-\nc.pdf:3:ing",
    ]


def test_a_mail_labelled_latin_1_keeps_its_euros():
    mail = (
        b"From: a@b.example\nSubject: =?iso-8859-1?q?5_=80?=\nContent-Type: text/plain; charset=ISO-8859-1\n\n7 \x80\n"
    )
    text = extract(mail, "a.eml").text
    assert ("5 €" in text, "7 €" in text) == (True, True)


def test_a_bare_from_line_parts_a_mailbox_and_a_sentence_does_not():
    mails = [samples.mail("From now on\nwe pay.", subject="One"), samples.mail("Second.", subject="Two")]
    document = extract(b"".join(b"From \n" + mail + b"\n" for mail in mails), "Inbox")
    assert [title for _, _, title in document.headings] == ["Subject: One", "Subject: Two"]
    assert "From now on" in document.text


@pytest.mark.parametrize("plain", ["Your mail program cannot show this message. " * 20, "You owe 48.20 now."])
def test_a_mail_s_html_is_given_once_whatever_its_plain_part_says(plain):
    message = EmailMessage()
    message.set_content(plain)
    message.add_alternative("<p>You owe 48.20 now.</p>", subtype="html")
    assert extract(message.as_bytes(), "a.eml").text.count("You owe 48.20") == 1


@pytest.fixture
def in_berlin(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "Europe/Berlin")
        time.tzset()
        yield
    time.tzset()


@pytest.mark.parametrize("start", [":20260704T223000Z", ";TZID=America/New_York:20260704T183000"])
def test_a_calendar_s_times_are_in_the_box_s_zone(in_berlin, start):
    calendar = f"BEGIN:VCALENDAR\r\nBEGIN:VEVENT\r\nDTSTART{start}\r\nEND:VEVENT\r\nEND:VCALENDAR\r\n"
    assert "Starts: Sunday 2026-07-05 00:30 CEST" in extract(calendar.encode(), "a.ics").text


@pytest.mark.parametrize(
    ("text", "codec"),
    [
        ("Opis;Kwota\nŚwiadczenie śląskie;12\nOpłata za książkę;3\n", "iso8859-2"),
        ("Empfänger;Betrag\nBäckerei Müller;12\nGebühr für Überweisung;3\n", "mac-roman"),
        ("Empfänger;Betrag\nBäckerei Müller;12\nGebühr für Überweisung;3\n", "cp850"),
    ],
)
def test_what_polish_banks_and_excel_save_is_decoded(text, codec):
    assert extract(text.encode(codec), "a.txt").text.strip() == text.strip()


def test_a_sentence_with_a_time_does_not_part_a_mailbox():
    mail = "From a@b.c Mon Mar  2 10:00:00 2026\nSubject: One\n\nFrom here we met at 10:30 sharp\nand left.\n"
    assert "we met at 10:30" in extract(mail.encode(), "a.mbox").text


def test_the_agenda_reads_a_calendar_whose_lines_end_in_spaces(tmp_path):
    lines = ["BEGIN:VCALENDAR", "BEGIN:VEVENT", "SUMMARY:Vet", "DTSTART:20260105T100000", "END:VEVENT", "END:VCALENDAR"]
    (tmp_path / "a.ics").write_text(" \r\n".join(lines))
    archive = Path(shutil.make_archive(tmp_path / "all", "tar", tmp_path, "a.ics")).read_bytes()
    job = [sys.executable, "-m", "appliance.documents.occurrences", "2026-01-01", "2026-01-31"]
    found = json.loads(subprocess.run(job, input=archive, capture_output=True, check=True).stdout)
    assert found == {"events": [["2026-01-05 10:00", "2026-01-05 10:00", "Vet", ""]], "problems": []}


def calendar(lines, head=""):
    return f"BEGIN:VCALENDAR\n{head}BEGIN:VEVENT\nSUMMARY:Köln\n{lines}\nEND:VEVENT\nEND:VCALENDAR\n".encode()


def folded(content):
    return content.replace("ö".encode(), b"\xc3\r\n \xb6")


DAY = "DTSTART;VALUE=DATE:20260704"
HEAD = "From: a@b.c\nSubject: Köln\n"
FORWARDED = "Content-Type: message/rfc822\nContent-Transfer-Encoding: base64\n\nRnJvbTogYUBiLmMKClRvdGFsIDc3Cg==\n"
FONTS = rb"{\rtf1\ansi\ansicpg1252\deff0{\fonttbl{\f0\fcharset0 A;}{\f1\fcharset238 A;}}"


@pytest.mark.parametrize(
    ("name", "content", "ending"),
    [
        ("a.vcf", folded("BEGIN:VCARD\nFN:Jörg Müller\nEND:VCARD".encode()), "Jörg Müller"),
        ("a.vcf", b"BEGIN:VCARD\nBDAY;X-APPLE-OMIT-YEAR=1604:1604-03-05\nEND:VCARD", "Birthday: --03-05"),
        ("a.ics", folded(calendar("LOCATION:Köln Süd")), "Place: Köln Süd"),
        ("a.ics", calendar(f"{DAY}\nDTEND;VALUE=DATE:20260704"), "Starts: Saturday 2026-07-04"),
        ("a.ics", calendar(DAY, "METHOD:CANCEL\n"), "Status: CANCELLED"),
        ("a.ics", calendar("ATTENDEE;PARTSTAT=DECLINED:MAILTO:a@b.c"), "With: a@b.c (declined)"),
        ("a.eml", f"{HEAD}\nGrüße".encode("utf-16"), "Grüße"),
        ("a.eml", f"{HEAD}Content-Type: text/plain; format=flowed; delsp=yes\n\n12 \n34  \nx".encode(), "1234 x"),
        ("a.eml", f"{HEAD}{FORWARDED}".encode(), "Total 77"),
        ("a.mbox", f"From \n{HEAD}\nkept\n\nFrom \nX-Mozilla-Status: 0009\n{HEAD}\ndeleted\n".encode(), "kept"),
        ("a.rtf", FONTS + rb"{\f1 \'c8EZ} caf\'e8}", "ČEZ cafè"),
    ],
)
def test_what_phones_and_mail_programs_write_reads_as_they_show_it(name, content, ending):
    assert extract(content, name).text.endswith(ending)


def test_a_calendar_that_is_cut_short_says_so():
    with pytest.raises(UnreadableError, match="cut short"):
        extract(calendar(DAY).removesuffix(b"END:VCALENDAR\n"), "a.ics")
