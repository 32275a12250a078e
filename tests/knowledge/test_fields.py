import json
import tarfile

import pytest

from appliance.core.errors import UsageError
from appliance.fields.asking import excerpt
from appliance.fields.locating import Line, Locator
from appliance.store.backup import back_up
from appliance.tables.grid import TableError
from appliance.tables.typed_query import answer
from tests.box import until
from tests.documents.samples import pdf
from tests.scripted import Raw, call

FIELDS = """
[collections.docs.fields]
total = { type = "number", about = "The amount paid" }
date = { type = "date" }
shop = { type = "text" }
"""
FILES = {
    "car/tyres.txt": "STATION GARAGE\n14.03.2025\nTyres 200,00\nTotal 1.240,50 €",
    "car/oil.pdf": pdf("Station Garage 2 May 2024", "Total EUR 9.50"),
    "bread.txt": "Bäckerei\n2025-06-01\nTotal 3.20",
}
SAID = {
    "Tyres": {"total": "1.240,50 €", "date": "2025-03-14", "shop": "Station garage"},
    "2 May": {"total": 9.5, "date": "2 May 2024", "shop": "Station Garage"},
    "Bäckerei": {"total": "3.50", "date": "2025-06-01", "shop": None},
}


def reads(body):
    return json.dumps(next(said for word, said in SAID.items() if word in body["messages"][-1]["content"]))


@pytest.fixture
def filled(box, shelf):
    shelf.configure(FIELDS)
    box.model.always(reads)
    shelf.sync(FILES)
    return box.client


def totals(client):
    return {row["source"]: row["total"] for row in client.query("select source, total from docs").rows}


def test_a_value_counts_only_if_it_stands_in_the_document_and_keeps_its_place(box, filled):
    result = json.loads(box.cli("index", "query", "select * from docs", "--json").stdout)
    assert result["rows"] == [
        {"source": "bread.txt", "total": None, "date": "2025-06-01", "shop": None},
        {"source": "car/oil.pdf", "total": 9.5, "date": "2024-05-02", "shop": "Station Garage"},
        {"source": "car/tyres.txt", "total": 1240.5, "date": "2025-03-14", "shop": "STATION GARAGE"},
    ]
    assert result["lacking"] == {"docs": {"total": 1, "date": 0, "shop": 1}}
    places = [(v["lack"], v["page"], v["line"], v["context"]) for v in result["values"] if v["field"] == "total"]
    assert places == [
        ("not in the text", None, None, None),
        (None, 2, None, "Total EUR 9.50"),
        (None, None, 4, "Total 1.240,50 €"),
    ]


def test_the_model_is_asked_once_for_each_version_and_for_a_new_field(box, shelf, filled):
    (shelf.folder / "bread.txt").rename(shelf.folder / "loaf.txt")
    shelf.sync()
    box.stop()
    shelf.sync()
    assert len(box.model.requests) == 3
    shelf.sync({"loaf.txt": "Bäckerei\nTotal 3.50"})
    assert (len(box.model.requests), totals(box.client)["loaf.txt"]) == (4, 3.5)
    shelf.configure(FIELDS + 'tax = { type = "number" }')
    box.client.add_collection("docs", str(shelf.folder))
    shelf.sync()
    asked = [list(each["response_format"]["json_schema"]["schema"]["properties"]) for each in box.model.requests[4:]]
    assert asked == [["tax"]] * 3


def test_a_correction_follows_its_file_outlives_the_index_and_is_backed_up(box, shelf, filled, tmp_path):
    with pytest.raises(UsageError, match=r"could be 1\.25 or 1250"):
        filled.correct("docs", "bread.txt", "total", "1.250")
    assert box.cli("index", "correct", "docs", "bread.txt", "total", "-3,20").returncode == 0
    box.stop()
    box.home.index.unlink()
    (shelf.folder / "bread.txt").rename(shelf.folder / "loaf.txt")
    shelf.sync()
    assert totals(box.client)["loaf.txt"] == -3.2
    back_up(box.home, tmp_path / "backup.tgz")
    with tarfile.open(tmp_path / "backup.tgz") as archive:
        assert "config/corrections.toml" in archive.getnames()
    box.client.correct("docs", "loaf.txt", "total", None)
    assert totals(box.client)["loaf.txt"] is None


def test_a_result_says_what_would_make_its_figure_wrong(box, shelf, filled):
    filled.correct("docs", "bread.txt", "total", "3.20")
    box.model.always('{"total": "7.00", "date": "03/04/2025"}')
    new = "03/04/2025\nTotal $7.00"
    shelf.sync({"bread.txt": new, "copy.txt": new, "bad.pdf": b"%PDF-1.4 broken"})
    with box.home.corrections.open("a") as file:
        file.write('[[corrections]]\ncollection = "Docs"\nsource = "typo.txt"\nfield = "total"\nvalue = 1')
    notes = "\n".join(filled.query("select sum(total) from docs where date >= '2025-01-01'").notes)
    for said in (
        "1 of 5 documents in docs lacks `total`: 1 unreadable (bad.pdf)",
        "`total` mixes EUR, USD",
        "03/04/2025 is taken as 2025-04-03",
        "these copies are left out: bread.txt",
        "corrections are not used: bread.txt",
        "no known file or field: typo.txt",
    ):
        assert said in notes
    shelf.configure(FIELDS, collection='date_order = "month first"')
    assert filled.fields("docs", "copy.txt")[1].value == "2025-03-04"


def test_ask_sums_with_a_source_for_every_row_and_says_what_is_lacking(box, filled):
    query = call("query_docs", sql="select sum(total) from docs where shop like '%garage%'")
    box.model.says(query, "You spent 1,250.00 euros.", query, "You spent 1300 euros.")
    run = filled.wait(filled.start("What did I spend on the vehicle?", ask=True).id)
    assert box.model.results()[0].startswith("sum(total) = 1250\n[1 of 3 documents in docs lacks `total`")
    assert [(source.source, source.checked) for source in run.sources] == [
        ("car/oil.pdf", True),
        ("car/tyres.txt", True),
    ]
    assert run.answer.startswith("You spent 1,250.00 euros.\n(1 of 3 documents")
    assert "[unverified: 1300 is not" in filled.wait(filled.start("What did I spend?", ask=True).id).answer


def test_a_model_that_is_down_stops_the_sync_with_its_reason_and_loses_nothing(box, shelf):
    shelf.configure(FIELDS)
    shelf.write(FILES)
    box.model.always(lambda body: Raw(status=400) if "Tyres" in str(body) else reads(body))
    assert "the fields of docs are not all filled" in until(lambda: box.client.index().failure)
    assert [value.lack for value in box.client.fields("docs") if value.field == "date"] == [None, None, "not read yet"]
    box.model.always(reads)
    shelf.sync()
    assert totals(box.client)["car/tyres.txt"] == 1240.5


def test_a_run_reaches_only_its_own_collections_and_a_rule_on_searching_holds(box, shelf, tmp_path):
    box.model.always(reads)
    box.write({"pay.txt": "Bäckerei salary"}, tmp_path / "private")
    private = f'[collections.private]\npath = "{tmp_path / "private"}"\nfields.total.type = "number"'
    shelf.configure(FIELDS + private)
    shelf.sync({"bread.txt": FILES["bread.txt"]})
    calls = [
        call("query_docs", sql="select source from private"),
        call("read_doc", source="private/pay.txt"),
        call("search_docs", query="salary", collection="private"),
    ]
    box.run(calls, "Done.", collections=["docs"])
    assert [told[:5] for told in box.model.told()] == ["Error"] * 3
    shelf.configure(FIELDS + '[permissions]\ndeny = ["search_docs"]')
    box.run("Done.")
    assert not {"read_doc", "query_docs"} & {tool["function"]["name"] for tool in box.model.requests[-1]["tools"]}


TABLES = {
    "my-bills": {
        "columns": {"source": "text", "total": "number", "day": "date"},
        "rows": [["a", 0.1, "2025-01-02"], ["b", 0.2, "2025-03-04"], ["c", 5, None]],
    }
}


@pytest.mark.parametrize(
    ("sql", "rows", "matching"),
    [
        ("select sum(total) as s from my_bills where day like '2025%' -- from", [{"s": 0.3}], [0, 1]),
        ('select source from "my-bills" order by total desc limit 1;', [{"source": "c"}], [2]),
        ("select count(*) n from my_bills b where b.total > (select min(total) from my_bills)", [{"n": 2}], [1, 2]),
        ("select count(*) n from my_bills a join my_bills b", [{"n": 9}], None),
    ],
)
def test_the_rows_behind_a_result_are_known(sql, rows, matching):
    found = answer(TABLES, sql)
    assert (found["rows"], found["matching"]) == (rows, matching)


@pytest.mark.parametrize(
    ("sql", "said"),
    [
        ("delete from `my-bills`", "only a SELECT"),
        ('select sum("amount") from my_bills', r"my_bills\(source, total, day\)"),
        ("select * from my_bills where day > '01.02.2025'", "YYYY-MM-DD"),
        ("select sum(day) from my_bills", "holds dates"),
    ],
)
def test_a_query_that_would_mislead_is_refused(sql, said):
    with pytest.raises(TableError, match=said):
        answer(TABLES, sql)


@pytest.mark.parametrize(
    ("kind", "text", "said", "values"),
    [
        ("number", "TOTAL:RM9.00", "9", {"9"}),
        ("number", "Net à payer  1 234,50 €", "1234.50", {"1234.5"}),
        ("number", "Tape 2 100,00", "100,00", {"100"}),
        ("number", "Total 1,250\nTax 12.50", "1,250", {"1250"}),
        ("number", "Refund -12.00", "12.00", {"-12"}),
        ("number", "Total - 12.00\n--------", "12.00", {"12"}),
        ("number", "Total 119.00", "19.00", set()),
        ("number", "14/03/2025 10:41", "41", set()),
        ("number", "3.00\n4.00", "3.00 + 4.00", set()),
        ("date", "Date:14/03/202510:41", "2025-03-14", {"2025-03-14"}),
        ("date", "03/04/2025, due 04/20/2025", "03/04/2025", {"2025-03-04"}),
        ("date", "03/04/25", "03/04/25", {"2025-03-04", "2025-04-03"}),
        ("date", "Paris, le 1er février 2025", "1 February 2025", {"2025-02-01"}),
        ("date", "Issued March 3rd, 2025 at noon", "2025-03-03", {"2025-03-03"}),
        ("date", "05 MAR 18 18:24", "05 MAR 18 18:24", {"2018-03-05"}),
        ("date", "発行日2025年3月4日", "2025-03-04", {"2025-03-04"}),
        ("date", "14/03/2025", "2025-03-15", set()),
        ("text", "ÉPICERIE DU\nPORT S.A.", "Epicerie du Port SA", {"ÉPICERIE DU PORT S.A"}),
        ("text", "Shellfish", "Shell", set()),
    ],
)
def test_a_value_may_differ_from_the_document_in_form_but_not_in_substance(kind, text, said, values):
    found = Locator([Line(line) for line in text.split("\n")]).find(kind, said)
    assert set(found.readings.values()) == values


@pytest.mark.parametrize(
    ("text", "unit"),
    [
        ("Tea 9.00 SR\nTotal 9.00", ""),
        ("Tea 4.00 SR\nTax RM0.50\nTotal 9.00", "MYR"),
        ("le 3 mars, 45000 km\nTVA 1,50 €\nTotal 9,00", "EUR"),
        ("Ukupno 9,00 KM", "BAM"),
    ],
)
def test_a_tax_code_or_a_small_word_beside_a_figure_is_no_currency(text, unit):
    assert Locator([Line(line) for line in text.split("\n")]).find("number", "9.00").unit == unit


def test_of_a_long_document_the_model_gets_both_ends_and_the_lines_about_the_field():
    texts = ["Sender", *["Some terms."] * 900, "Amount payable", "12.00", *["Some terms."] * 900, "Signed"]
    shown = [line.text for line in excerpt([Line(text) for text in texts], "The amount paid", 1000)]
    assert [text for text in shown if text != "Some terms."] == ["Sender", "Amount payable", "12.00", "Signed"]
    assert len("\n".join(shown)) <= 1000
