"""Processor time for a page of a typed PDF: `python -m scripts.bench.typed_pdf [FILE…]`, or made-up ones."""

import sys
import time
from pathlib import Path

from appliance.documents.extraction import extract
from tests.documents.samples import drawn_pdf, typed

_LINE = "The tenant shall keep the flat in good order and tell the landlord of any fault within seven days of it."
_ENTRY = {40: "2026-03-02", 110: "Card payment to Corner Grocer 55120", 340: "45.50", 500: "2,374.50"}


def main() -> None:
    prose = "".join(typed(40, 770 - 12 * line, _LINE, 10) for line in range(60))
    statement = "".join(typed(x, 770 - 14 * line, cell, 10) for line in range(50) for x, cell in _ENTRY.items())
    made_up = {"60 lines of prose": drawn_pdf(*[prose] * 20), "50 rows of a statement": drawn_pdf(*[statement] * 20)}
    for name, content in ({name: Path(name).read_bytes() for name in sys.argv[1:]} or made_up).items():
        extract(content, "a.pdf")  # The libraries load once.
        began = time.process_time()
        pages = len(extract(content, "a.pdf").pages)
        print(f"{name}: {1000 * (time.process_time() - began) / pages:.1f} ms a page")


if __name__ == "__main__":
    main()
