import os
import re
from datetime import datetime

import pytest

from appliance.core.errors import UsageError
from tests.documents.samples import mail, pdf
from tests.scripted import call


def test_a_search_is_narrowed_by_path_and_date_and_comes_in_pages(box, shelf):
    shelf.write({f"Car/{n}.txt": f"invoice {n}" for n in range(7)} | {"old.txt": "invoice", "new.eml": mail("invoice")})
    os.utime(shelf.folder / "old.txt", (0, 1_600_000_000))
    shelf.sync()
    assert shelf.sources("invoice", until="2020") == ["old.txt"]
    assert shelf.sources("invoice", since="2026-03", until="2026-03-03") == ["new.eml"]
    assert shelf.sources("invoice", path="*.eml", until="2025") == []
    with pytest.raises(UsageError, match="as in 2025"):
        shelf.search("invoice", since="03/04/2025")
    box.run([call("search_docs", query="invoice", path="car", page=page) for page in (1, 2)], "Done.")
    first, second = box.model.results()
    assert "ask for page 2" in first and "ask for page" not in second
    assert [(first + second).count(f"Car/{n}.txt") for n in range(7)] == [1] * 7


def test_read_doc_opens_a_hit_where_it_stands_and_what_it_shows_can_be_cited(box, shelf):
    long = "Nothing to note.\n" * 2000
    shelf.sync({"log.txt": f"{long}The valve leaks.\n{long}", "house/lease.pdf": pdf("The lease", "Rent is 950")})
    opening = [call("read_doc", source=source) for source in ("[1]", "lease.pdf", "../home/owner.key")]
    run = box.run(call("search_docs", query="valve"), opening, '"Rent is 950" [lease.pdf]')
    _, around, lease, outside = box.model.results()
    assert "The valve leaks." in around and "Give `part`" in around
    assert "house/lease.pdf, page 2\n Rent is 950" in lease
    assert outside.startswith("Error: there is no indexed document")
    assert [(source.page, source.checked) for source in run.sources] == [(2, True)]


def test_ask_may_search_again_and_can_be_continued(box, shelf):
    shelf.sync({"boiler.md": "The boiler is a Model K.", "k.md": "Model K: serviced in October, for 120 euros."})
    box.model.says(call("search_docs", query="Model K serviced"), '"serviced in October" [2]', '"120 euros" [2]')
    run = box.client.wait(box.client.start("When is the boiler checked?", ask=True).id)
    assert {tool["function"]["name"] for tool in box.model.requests[0]["tools"]} == {
        "search_docs",
        "read_doc",
        "ask_each",
        "query_table",
    }
    assert [(source.source, source.checked) for source in run.sources] == [("k.md", True)]
    shown = box.cli("ask", "--continue", run.id, "And how much?").stdout
    assert '"120 euros" [2]' in shown and "k.md, line 1: checked" in shown
    assert str(box.model.requests[-1]["messages"]).count("The boiler is a Model K.") <= 2


def test_a_korean_noun_is_found_with_any_particle(box, shelf):
    shelf.sync({"a.md": "보일러는 매년 시월에 점검을 받습니다.", "b.md": "차는 지하에 있습니다."})
    assert [shelf.sources(query) for query in ("보일러", "보일러가", "차")] == [["a.md"], ["a.md"], ["b.md"]]


def test_small_words_alone_find_nothing(box, shelf):
    shelf.sync({"boiler.md": "The boiler is running, and it is in the cellar."})
    found = box.client.search("What is the capital of Mongolia?")
    assert (found.results, found.notice.partition(";")[0]) == ((), "nothing in the documents matches")
    assert [shelf.sources(query) for query in ("Does it run?", "it is")] == [["boiler.md"]] * 2


def test_the_documents_of_a_period_can_be_listed_whatever_their_words(box, shelf):
    shelf.write({f"{day}.txt": f"Lunch at {day}?" for day in range(1, 9)})
    for day in range(1, 9):
        os.utime(shelf.folder / f"{day}.txt", (0, datetime(2020, 5, day, 12).timestamp()))
    shelf.sync()
    asked = [{"query": "needs an answer"}, {"query": ""}, {"query": "*", "page": 2}]
    searches = [call("search_docs", since="2020-05-03", **each) for each in asked]
    box.run(searches, call("read_file", path="8.txt"), "Done.")
    by_words, first, second, misread = box.model.results()
    assert "read_doc opens it" in misread
    assert '6 documents have this path or date: the query "" lists them' in by_words
    assert re.findall(r"Lunch at (\d)", first + second) == list("876543") and "ask for page 2" in first
