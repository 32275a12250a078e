"""Writes page/src/api/schema.ts from the daemon's OpenAPI schema.

python -m scripts.page_types
"""

import json
import subprocess
import tempfile
from pathlib import Path

from tests.box import Box

PAGE = Path(__file__).parent.parent / "page"
TYPES = PAGE / "src/api/schema.ts"


def types_of(box: Box) -> str:
    schema = json.dumps(box.http("GET", "/openapi.json").json())
    return subprocess.check_output(["node", "types.mjs"], input=schema, text=True, cwd=PAGE)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        box = Box(Path(folder))
        try:
            TYPES.write_text(types_of(box))
        finally:
            box.stop()
