"""What is drawn on a page and changes what it says: lines through words, and boxes with or without a tick."""

import ctypes
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pypdfium2 as pdfium
import pypdfium2.raw as raw

from appliance.documents.formats.pdf.words import Box, Frame
from appliance.documents.layout.lines import Piece
from appliance.documents.marks import TICKED, UNTICKED

_THIN = 6.5
_BOX_SIDES = (6.5, 20)
"""In points. Anything smaller is a bullet."""
_MOST_SMALL_SHAPES = 600
"""More than this is a drawing, or text that was turned into outlines."""
_DEEPEST = 8
_RECTANGLE, _MOST_SEGMENTS = 5, 100


@dataclass(frozen=True)
class Shape:
    box: Box
    handle: Any


def shapes_of(page: Any) -> list[Shape]:
    return list(_shapes(page.raw, raw.FPDFPage_CountObjects, raw.FPDFPage_GetObject, ()))


def _shapes(parent: Any, count: Any, get: Any, matrices: tuple[Any, ...]) -> Iterator[Shape]:
    left, bottom, right, top = (ctypes.c_float() for _ in range(4))
    for index in range(count(parent)):
        part = get(parent, index)
        kind = raw.FPDFPageObj_GetType(part)
        if kind == raw.FPDF_PAGEOBJ_PATH and raw.FPDFPageObj_GetBounds(part, left, bottom, right, top):
            box = left.value, bottom.value, right.value, top.value
            for matrix in matrices:
                box = matrix.on_rect(*box)
            yield Shape(box, part)
        elif kind == raw.FPDF_PAGEOBJ_FORM and len(matrices) < _DEEPEST:
            raw.FPDFPageObj_GetMatrix(part, placed := raw.FS_MATRIX())
            inner = (pdfium.PdfMatrix.from_raw(placed), *matrices)
            yield from _shapes(part, raw.FPDFFormObj_CountObjects, raw.FPDFFormObj_GetObject, inner)


def strokes(boxes: Sequence[Box], frame: Frame) -> list[Box]:
    """The thin ones that run the way of the writing."""
    turned = map(frame.box, boxes)
    return [box for box in turned if box[3] - box[1] < min(_THIN, (box[2] - box[0]) / 2)]


def with_tick_boxes(words: list[Piece], shapes: Sequence[Shape], frame: Frame) -> list[Piece]:
    """A box counts if it stands beside a word. An X typed into it is its tick."""
    small = [Shape(box, shape.handle) for shape in shapes if _size(box := frame.box(shape.box)) <= _BOX_SIDES[1]]
    if len(small) > _MOST_SMALL_SHAPES:
        return words
    seen: list[Box] = []
    marks: list[tuple[Piece, list[Piece], bool]] = []
    for shape in sorted(filter(_is_square, small), key=lambda shape: -_size(shape.box)):
        left, bottom, right, top = box = shape.box
        if any(_is_inside(box, other) for other in seen):
            continue
        seen.append(box)
        side = right - left
        level = [word for word in words if bottom - 1 < -word.middle < top + 1]
        typed = [word for word in level if left < (word.left + word.right) / 2 < right]
        beside = [word for word in level if word not in typed and max(word.left - right, left - word.right) < 3 * side]
        inside = [one for one in small if one is not shape and _is_inside(one.box, box)]
        is_ticked = bool(typed) or any(_is_tick(one, side) for one in inside)
        if not beside or any(word.text not in ("x", "X", "✓", "✔", "✗", "✘") for word in typed):
            continue
        if is_ticked or any(_is_outlined(one) for one in (shape, *inside)):
            mark = Piece(TICKED if is_ticked else UNTICKED, left, right, beside[0].middle, beside[0].height)
            marks.append((mark, typed, _segments(shape) == _RECTANGLE))
    # A round shape with something in it is an icon, unless the page also has an empty one.
    if not any(mark.text == UNTICKED for mark, _, _ in marks):
        marks = [found for found in marks if found[2]]
    replaced = {word for _, typed, _ in marks for word in typed}
    return [*(word for word in words if word not in replaced), *(mark for mark, _, _ in marks)] if marks else words


def with_fields(words: list[Piece], fields: Sequence[tuple[Box, bool]]) -> list[Piece]:
    """A form's own boxes, each in place of whatever the page prints under it."""
    for (left, bottom, right, top), is_ticked in fields:
        level = [word for word in words if bottom - 1 < -word.middle < top + 1]
        under = {word for word in level if left < (word.left + word.right) / 2 < right}
        middle, height = (level[0].middle, level[0].height) if level else (-(bottom + top) / 2, top - bottom)
        words = [word for word in words if word not in under]
        words.append(Piece(TICKED if is_ticked else UNTICKED, left, right, middle, height))
    return words


def _size(box: Box) -> float:
    return max(box[2] - box[0], box[3] - box[1])


def _is_square(shape: Shape) -> bool:
    """Or round."""
    width, height = shape.box[2] - shape.box[0], shape.box[3] - shape.box[1]
    is_even = _BOX_SIDES[0] <= width and abs(width - height) < 0.1 * width
    return is_even and _RECTANGLE <= _segments(shape) <= _MOST_SEGMENTS


def _segments(shape: Shape) -> int:
    return int(raw.FPDFPath_CountSegments(shape.handle))


def _is_inside(box: Box, outer: Box) -> bool:
    centre = (box[0] + box[2]) / 2, (box[1] + box[3]) / 2
    return outer[0] < centre[0] < outer[2] and outer[1] < centre[1] < outer[3] and _size(box) < 1.5 * _size(outer)


def _is_tick(shape: Shape, side: float) -> bool:
    """Anything but the box's own filling or border."""
    return _size(shape.box) > 0.3 * side and not (_is_square(shape) and _size(shape.box) > 0.75 * side)


def _is_outlined(shape: Shape) -> bool:
    """Unlike a patch of colour in a chart's key."""
    filled, outlined = ctypes.c_int(), ctypes.c_int()
    raw.FPDFPath_GetDrawMode(shape.handle, filled, outlined)
    return bool(outlined.value)
