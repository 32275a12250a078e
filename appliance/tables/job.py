"""The program in the sandbox: neither a user's table nor a model's SQL is ever handled by the daemon.

Its input is a line of JSON with the order, and then the file's bytes, unless its folder is a kept one that holds them.
"""

import gc
import json
import os
import shutil
import sys
from pathlib import Path

REFUSED = 3
"""The exit code when what it prints is a reason, and no result."""


def main() -> None:
    gc.disable()  # Millions of rows pass, and none is in a cycle.
    order = json.loads(sys.stdin.buffer.readline())
    if not order["is_kept"]:
        with open("table", "wb") as file:
            shutil.copyfileobj(sys.stdin.buffer, file)
    # SQLite reads this when it is loaded, so it comes before the imports.
    os.environ["SQLITE_TMPDIR"] = os.getcwd()
    from appliance.tables.files import grids_of
    from appliance.tables.grid import TableError
    from appliance.tables.query import answer

    try:
        grids = grids_of(Path("table"), order["source"])
        text, code = answer(grids, order["sql"], Path() if order["is_kept"] else None), 0
    except TableError as error:
        text, code = str(error), REFUSED
    sys.stdout.buffer.write(text.encode(errors="replace"))
    sys.exit(code)


if __name__ == "__main__":
    main()
