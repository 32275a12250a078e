"""Banks' own formats, formulas, and what is no table."""

from datetime import timedelta

import pytest
from openpyxl import Workbook

from appliance.documents.extraction import extract
from appliance.tables.files import grids_of
from appliance.tables.grid import TableError
from appliance.tables.query import answer
from tests.tables.asking import SUM

OFX = "<STMTTRN><DTPOSTED>20260313120000[0:GMT]\n<TRNAMT>-24.35\n<NAME>Grocer</STMTTRN>"
OFX += "<STMTTRN><DTPOSTED>20260327<TRNAMT>2100,00<NAME>Total"
CAMT = "<Ntry><Amt Ccy='EUR'>{}</Amt><CdtDbtInd>{}</CdtDbtInd><BookgDt><Dt>2026-03-{}</Dt></BookgDt>"
CAMT += "<RltdPties><Cdtr><Nm>Grocer</Nm></Cdtr></RltdPties></Ntry>"
EXPORTS = {
    "a.ofx": f"OFXHEADER:100\n\n<OFX><BANKTRANLIST>{OFX}</BANKTRANLIST><LEDGERBAL><BALAMT>9</OFX>",
    "a.qif": "!Type:Bank\nD3/13'26\nT-24.35\nPGrocer\nSFood\n$-24.35\n^\nD3/27'26\nT2,100.00\nPTotal\n^\n",
    "a.sta": ":20:X\n:25:123\n:60F:C260301EUR9,00\n:61:2603130313DR24,35NMSC\n"
    ":86:005?20Card?32Gro\ncer\n:61:260327C2100,NTRF\n:62F:C260331EUR1,00\n-",
    "a.xml": "<?xml version='1.0'?>"
    "<Document xmlns='urn:iso:std:iso:20022:tech:xsd:camt.053.001.02'><BkToCstmrStmt><Stmt>"
    f"{CAMT.format(24.35, 'DBIT', 13)}{CAMT.format(2100, 'CRDT', 27)}</Stmt></BkToCstmrStmt></Document>",
}


@pytest.fixture
def query(tmp_path):
    def query(content, sql=SUM):
        file = tmp_path / "table"
        content.save(file) if isinstance(content, Workbook) else file.write_text(content)
        return answer(grids_of(file, "text"), sql).split("\n")

    return query


@pytest.mark.parametrize("name", EXPORTS)
def test_a_bank_s_export_gives_its_entries(query, name):
    sql = "select count(*) n, sum(amount) a, (select date from t where payee = 'Grocer') d from t"
    assert query(EXPORTS[name], sql)[0] == "n = 2, a = 2075.65, d = 2026-03-13"


def test_a_bank_s_export_reads_as_a_table():
    assert "| 2026-03-13 | -24.35 | Grocer |" in extract(EXPORTS["a.ofx"].encode(), "a.ofx").text


@pytest.mark.parametrize(
    "text",
    [
        '[{"a": 1, "b": 2},\n{"a": 3, "b": 4}]',
        "<?xml version='1.0'?>\n<a>\n<b>1</b>\n</a>",
        "Dear all,\nthe boiler is mended.\nIt cost 80 euros, sadly.\nYours\n",
        "We went out early, and it rained.\nThen we had lunch, which was good.\n",
        "[server]\nport = 80\nname = box\n",
    ],
)
def test_what_is_no_table_is_refused(query, text):
    with pytest.raises(TableError, match="not a table"):
        query(text, "select count(*) from t")


def workbook(*amounts):
    book = Workbook()
    for row in [("Count", "Amount"), *enumerate(amounts, 2)]:
        book.active.append(row)
    return book


def test_formulas_that_were_saved_without_a_result_are_calculated(query, tmp_path):
    assert query(workbook("=A2*30", 5, "=B2+B3*3")) == ["sum(amount) = 140"]
    assert "| 4 | 75 |" in extract((tmp_path / "table").read_bytes(), "a.xlsx").text


@pytest.mark.parametrize(
    ("formula", "cause"), [("=NOSUCH(1)", "NOSUCH"), ("=B4", "not calculated"), ("=1/0", "#DIV/0! in B4")]
)
def test_a_formula_that_cannot_be_calculated_is_named(query, formula, cause):
    assert any(cause in note for note in query(workbook(7, 5, formula))[1:])


def test_a_workbook_s_durations_add_up(query):
    assert query(workbook(timedelta(hours=26), timedelta(minutes=45)))[0] == "sum(amount) = 26.75"


@pytest.mark.parametrize(
    ("entry", "found"),
    [
        ("<TRNAMT>-1.234,50<NAME><![CDATA[M&S]]>", "amount = -1234.5, payee = M&S, currency = EUR"),
        ("<TRNTYPE>FEE<TRNAMT>5<NAME>A&notes &amp; B", "amount = -5, payee = A&notes & B, currency = EUR"),
        ("<TRNAMT>-5<NAME>A<CURRENCY><CURSYM>USD</CURRENCY>", "amount = -5, payee = A, currency = USD"),
    ],
)
def test_an_entry_of_ofx_as_banks_write_it(query, entry, found):
    assert (
        query(f"<OFX><CURDEF>EUR<STMTTRN>{entry}</STMTTRN></OFX>", "select amount, payee, currency from t")[0] == found
    )


@pytest.mark.parametrize(("name", "end"), [("a.ofx", "</BANKTRANLIST>"), ("a.sta", ":62F:")])
def test_an_export_that_is_cut_short_says_so(query, name, end):
    assert "cut short" not in str(query(EXPORTS[name]))
    assert "cut short" in str(query(EXPORTS[name].partition(end)[0]))
