"""A Jupyter notebook: its cells, and what they printed."""

import json
import re
from typing import Any

from appliance.core.documents import Document
from appliance.documents.composer import Composer, clean
from appliance.documents.plain_text import decode, markdown_headings
from appliance.documents.reading import Reading

_COLOUR = re.compile(r"\x1b\[[\d;]*m")


def read_notebook(content: bytes, reading: Reading) -> Document:
    composer, pictures = Composer(), 0
    for cell in json.loads(decode(content))["cells"]:
        source = clean("".join(cell.get("source", ""))).strip()
        if cell.get("cell_type") == "markdown":
            composer.include(Document(source, list(markdown_headings(source))))
        elif source:
            composer.add(f"```\n{source}\n```")
        for output in cell.get("outputs", ()):
            pictures += any(kind.startswith("image/") for kind in output.get("data", {}))
            if printed := _printed(output):
                composer.add(f"Output:\n{_COLOUR.sub('', printed)}")
    if pictures:
        composer.leave_out(f"pictures among its outputs, of which it has {pictures}")
    return composer.document()


def _printed(output: dict[str, Any]) -> str:
    if output.get("output_type") == "error":
        return f"{output.get('ename')}: {output.get('evalue')}"
    data = output.get("data", {})
    return "".join(output.get("text") or data.get("text/markdown") or data.get("text/plain") or "")
