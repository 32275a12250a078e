import pytest

from appliance.core.documents import UnreadableError
from appliance.documents.extraction import extract
from appliance.knowledge.reading.chunks import Chunker
from tests.documents import samples
from tests.real_models import small_embedder

SAID = "L'été, la chaudière est éteinte."


def chunks(name, content, chunker=None):
    return list((chunker or Chunker(None, 256)).chunks(extract(content, name)))


@pytest.mark.parametrize(
    ("name", "content", "place"),
    [
        ("a.PDF", samples.pdf("Contents", "The pump hums."), {"page": 2}),
        ("a.docx", samples.docx("Cellar", "The pump hums."), {"heading": "Cellar"}),
        ("a.xlsx", samples.xlsx("Cellar", "The pump hums."), {"heading": "Cellar"}),
        ("a.pptx", samples.pptx("Contents", "The pump hums."), {"page": 2}),
        ("a.epub", samples.epub("Cellar", "The pump hums."), {"heading": "Cellar"}),
        ("a.html", b"<h1>House</h1><p>Old.</p><h2>Cellar</h2><p>The pump hums.</p>", {"heading": "House > Cellar"}),
        ("a.eml", b"From: a@b.example\nSubject: Hi\nContent-Transfer-Encoding: base64\n\nVGhlIHB1bXAgaHVtcy4=\n", {}),
        ("a.md", b"---\na: b\n---\n# House\n```\n# no\n```\n## Cellar\nThe pump hums.", {"heading": "House > Cellar"}),
        ("a.md", b"# House\r\nOld.\r\n\r\n# Cellar\r\nThe pump hums.", {"heading": "Cellar", "line": 4}),
        ("a.csv", b"Report\nroom;note\ncellar;The pump hums.\n", {"heading": "room;note"}),
        ("a.py", b"\n\n# The pump hums.\nx = 1\n", {"heading": None, "line": 3}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_each_format_gives_its_text_with_its_place(name, content, place):
    (found,) = (chunk for chunk in chunks(name, content) if "The pump hums." in chunk.text)
    assert {field: getattr(found, field) for field in place} == place


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_text_reads_the_same_however_it_was_saved(encoding):
    assert chunks("a.txt", f"{SAID}\r\n".encode(encoding))[0].text == SAID
    assert chunks("a.htm", f"<meta charset={encoding}><p>{SAID}</p>".encode(encoding))[0].text == SAID


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        pytest.param("a.pdf", samples.pdf(""), "no text", marks=pytest.mark.slow),
        ("a.pdf", b"%PDF-1.4 cut short", "damaged"),
        ("a.docx", samples.docx("a", "b")[:200], "damaged"),
        ("a.xlsx", b"\xd0\xcf\x11\xe0" + bytes(600), "encrypted"),
        ("a.txt", bytes(range(256)), "damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_read_gives_its_cause(name, content, cause):
    with pytest.raises(UnreadableError, match=f"^{cause}"):
        extract(content, name)


def test_chunks_fit_the_window_with_their_heading_and_lose_nothing():
    from tokenizers import Tokenizer

    file = str(small_embedder() / "tokenizer.json")
    tokenizer = Tokenizer.from_file(file)
    tokenizer.no_truncation()
    tokenizer.no_padding()
    text = f"# {'Long title ' * 50}\n\n" + f"{SAID} 0x3fa9-{'9' * 30} " * 60 + "\n\n" + "x" * 5000
    found = chunks("a.md", text.encode(), Chunker(file, 126))
    assert max(len(tokenizer.encode(f"{chunk.lead}\n{chunk.text}")) for chunk in found) <= 128
    assert "".join("".join(chunk.text for chunk in found).split()) == "".join(text.split())
