"""Judging changes, from one to hundreds."""

import io

import openpyxl
import pytest
from PIL import Image
from playwright.sync_api import expect

from tests.box import tree
from tests.scripted import shell


def tick(device, name):
    return device.page.get_by_label(f"Choose {name}", exact=True)


def test_three_hundred_changes_open_with_the_losses_and_an_untick_lasts(box, pair):
    box.write({f"in/bill {n}.txt": f"Bill {n}" for n in range(297)} | {"diary.txt": "Mine.", "a": "Twin", "b": "Twin"})
    command = "mkdir -p Bills/2026; mv in/*.txt Bills/2026; rm diary.txt b; echo new > index.txt"
    run = box.run(shell(command), "Sorted.", mode="review", workspace="files")
    phone = pair()
    phone.open(f"chat/{run.id}")
    expect(phone.page.locator(".change-name strong")).to_have_text(["diary.txt", "b", "Bills/2026", "index.txt"])
    phone.shows("The same as a")
    expect(phone.button("Apply")).to_be_in_viewport()
    tick(phone, "diary.txt").uncheck()
    tick(phone, "index.txt").uncheck()
    phone.page.reload()
    phone.tap("Apply 298 of 300")
    phone.shows("2 changes to review")
    expect(tick(phone, "diary.txt")).not_to_be_checked()
    assert {"diary.txt", "Bills/2026/bill 7.txt"} <= tree(box.workspace).keys()


@pytest.mark.slow
def test_the_one_change_that_was_left_out_can_still_be_applied(box, pair):
    run = box.run(shell("echo a > a.txt; echo b > b.txt"), "Done.", mode="review", workspace="files")
    phone = pair()
    phone.open(f"chat/{run.id}")
    tick(phone, "a.txt").uncheck()
    phone.tap("Apply 1 of 2")
    phone.shows("1 change to review")
    tick(phone, "a.txt").click()
    phone.tap("Apply")
    phone.shows("2 changes applied")
    assert tree(box.workspace) == {"a.txt": b"a\n", "b.txt": b"b\n"}


@pytest.mark.slow
def test_a_part_is_undone_and_undo_is_not_offered_for_what_was_edited_since(box, pair):
    run = box.run(shell("echo a > a.txt; echo b > b.txt"), "Done.", workspace="files")
    phone = pair()
    phone.open(f"chat/{run.id}")
    phone.text("What changed").click()
    tick(phone, "a.txt").uncheck()
    phone.tap("Undo 1")
    phone.confirm("Undo")
    phone.shows("1 change applied")
    assert tree(box.workspace) == {"a.txt": b"a\n"}
    box.write({"a.txt": "mine\n"})
    phone.page.reload()
    phone.shows("can no longer be undone")
    expect(phone.button("Undo")).to_have_count(0)


@pytest.mark.slow
def test_a_picture_is_shown_before_and_after_and_a_workbook_by_its_cells(box, pair):
    files = {}
    for name, width, rent in (("old", 40, 900), ("new", 20, 950)):
        picture, sheet, workbook = io.BytesIO(), io.BytesIO(), openpyxl.Workbook()
        Image.new("RGB", (width, 10)).save(picture, "PNG")
        workbook.active.append(["Rent", rent])
        workbook.save(sheet)
        files |= {f"{name}.png": picture.getvalue(), f"{name}.xlsx": sheet.getvalue()}
    box.write(files)
    run = box.run(shell("cp new.png old.png; cp new.xlsx old.xlsx"), "Done.", mode="review")
    laptop = pair("laptop")
    laptop.open(f"chat/{run.id}")
    for at, width in enumerate((40, 20)):
        expect(laptop.page.get_by_alt_text("old.png").nth(at)).to_have_js_property("naturalWidth", width)
    expect(laptop.page.locator(".diff del")).to_contain_text(["900"])
    expect(laptop.page.locator(".diff ins")).to_contain_text(["950"])


@pytest.mark.slow
def test_attempts_that_differ_stand_side_by_side_and_one_is_chosen(box, pair):
    box.write({"a.txt": "a", "b.txt": "b"})
    names = iter(("a.txt", "b.txt"))
    box.model.always(lambda body: "Done." if body["messages"][-1]["role"] == "tool" else shell(f"rm {next(names)}"))
    run = box.run(workspace="files", attempts=2)
    laptop = pair("laptop")
    laptop.open(f"chat/{run.id}")
    other = laptop.page.locator(".candidate:not(.chosen) .change-name strong")
    deleted = other.inner_text()
    laptop.tap("Choose this")
    expect(other).not_to_have_text(deleted)
    laptop.tap("Apply")
    laptop.shows("1 change applied")
    assert tree(box.workspace).keys() == {"a.txt", "b.txt"} - {deleted}


@pytest.mark.slow
def test_a_failed_runs_changes_are_in_the_inbox_in_plain_words(box, pair):
    box.run(shell("echo a > a.txt"), shell("true"), max_steps=1, mode="review")
    phone = pair()
    phone.go("Inbox")
    phone.shows("1 change to review")
    phone.shows("It took too many steps")
    phone.lacks("max_steps")
