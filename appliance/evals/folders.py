"""Whole folders of ordinary files, drawn from a seed. Their shapes are the files in `shapes/`."""

import io
import random
import time
from collections.abc import Iterator, Mapping
from datetime import datetime
from functools import lru_cache
from pathlib import Path

from pydantic import Field

from appliance.core.formats.parsing import parse_toml
from appliance.core.value import Value
from appliance.evals.bulk import fill

SCANS = (".png", ".jpg", ".pdf")
_SHAPES = Path(__file__).parent / "shapes"


class _Shape(Value):
    """One file or a series of them. `{n}` and `{time}` count the copies, and in `line` and `put` the lines."""

    copies: int = 1
    text: str = ""
    lines: int = 0
    line: dict[str, int] = Field(default_factory=dict)
    """The forms of the lines that follow `text`, each with its weight."""
    put: dict[int, str] = Field(default_factory=dict)
    start: datetime = datetime(2026, 1, 1)
    every_hours: float = 24


class _Shapes(Value):
    files: dict[str, _Shape]


def folder_texts(name: str, seed: int) -> Iterator[tuple[str, str]]:
    """Each file's path and text. A scan's is the text that it shows."""
    for pattern, shape in parse_toml(_Shapes, (_SHAPES / f"{name}.toml").read_bytes(), name).files.items():
        draw = random.Random(f"{seed} {pattern}").random
        series = (shape.start, shape.every_hours * 3600, draw)
        forms = [form for form, weight in shape.line.items() for _ in range(weight)]
        for copy in range(1, shape.copies + 1):
            lines = (
                fill(shape.put.get(number) or forms[int(draw() * len(forms))], number, *series) + "\n"
                for number in range(1, shape.lines + 1)
            )
            yield fill(pattern, copy, *series), fill(shape.text, copy, *series) + "".join(lines)


@lru_cache(maxsize=8)
def folder_files(name: str, seed: int) -> Mapping[str, bytes]:
    return {
        path: _scan(path, text) if path.endswith(SCANS) else text.encode() for path, text in folder_texts(name, seed)
    }


def _scan(path: str, text: str) -> bytes:
    """A picture of the text, a little askew, with no text layer."""
    from PIL import Image, ImageDraw  # Not above, since only a box has it.

    page = Image.new("L", (900, 140 + 42 * text.count("\n")), 245)
    ImageDraw.Draw(page).multiline_text((60, 60), text, 30, font_size=28, spacing=14)
    saved = io.BytesIO()
    saved.name = path
    # A PDF would otherwise hold the present time, and so differ on each run.
    dates = dict.fromkeys(("creationDate", "modDate"), time.gmtime(0))
    page.rotate(0.6, Image.Resampling.BILINEAR, fillcolor=245).save(saved, None, resolution=150, **dates)
    return saved.getvalue()
