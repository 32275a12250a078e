"""Marks that change what a form or a contract says."""

import io

import openpyxl
import pytest
from openpyxl.styles import Font
from reportlab.pdfgen.canvas import Canvas

from appliance.documents.extraction import extract
from tests.documents import samples
from tests.documents.samples import drawn_pdf, typed

PETS = typed(50, 700, "Pets are not allowed")


def run(text, formats=""):
    return f"<w:r><w:rPr>{formats}</w:rPr><w:t>{text}</w:t></w:r>"


def word(formats, styles=""):
    runs = run("Pets are ", '<w:strike w:val="0"/>') + run("n", formats) + run("ot ", formats) + run("allowed")
    return samples.word_file(f"<w:p>{runs}</w:p>", styles)


def open_document():
    style = '<style name="T1"><text-properties text-line-through-style="solid"/></style>'
    body = '<body><text><p>Pets are <span style-name="T1">not</span> allowed</p></text></body>'
    return samples.archive({"content.xml": f"<document>{style}{body}</document>"})


def slides():
    return samples.pptx('Pets are </a:t></a:r><a:r><a:rPr strike="sngStrike"/><a:t>not</a:t></a:r><a:r><a:t> allowed')


STYLE = '<w:style w:styleId="Gone"><w:rPr><w:strike/></w:rPr></w:style>'
STRIKE_OUT = "/Annots[<</Subtype/StrikeOut/Rect[97 697 115 711]/QuadPoints[97 711 115 711 97 697 115 697]>>]"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.docx", word("<w:strike/>")),
        ("a.docx", word("<w:dstrike/>")),
        ("a.docx", word('<w:rStyle w:val="Gone"/>', STYLE)),
        ("a.odt", open_document()),
        ("a.pptx", slides()),
        ("a.html", b"<p>Pets are <del>not</del> allowed"),
        ("a.html", b'<p>Pets are <span style="text-decoration: line-through">not</span> allowed'),
        (
            "a.html",
            b'<style>p .c1 {text-decoration:line-through}</style><p>Pets are <span class="c1">not</span> allowed',
        ),
        ("a.epub", samples.epub("Terms", 'Pets are <span style="text-decoration:line-through">not</span> allowed')),
        ("a.rtf", rb"{\rtf1 Pets are {\striked1 not} allowed}"),
        ("a.pdf", drawn_pdf(PETS + "97 703.5 m 115 703.5 l S")),
        ("a.pdf", drawn_pdf(PETS + "97 703 18 0.7 re f")),
        ("a.pdf", drawn_pdf(PETS, page_keys=STRIKE_OUT)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_struck_through_is_marked(name, content):
    assert "Pets are ~~not~~ allowed" in extract(content, name).text


def test_a_line_under_a_word_is_no_strike():
    assert extract(drawn_pdf(PETS + "97 698.5 m 115 698.5 l S"), "a.pdf").text == "Pets are not allowed"


def test_a_struck_cell_is_marked():
    book, content = openpyxl.Workbook(), io.BytesIO()
    book.active.append([900, 750])
    book.active["A1"].font = Font(strike=True)
    book.save(content)
    assert "| ~~900~~ | 750 |" in extract(content.getvalue(), "a.xlsx").text


def field(checked):
    box = f'<w:checkBox><w:default w:val="0"/>{checked}</w:checkBox>'
    return f"<w:r><w:fldChar><w:ffData>{box}</w:ffData></w:fldChar></w:r>"


def sign(code):
    return f'<w:r><w:sym w:font="Wingdings" w:char="{code}"/></w:r>'


BOXES = "50 699 10 10 re S 52 704 m 55 701 l 59 708 l S 120 699 10 10 re S "


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.docx", samples.word_file(f"<w:p>{field('<w:checked/>')}{run(' Yes ')}{field('')}{run(' No')}</w:p>")),
        ("a.docx", samples.word_file(f"<w:p>{sign('F0FE')}{run(' Yes ')}{sign('F0A8')}{run(' No')}</w:p>")),
        ("a.html", b"<form><input type=checkbox checked> Yes <input type=radio> No</form>"),
        ("a.pdf", drawn_pdf(BOXES + typed(65, 700, "Yes") + typed(135, 700, "No"))),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_box_shows_whether_it_is_ticked(name, content):
    assert extract(content, name).text.split() == ["☒", "Yes", "☐", "No"]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.docx", samples.word_file("<w:p>" + run("900") + run("1", '<w:vertAlign w:val="superscript"/>') + "</w:p>")),
        ("a.html", b"<p>900<sup>1</sup>"),
        ("a.rtf", rb"{\rtf1 900{\super 1}}"),
        ("a.pdf", drawn_pdf(typed(50, 700, "900") + typed(70, 704.5, "1", 8))),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_footnote_s_number_does_not_join_a_figure(name, content):
    assert extract(content, name).text == "900¹"


def test_hidden_text_is_not_read():
    assert extract(word("<w:vanish/>"), "a.docx").text == "Pets are allowed"


def test_a_style_strikes_only_what_its_whole_selector_fits():
    style = "<style>li.done span { text-decoration: line-through }</style>"
    page = f'<html>{style}<ul><li class="done"><span>Gas</span></li><li><span>Rent</span></li></ul></html>'
    text = extract(page.encode(), "a.html").text
    assert ("~~Gas~~" in text, "~~Rent~~" in text) == (True, False)


def test_a_forms_tick_stands_beside_its_own_label():
    page = Canvas(saved := io.BytesIO())
    for left, label, is_ticked in ((100, "Yes", False), (180, "No", True)):
        page.acroForm.checkbox(name=f"box{left}", x=left, y=697, size=12, checked=is_ticked)
        page.drawString(left + 16, 700, label)
    page.drawString(100, 760, "Are pets allowed in the flat, as the lease says?")
    page.save()
    assert "☐ Yes ☒ No" in " ".join(extract(saved.getvalue(), "form.pdf").text.split())


LEVELS = '<list-level-style-number num-format="1" num-suffix="." start-value="4"/>'
LEVELS += '<list-level-style-number num-format="a" num-suffix=")" display-levels="2"/>'
ODT_STYLES = f'<list-style name="L">{LEVELS}</list-style><style name="H"><text-properties display="none"/></style>'
ODT_STYLES += '<list-style name="B"><list-level-style-bullet bullet-char="☐"/></list-style>'
ITEM = "<list-item><p>Rent</p></list-item>"


@pytest.mark.parametrize(
    ("body", "text"),
    [
        ("<p>Signed on <date>4 March</date>.</p>", "Signed on 4 March."),
        ('<p>Pets are <span style-name="H">not </span>allowed</p>', "Pets are allowed"),
        ("<p>Pets <annotation><date>2026</date><p>not</p></annotation>allowed</p>", "Pets [Comment: not]allowed"),
        ("<p>900<note><note-citation>1</note-citation><note-body><p>20</p></note-body></note></p>", "900[Note: 20]"),
        (
            f'<list style-name="L"><list-item><p>A</p><list>{ITEM * 2}</list></list-item></list>',
            "4. A 4.a) Rent 4.b) Rent",
        ),
        (f'<list style-name="L" continue-numbering="true">{ITEM}</list>' * 2, "4. Rent 5. Rent"),
        (f'<list style-name="L">{ITEM}</list>' * 2 + f'<list style-name="B">{ITEM}</list>', "4. Rent 4. Rent ☐ Rent"),
        ('<p><fieldmark type="a.FORMCHECKBOX"><param name="Checkbox_Checked" value="true"/></fieldmark></p>', "☒"),
        (
            '<table><table-row><table-cell number-rows-spanned="2"><p>Flat</p></table-cell></table-row>'
            "<table-row><covered-table-cell/><table-cell><p>2</p></table-cell></table-row></table>",
            "| Flat | | Flat | 2 |",
        ),
    ],
)
def test_libreoffice_s_text_reads_as_it_is_shown(body, text):
    content = samples.archive({"content.xml": f"<document>{ODT_STYLES}<body><text>{body}</text></body></document>"})
    assert " ".join(extract(content, "a.odt").text.split()) == text


def test_a_row_of_word_that_begins_further_in_keeps_its_column():
    row = f'<w:tr><w:trPr><w:gridBefore w:val="2"/></w:trPr><w:tc><w:p>{run("120")}</w:p></w:tc></w:tr>'
    assert extract(samples.word_file(f"<w:tbl>{row}</w:tbl>"), "a.docx").text == "|  |  | 120 |"


def test_a_table_inside_a_layout_keeps_its_cells_and_its_place():
    inner = "<table><thead><tr><th>Out<th>In<tbody><tr><td><td>1<b>20</b></table>"
    text = extract(f"<title>Bill</title><table><tr><td>{inner}<tr><td>Thanks</table>".encode(), "a.html").text
    assert " ".join(text.replace("-", "").split()) == "Bill | Out | In | | | | | | 120 | Thanks"
