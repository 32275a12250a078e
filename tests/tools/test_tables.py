"""`query_table` through a real run. tests/tables holds what it makes of each kind of table."""

import io
import os
import zipfile

import pytest
from openpyxl import Workbook

from appliance.tools import file_access, tables
from tests.box import Box
from tests.scripted import call

SUM = "SELECT SUM(cost) FROM t"
ROWS = [("What", "Cost"), ("tea", 4), ("jam", 36)]


def workbook():
    book, saved = Workbook(), io.BytesIO()
    for row in ROWS:
        book.active.append(row)
    book.save(saved)
    return saved.getvalue()


def word_file():
    rows = ["".join(f"<w:tc><w:p><w:r><w:t>{cell}</w:t></w:r></w:p></w:tc>" for cell in row) for row in ROWS]
    table = "".join(f"<w:tr>{row}</w:tr>" for row in rows)
    namespace = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"
    saved = io.BytesIO()
    with zipfile.ZipFile(saved, "w") as archive:
        document = f'<w:document xmlns:w="{namespace}"><w:body><w:tbl>{table}</w:tbl></w:body></w:document>'
        archive.writestr("word/document.xml", document)
    return saved.getvalue()


@pytest.fixture(scope="module")
def query(tmp_path_factory):
    box = Box(tmp_path_factory.mktemp("tables"))

    def query(path, content, sql=SUM):
        box.write({path: content})
        box.run(call("query_table", path=path, sql=sql), "Done.")
        return box.model.results()[-1]

    yield query
    box.stop()
    box.model.close()


def test_the_value_comes_first_and_the_doubts_follow(query):
    text = "\ufeffWhat;Cost\r\nTea;0,10\r\ntea;0,20\r\nrent;900\r\nTotal;900,30"
    result = query("a.csv", text, f"{SUM} WHERE what = 'TEA'")
    assert result == "SUM(cost) = 0.3\n[The row `Total;900,30` is a total, and is not in t]"


@pytest.mark.parametrize(("path", "make"), [("a.xlsx", workbook), ("a.docx", word_file)])
def test_workbooks_and_documents_are_tables_too(query, path, make):
    assert query(path, make()) == "SUM(cost) = 40"


def test_a_refusal_is_an_error_that_names_the_cause(query):
    result = query("b.csv", "a;cost\nx;1.234\n")
    assert result.startswith("Error")
    assert "could be 1.234 or 1234" in result


def test_a_masked_file_is_not_read(query):
    assert "masked" in query(".env", "a,cost\nx,5\n")


def test_a_large_file_is_loaded_once_for_each_version(box):
    def loaded():
        return {file: file.stat().st_mtime_ns for file in box.home.document_cache.parent.glob("*tables/*/*.db")}

    def total():
        box.run(call("query_table", path="long.csv", sql=SUM), "Done.")
        return box.model.results()[-1]

    box.write({"long.csv": "what,cost\n" + f"{'tea' * 3000},1.5\n" * 1000 + "Total,1500\n"})
    first, before = total(), loaded()
    assert first.startswith("SUM(cost) = 1500\n[The row `Total,1500` is a total")
    assert (total(), loaded(), len(before)) == (first, before, 1)
    status = (file := box.workspace / "long.csv").stat()
    file.write_bytes(file.read_bytes().replace(b"1.5", b"2.5"))
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert total().startswith("SUM(cost) = 2500")


def test_a_file_over_the_limit_is_refused_by_name(query, monkeypatch):
    monkeypatch.setattr(file_access, "MAX_BYTES", 1000)
    monkeypatch.setattr(tables, "MAX_MB", 0)
    assert "huge.csv is over the limit" in query("huge.csv", "what,cost\n" + "tea,1.5\n" * 600)
