"""The command `doctext` in a run's sandbox: it prints a document's text, as `read_file` gives it."""

import argparse
import os
import signal
import sys
from pathlib import Path

from appliance.core.documents import UnreadableError
from appliance.documents.extraction import extract


def main() -> int:
    parser = argparse.ArgumentParser(prog="doctext", description="Print the text of a PDF, an Office file or a scan.")
    parser.add_argument("files", nargs="+", metavar="FILE")
    paths, failed = parser.parse_args().files, False
    with open(os.dup(1), "w", encoding="utf-8", errors="replace") as output:
        os.dup2(2, 1)  # Whatever a library prints must not land in the text.
        for path in paths:
            try:
                document = extract(Path(path).read_bytes(), path)
            except (UnreadableError, OSError) as error:
                print(f"doctext: {path}: {error.strerror if isinstance(error, OSError) else error}", file=sys.stderr)
                failed = True
                continue
            print(document.with_page_numbers().rstrip("\n"), file=output, flush=True)
            for remark in document.left_out:
                print(f"doctext: {path}: left out: {remark}", file=sys.stderr)
    return int(failed)


if __name__ == "__main__":
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # As in `doctext a.pdf | head`.
    sys.exit(main())
