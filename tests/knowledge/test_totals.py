"""A figure over a collection covers every document, or says that it does not."""

import json
import re

from tests.scripted import call

BILLS = {f"phone/{number}.txt": f"Vodafone bill {number}\nTotal {number}.50" for number in range(1, 21)}
QUESTION = "How much did I pay Vodafone?"


def ask(box, *replies):
    script = iter(replies)

    def model(body):
        if "response_format" not in body:
            return next(script)
        return json.dumps({"total": "".join(re.findall(r"Total (.*)", body["messages"][-1]["content"]))})

    box.model.always(model)
    return box.client.wait(box.client.start(QUESTION, ask=True).id).answer


def test_a_search_says_how_many_documents_match(box, shelf):
    shelf.sync(BILLS | {"gas.txt": "The gas"})
    assert "10 of the 20 documents that match" in box.cli("search", "the vodafone").stderr


def test_an_answer_from_a_few_of_the_matching_documents_says_so_however_it_is_worded(box, shelf):
    shelf.sync(BILLS)
    assert "only 5 of the 20 documents that match" in ask(box, "You paid 880.92 [1][2].")
    assert "only 5 of the 20" in box.model.requests[0]["messages"][-1]["content"]
    assert "only 5 of the 20" in ask(box, 'You have five: "Vodafone bill" [1].')


def test_a_question_reaches_every_document_through_ask_each(box, shelf):
    shelf.sync(BILLS | {"bad.pdf": b"%PDF-1.4 broken"})
    asking = call("ask_each", files="*", fields={"total": "The total"})
    answer = ask(box, asking, call("query_table", path="/tmp/each.csv", sql="select sum(total) from t"), "220.00")
    assert answer.startswith("220.00\n(1 of 21 documents lacks `total`: 1 unreadable (docs/bad.pdf).)")


def test_papers_declares_the_usual_fields_and_an_amount_with_two_readings_is_left_open(box, shelf):
    shelf.write({"a.txt": "Gas Co\nTotal 1.250", "b.txt": "Gas Co\nTotal 1.250\nTax 12,50"})
    box.model.always(json.dumps({"sender": "Gas Co", "kind": "bill", "total": "1.250"}))
    box.client.add_collection("docs", str(shelf.folder), papers=True)
    shelf.current()
    result = box.client.query("select * from docs")
    same = {"sender": "Gas Co", "kind": "bill", "date": None, "due_date": None}
    assert result.rows == ({"source": "a.txt", "total": None, **same}, {"source": "b.txt", "total": 1250, **same})
    assert any("two ways (a.txt)" in note for note in result.notes)


def test_a_correction_keeps_its_currency_and_says_when_it_has_lapsed(box, shelf):
    shelf.configure('[collections.docs.fields]\ntotal.type = "number"')
    box.model.always('{"total": "310"}')
    shelf.sync({"a.txt": "310 USD"})
    corrected = [box.client.correct("docs", "a.txt", "total", typed)[0] for typed in ("1.469", "€285.40")]
    assert [(each.value, each.unit) for each in corrected] == [(1.469, "USD"), (285.4, "EUR")]
    shelf.sync({"a.txt": "Now 310 USD"})
    assert [(each.value, each.outdated) for each in box.client.fields("docs")] == [(310, "285.4")]


def test_a_value_may_be_quoted_as_the_query_showed_it(box, shelf):
    shelf.configure('[collections.docs.fields]\ntotal.type = "number"')
    box.model.always('{"total": "310"}')
    shelf.sync({"a.txt": "Please pay 310 USD"})
    answer = ask(box, call("query_docs", sql="select sum(total) from docs"), '"total 310" [1], not "total 311" [1]')
    assert answer.startswith('"total 310" [1], not "total 311" [unverified: these words are not in a.txt]')
