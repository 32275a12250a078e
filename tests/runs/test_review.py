"""A review as people meet it: through the routes and the commands, with documents read by the real reader."""

import io
import zipfile

import openpyxl
import pytest

from tests.cli.in_process import command
from tests.scripted import call, shell

PDF = """%PDF-1.4
1 0 obj<</Type/Catalog/Pages 2 0 R>>endobj
2 0 obj<</Type/Pages/Kids[3 0 R]/Count 1>>endobj
3 0 obj<</Type/Page/Parent 2 0 R/MediaBox[0 0 500 100]/Contents 4 0 R/Resources<</Font<</F 5 0 R>>>>>>endobj
4 0 obj<</Length 70>>stream
BT /F 12 Tf 20 50 Td (The total that is due this month is 48.20) Tj ET
endstream endobj
5 0 obj<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>endobj
trailer<</Root 1 0 R>>
"""


def word(*paragraphs):
    body = "".join(f"<w:p><w:r><w:t>{text}</w:t></w:r></w:p>" for text in paragraphs)
    names = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"
    with zipfile.ZipFile(saved := io.BytesIO(), "w") as archive:
        archive.writestr("word/document.xml", f'<w:document xmlns:w="{names}"><w:body>{body}</w:body></w:document>')
    return saved.getvalue()


def workbook(*rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(saved := io.BytesIO())
    return saved.getvalue()


def rewritten(box, name, old, new):
    box.write({name: old, "new": new})
    return box.run(shell(f"cat new > {name}"), "Done.", mode="review")


def lines(box, run, path):
    return box.http("GET", f"/v1/runs/{run.id}/review/diff", params={"path": path}).json()["lines"]


def test_a_document_is_compared_by_paragraph(box):
    old = word("Dear Ann,", "The rent is 900.", "With best wishes")
    run = rewritten(box, "a.docx", old, word("Dear Ann,", "The rent is 950.", "With best wishes"))
    assert lines(box, run, "a.docx")[1:] == [
        " Dear Ann,",
        "-The rent is 900.",
        "+The rent is 950.",
        " With best wishes",
    ]
    assert run.account == "Staged, and not applied: modified a.docx."
    assert box.client.file(run.id, "a.docx", "before") == old


def test_a_document_that_loses_most_of_its_text_is_a_loss(box):
    run = rewritten(box, "a.docx", word("Dear Ann,", "The rent is due on the first of each month."), word("Dear Ann,"))
    assert [(item.path, item.loss.percent) for item in run.standing.staged.losses] == [("a.docx", 82)]


def test_a_workbook_is_compared_by_cell(box):
    old = workbook(["Item", "Cost", "Tax"], ["Gas", 40, "=B2/5"], ["Rent", 900, "=B3/5"], ["Food", 70, "=B4/5"])
    run = rewritten(box, "a.xlsx", old, workbook(["Item", "Cost", "Tax"], ["Rent", 950, "=B2/5"], ["Food", 70, 14]))
    assert lines(box, run, "a.xlsx") == [
        "@@ sheet Sheet, which loses 1 row",
        "-row 2: Gas | 40 | =B2/5",
        "-B3: 900",
        "+B2: 950",
        "-C4: =B4/5",
        "+C3: 14 (a formula replaced by a value)",
    ]


def test_a_pdf_shows_its_text_and_never_its_source(box):
    diff = box.client.diff(rewritten(box, "a.pdf", PDF, PDF.replace("48.20", "52.00")).id).decode()
    assert "# -The total that is due this month is 48.20\n# +The total that is due this month is 52.00\n" in diff
    assert "Tj" not in diff


def test_a_write_that_waits_says_which_file_it_replaces(box):
    box.write({"diary.txt": "Monday\nTuesday\n"})
    run = box.run(call("write_file", path="diary.txt", content="Friday\n"), mode="manual")
    assert run.question.reason == "manual mode; it replaces the existing diary.txt, which has 2 lines"
    assert box.client.pending_write(run.id).lines[1:] == ("-Monday", "-Tuesday", "+Friday")


@pytest.mark.parametrize(
    ("script", "why"), [("echo : > check.sh", "its own check runs"), ("touch done a.log", "git ignores")]
)
def test_auto_waits_for_what_a_person_must_see(box, script, why):
    box.write({"check.sh": "test -e done", ".gitignore": "*.log"})
    run = box.run(shell(script), "Done.", check="sh check.sh")
    assert run.status == "waiting"
    assert why in run.reason


def test_the_conversation_keeps_a_line_for_each_step_of_a_review(box):
    run = box.run(shell("touch a b c"), "Done.", mode="review")
    box.client.apply(run.id, ["a", "b"])
    box.client.discard(run.id)
    assert command(box, "runs", "undo", run.id, "b").stderr.splitlines()[1:] == [
        "Undone: the addition of b.",
        "Still applied: added a.",
    ]
    assert [line.account for line in box.client.restore(run.id).settled] == [
        "Applied: added a; added b.",
        "Discarded: added c.",
        "Undone: the addition of b.",
        "Restored: added b.",
    ]


def test_the_command_sums_up_losses_groups_and_conflicts(box):
    box.write({"tax/a": "1", "tax/b": "2", "notes": "3"})
    run = box.run(shell("mv tax old; rm old/b; echo 4 >> notes"), "Done.", mode="review")
    box.write({"notes": "mine"})
    *said, conflict = command(box, "runs", "review", run.id).stdout.splitlines()
    assert said == [
        "deleted tax/b (no copy remains)",
        "moved tax/a to old/a",
        "modified notes",
        "These go together: tax/b, old/a",
    ]
    assert conflict.startswith("Conflict: notes was changed by you or another program on ")
    diff = box.client.diff(run.id)
    assert diff.startswith(b"# deleted tax/b (no copy remains)\n")
    assert b"# +mine\n" in diff


def test_a_failed_run_counts_its_staged_changes_for_the_inbox(box):
    box.run(shell("touch a b"), max_steps=1)
    assert [(run.status, run.unsettled) for run in box.client.runs()] == [("failed", 2)]


def test_work_that_was_discarded_is_what_the_commands_show(box):
    run = box.run(shell("echo kept > a.txt"), "Done.", mode="review")
    box.client.discard(run.id)
    assert "+kept" in command(box, "runs", "diff", run.id).stdout
    assert "added a.txt" in command(box, "runs", "review", run.id).stdout


def test_the_review_command_names_every_file_of_a_large_deleted_folder(box):
    box.write({f"old/{number}": f"text {number}" for number in range(210)} | {"twin": "text 7"})
    run = box.run(shell("rm -r old"), "Done.", mode="review")
    shown = command(box, "runs", "review", run.id).stdout
    assert shown.count("(no copy remains)") == 209
    assert "deleted old/7 (an identical copy remains at twin)" in shown
