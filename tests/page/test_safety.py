"""Text stays text on every screen, and each screen can be used with a finger."""

import gzip
import io

import openpyxl
from playwright.sync_api import expect

from appliance.server import web
from tests.knowledge.shelf import Shelf
from tests.scripted import Raw, call, shell

MARKUP = "<img src=x onerror=alert(1)><script>alert(2)</script> ![i](http://box.lan/i) [l](javascript:alert(3))"
DRAWING = '<svg xmlns="http://www.w3.org/2000/svg" width="40" height="9"><script>alert(4)</script></svg>'
SMALL_TARGETS = """() => [...document.querySelectorAll("a, button:not(.cite), select, summary, textarea, label")]
    .filter(each => each.checkVisibility() && Math.min(each.offsetWidth, each.offsetHeight) < 44)
    .filter(each => each.control?.tagName !== "PROGRESS").map(each => each.outerHTML)"""


def inspect(phone):
    foreign = "main :is(script, b, img:not([alt]), a:not([href^='#'], [href^='/page/']))"
    assert phone.page.locator(foreign).count() == 0
    assert phone.page.evaluate(SMALL_TARGETS) == []


def test_the_first_load_is_under_200_kb():
    first = [file for path, file in web.FILES.items() if path not in ("/page/maths.js", "/page/licences.txt")]
    assert sum(len(gzip.compress(file.read_bytes())) for file in first) < 200_000


def test_a_tour_of_every_screen_runs_no_ones_markup(box, pair, tmp_path):
    shelf = Shelf(box, tmp_path / "docs")
    shelf.sync({"boiler.txt": f"{MARKUP}\nThe valve is in the cellar."})
    box.client.remember("<b>", MARKUP)
    box.run(Raw(status=400), task="A run that fails")
    phone = pair()
    policy = phone.response.headers["content-security-policy"]
    assert "default-src 'none'" in policy and "unsafe" not in policy
    assert not phone.page.evaluate("isSecureContext")

    workbook, saved = openpyxl.Workbook(), io.BytesIO()
    workbook.active.append(["Rent", 900])
    workbook.save(saved)
    sent = [("é list.txt", b"eggs"), ("é list.txt", b"milk"), ("wrong.txt", b"no"), ("c.xlsx", saved.getvalue())]
    phone.choose("Folder", "files")
    phone.page.locator("input[multiple]").set_input_files(
        [{"name": name, "mimeType": "text/plain", "buffer": content} for name, content in sent]
    )
    phone.tap("Remove wrong.txt")
    phone.lacks("wrong.txt")
    inspect(phone)
    writes = [call("write_file", path="<b>.md", content=MARKUP), call("write_file", path="c.svg", content=DRAWING)]
    reads = [shell("cat /run/inputs/*.txt; cp /run/inputs/c.xlsx ."), call("search_docs", query="valve")]
    phone.send(MARKUP, reads, writes, f'"The valve is in the cellar" [1]\n\n{MARKUP}')
    expect(phone.page.locator(".bubble .file")).to_have_text(["c.xlsx", "é list-2.txt", "é list.txt"])
    expect(phone.page.get_by_alt_text("c.svg")).to_have_js_property("naturalWidth", 40)
    assert box.model.results()[0] in ("eggsmilk", "milkeggs")
    phone.shows("Rent")
    phone.tap("Preview")
    phone.page.locator(".source").click()
    expect(phone.page.locator("dialog mark")).to_have_text("The valve is in the cellar")
    phone.tap("Close")
    phone.type("Message", "A draft")
    inspect(phone)

    phone.go("History")
    phone.shows("refused")
    phone.type("Search the history", "cellar")
    expect(phone.page.locator(".past")).to_contain_text(["onerror"])
    phone.lacks("A run that fails")
    inspect(phone)
    phone.go("Library")
    phone.type("Search the documents", "valve")
    expect(phone.page.locator(".result :is(mark, .badge)")).to_have_text(["docs", "valve"])
    inspect(phone)
    for place, text in (("library/memory", "onerror"), ("inbox", "Rent"), ("box", "The last 14 days")):
        phone.open(place)
        phone.shows(text)
        inspect(phone)
    phone.go("Chat")
    expect(phone.page.get_by_label("Message", exact=True)).to_have_value("A draft")
