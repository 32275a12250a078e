import pytest

from appliance.core.tool import ToolError
from appliance.tools import wrapped_lines
from appliance.tools.documents import refuse_text
from tests.box import tree
from tests.documents import samples
from tests.scripted import call, shell

LEASE = samples.docx("Lease", "The deposit is 900 euros.")
CALENDAR = b"BEGIN:VCALENDAR\nEND:VCALENDAR\n"


def test_read_file_gives_a_documents_text_and_says_what_it_lacks(box):
    mail = samples.mail("See the bill.", {"bill.pdf": samples.pdf("Contents", "Water: 61 euros."), "a.zip": b"PK"})
    box.write({"mail.eml": mail, "bill.pdf": samples.pdf("Contents", "Water: 61 euros."), "note.pdf": "Only text."})
    box.run([call("read_file", path=path) for path in ("bill.pdf", "mail.eml", "note.pdf")], "Done.")
    bill, attached, misnamed = box.model.results()
    assert bill == "[Page 1]\nContents\n\n[Page 2]\nWater: 61 euros."
    assert "Water: 61 euros." in attached
    assert "[Left out: Attachment a.zip: unknown kind" in attached
    assert misnamed == "Only text."


def test_grep_searches_documents_as_the_run_sees_them_and_names_the_rest(box, tmp_path):
    box.configure('[permissions]\ndeny = ["read_file(secret.docx)"]')
    (tmp_path / "outside.docx").write_bytes(LEASE)
    box.write({"lease.docx": LEASE, "secret.docx": LEASE, "cut.docx": LEASE[:200], "a.txt": "No deposit."})
    (box.workspace / "link.docx").symlink_to(tmp_path / "outside.docx")
    reads = [
        call("grep", pattern="DEPOSIT"),
        call("read_file", path="secret.docx"),
        call("read_file", path="link.docx"),
    ]
    box.run(shell("mv lease.docx moved.docx"), reads, "Done.")
    _, found, masked, linked = box.model.results()
    assert found.split("\n") == [
        "a.txt:1:No deposit.",
        "moved.docx:3:The deposit is 900 euros.",
        "[Not searched (unreadable): secret.docx]",
        "[Not searched (damaged): cut.docx]",
    ]
    assert "900" not in masked + linked


def test_write_file_leaves_a_document_alone(box):
    box.write({"lease.docx": LEASE})
    box.run(call("write_file", path="lease.docx", content="The deposit is 950 euros.\n"), "Done.", profile="plain")
    assert box.model.results()[0].startswith("Error: lease.docx is a Word file, and cannot hold plain text.")
    assert tree(box.workspace) == {"lease.docx": LEASE}


@pytest.mark.parametrize(
    ("path", "before"),
    [("new.xlsx", None), ("scan", samples.pdf("Bill")), ("a.JPG", b"\xff\xd8\xff\xe0\0"), ("a.ics", CALENDAR)],
)
def test_text_never_takes_the_place_of_a_document(path, before):
    with pytest.raises(ToolError):
        refuse_text(path, before, "Some words.")


def test_a_calendar_may_be_replaced_by_a_calendar():
    assert refuse_text("a.ics", CALENDAR, CALENDAR.decode()) is None


def test_a_phrase_across_a_line_break_is_found_on_just_the_lines_that_hold_it():
    lines = ["Before.", "The de-", "posit is due.", "After."]
    found = [span for span, text in wrapped_lines.windows(lines) if "deposit" in text]
    assert wrapped_lines.narrowest(found, ()) == {1, 2}
