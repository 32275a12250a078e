"""A page's words keep their places: in a table's columns, and in the order in which a person reads them."""

import io
import random

import pypdfium2
import pytest

from appliance.documents.extraction import extract
from appliance.tables.printed import document_grids
from appliance.tables.query import answer
from tests.documents.samples import drawn_pdf, typed

HEADER = ("Date", "Description", "Paid out", "Paid in", "Balance")
ENTRIES = [
    ("2026-03-02", "Elm Lettings", "700.00", "", "300.00"),
    ("2026-03-09", "J Marsh", "", "120.00", "420.00"),
    ("2026-03-14", "Market", "45.50", "", "374.50"),
    ("2026-03-25", "Payroll", "", "2,000.00", "2,374.50"),
    ("2026-03-27", "Garage", "4.50", "", "2,370.00"),
]
LEFT_EDGES = (40, 130, 300, 390, 480)
LETTERHEAD = (
    typed(40, 760, "Town Bank")
    + typed(400, 760, "Sheet 1")
    + typed(40, 740, "Your statement, with all that went in and out of the account in March")
)


def table(rows, top=700, shuffled=False):
    """Names stand at the left of their columns, and amounts at the right."""
    cells = []
    for number, row in enumerate(rows):
        for at, cell in enumerate(row):
            width = sum(3.34 if letter in ",." else 6.67 for letter in cell)
            x = LEFT_EDGES[at] + (80 - width if at > 1 and cell[:1].isdigit() else 0)
            cells += [typed(x, top - 20 * number, cell)] if cell else []
    return "".join(random.Random(1).sample(cells, len(cells)) if shuffled else cells)


def totals(content, sql="select sum(paid_out) as o, sum(paid_in) as i from t"):
    return answer(document_grids(extract(content, "a.pdf").with_page_numbers(), is_printed=True), sql).split("\n")


def scanned(content):
    pages = [
        page.render(scale=1.5).to_pil().rotate(1 - number, fillcolor="white")
        for number, page in enumerate(pypdfium2.PdfDocument(content))
    ]
    pages[0].save(saved := io.BytesIO(), "PDF", save_all=True, append_images=pages[1:], resolution=108)
    return saved.getvalue()


WHOLE = table([HEADER, *ENTRIES])
GOING_ON = (LETTERHEAD + table([HEADER, *ENTRIES[:4]]), LETTERHEAD + table(ENTRIES[4:]) + typed(250, 40, "Page 2 of 2"))


@pytest.mark.parametrize(
    "content",
    [
        pytest.param(drawn_pdf(LETTERHEAD + WHOLE), id="plain"),
        pytest.param(drawn_pdf(table([HEADER, *ENTRIES], shuffled=True)), id="drawn in any order"),
        pytest.param(drawn_pdf(table([HEADER, *ENTRIES[:2]]), table([HEADER, *ENTRIES[2:]])), id="header repeated"),
        pytest.param(drawn_pdf(*GOING_ON), id="header not repeated"),
        pytest.param(drawn_pdf(WHOLE, page_keys="/Rotate 90"), id="page turned"),
        pytest.param(drawn_pdf(f"0 1 -1 0 750 0 cm {WHOLE}"), id="writing turned"),
        pytest.param(drawn_pdf(f"-1 0 0 -1 600 800 cm {WHOLE}"), id="upside down"),
        pytest.param(drawn_pdf(WHOLE + "0.7 0.7 -0.7 0.7 0 0 cm " + typed(550, 250, "COPY", 60)), id="watermark"),
        pytest.param(
            drawn_pdf(
                table([HEADER, *ENTRIES[:2], ("", "Reference 7 of the agreed plan for paying back"), *ENTRIES[2:]])
            ),
            id="a long remark",
        ),
        pytest.param(
            drawn_pdf(table([HEADER, ("Balance brought forward", "", "", "", "1,000.00"), *ENTRIES])),
            id="a label across",
        ),
    ],
)
def test_a_statement_keeps_its_columns(content):
    result, *notes = totals(content)
    assert result == "o = 750, i = 2120"
    assert any("agree with it" in note for note in notes)


def test_a_scanned_statement_keeps_its_columns():
    assert totals(scanned(drawn_pdf(WHOLE)))[0] == "o = 750, i = 2120"


@pytest.mark.slow
def test_a_scanned_statement_goes_on_over_its_pages():
    assert totals(scanned(drawn_pdf(*GOING_ON)))[0] == "o = 750, i = 2120"


def test_an_empty_cell_is_shown():
    assert "| 2026-03-09 | J Marsh |  | 120.00 | 420.00 |" in extract(drawn_pdf(WHOLE), "a.pdf").text.split("\n")


def test_a_column_that_is_empty_throughout_stays():
    assert (
        totals(
            drawn_pdf(table([HEADER, ENTRIES[1], ENTRIES[3]])), "select count(paid_out) as o, sum(paid_in) as i from t"
        )[0]
        == "o = 0, i = 2120"
    )


def test_cells_that_nearly_touch_stay_apart():
    rows = [
        ("Date of it", "Out", "In"),
        ("2026-03-02", "700.00", ""),
        ("2026-03-09", "", "120.00"),
        ("2026-03-14", "145.50", ""),
    ]
    cells = [
        typed(x, 700 - 14 * at, cell)
        for at, row in enumerate(rows)
        for x, cell in zip((40, 105, 145), row, strict=True)
        if cell
    ]
    assert totals(drawn_pdf("".join(cells)), "select sum(out) as o, sum(in_) as i from t")[0] == "o = 845.5, i = 120"


def test_an_entry_outside_the_table_is_named():
    notes = totals(
        drawn_pdf(WHOLE + typed(40, 200, "2026-03-30") + typed(200, 200, "Late fee") + typed(330, 200, "9.00"))
    )
    assert any("not counted" in note and "Late fee" in note for note in notes)


@pytest.mark.parametrize("order", ["by line", "right first"])
@pytest.mark.parametrize("lower", [0, 7])
def test_columns_of_prose_are_read_one_after_the_other(order, lower):
    left = [f"the tenant shall keep the {thing} in order" for thing in ("flat", "stairs", "garden", "cellar")]
    right = [f"and the owner will mend the {thing} in time" for thing in ("roof", "boiler", "fence", "drains")]
    pairs = [(typed(40, 700 - 14 * at, left[at]), typed(320, 700 - lower - 14 * at, right[at])) for at in range(4)]
    drawn = (
        [one for pair in pairs for one in pair]
        if order == "by line"
        else [pair[side] for side in (1, 0) for pair in pairs]
    )
    title = "Terms of the lease for the flat on the second floor of the house in Elm Road"
    text = extract(drawn_pdf("".join(drawn) + typed(40, 730, title)), "a.pdf").text
    assert list(filter(None, text.split("\n"))) == [title, *left, *right]


def test_the_names_of_groups_stay_above_their_columns():
    groups = typed(262, 720, "Flat") + typed(445, 720, "Cottage") + typed(40, 710, "Month")
    rows = [
        ("", "Gas", "Power", "Gas", "Power"),
        ("May", "1.00", "2.00", "3.00", "4.00"),
        ("June", "5.00", "", "7.00", "8.00"),
    ]
    assert (
        totals(drawn_pdf(groups + table(rows)), "select sum(flat_gas) a, sum(cottage_gas) b from t")[0]
        == "a = 6, b = 10"
    )
