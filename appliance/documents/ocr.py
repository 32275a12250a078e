"""The text of a picture, by RapidOCR's detector and recogniser. Its models come inside its wheel."""

import math
import os
from functools import cache
from importlib.resources import files
from typing import Any

import cv2
import numpy as np
import onnxruntime
from numpy.typing import NDArray
from omegaconf import OmegaConf
from PIL.Image import Image
from rapidocr.ch_ppocr_det import TextDetector
from rapidocr.ch_ppocr_rec import TextRecInput, TextRecognizer
from rapidocr.utils.typings import EngineType

from appliance.core.documents import Scan
from appliance.documents.layout.lines import Piece

Pixels = NDArray[Any]
Corners = NDArray[Any]

_DETECTED_SIDE = 736
_DETECTED_PIXELS = 1_500_000
"""Lines are found on a copy of at most this size, and then read from the picture itself."""
_LEGIBLE = 0.5
_SURE = 0.9
_SAMPLED_LINES = 3
_MOST_TURNED = 5
_LONGEST_LINE = 80
"""In heights. The recogniser's memory grows with the square of this."""
_MOST_THREADS = 4


def recognise(picture: Image) -> Scan:
    """Places are those on the upright page."""
    angle, found = _read_lines(picture)
    pieces = [(_piece(text, box @ _axes(angle)), score) for text, score, box in found]
    unsure = [piece for piece, score in pieces if not piece.text or score < _LEGIBLE]
    illegible = sum(piece.right - piece.left > 3 * piece.height for piece in unsure)
    return [piece for piece, _ in pieces if piece not in unsure], illegible


def lines(picture: Image) -> list[tuple[str, Corners]]:
    """Each with its four corners, in the picture's own pixels."""
    return [(text, box) for text, score, box in _read_lines(picture)[1] if text and score >= _LEGIBLE]


def _read_lines(picture: Image) -> tuple[float, list[tuple[str, float, Corners]]]:
    """The direction of the writing, and each line with how sure it is."""
    pixels = cv2.cvtColor(np.asarray(picture.convert("RGB")), cv2.COLOR_RGB2BGR)
    if not (boxes := _find_lines(pixels)):
        return 0, []
    angle = _direction(boxes)
    if _is_upside_down(pixels, boxes, angle):
        angle += math.pi
    boxes = [_from_top_left(box, angle) for box in boxes]
    readings = _read_either_way([_cut_out(pixels, box) for box in boxes])
    return angle, [(text.strip(), score, box) for box, (text, score) in zip(boxes, readings, strict=True)]


def _settings(model: str, **settings: object) -> Any:
    """Handed a loaded model, RapidOCR never looks for one elsewhere."""
    cv2.setNumThreads(1)
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = min(_MOST_THREADS, len(os.sched_getaffinity(0)))
    # Threads that spin while they wait are many times slower beside a language model.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    path = str(files("rapidocr") / "models" / model)
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    given = {"engine_type": EngineType.ONNXRUNTIME, "session": session, **settings}
    return OmegaConf.create(given, flags={"allow_objects": True})


@cache
def _detector() -> Any:
    return TextDetector(_settings("PP-OCRv6_det_small.onnx", limit_type="min", limit_side_len=32))


@cache
def _recogniser() -> Any:
    settings = {"lang_type": "ch", "rec_batch_num": 1, "rec_img_shape": [3, 48, 160], "font_path": None}
    return TextRecognizer(_settings("PP-OCRv6_rec_small.onnx", **settings))


def _find_lines(pixels: Pixels) -> list[Corners]:
    height, width = pixels.shape[:2]
    enlarged = min(2.0, max(1.0, _DETECTED_SIDE / min(height, width)))
    scale = min(enlarged, math.sqrt(_DETECTED_PIXELS / (height * width)))
    size = (max(32, round(width * scale / 32) * 32), max(32, round(height * scale / 32) * 32))
    copy = cv2.resize(pixels, size, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC)
    boxes = _detector()(copy).boxes
    return [] if boxes is None else list(boxes * np.array([width / size[0], height / size[1]]))


def _sides(box: Corners) -> tuple[complex, complex]:
    """The longer and the shorter."""
    first, second = complex(*(box[1] - box[0])), complex(*(box[3] - box[0]))
    return (first, second) if abs(first) >= abs(second) else (second, first)


def _direction(boxes: list[Corners]) -> float:
    """The angle along which most of the writing runs, give or take half a turn."""
    # Squaring a side doubles its angle, so that opposite ones agree, and makes the long lines count for most.
    total = sum(longer**2 for longer, shorter in map(_sides, boxes) if abs(longer) > 1.5 * abs(shorter))
    return math.atan2(total.imag, total.real) / 2


def _axes(angle: float) -> NDArray[np.float64]:
    """Turns points of the picture into points of the upright page."""
    return np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]])


def _from_top_left(box: Corners, angle: float) -> Corners:
    """The corners go clockwise. Begin with the one whose side runs the way of the writing."""
    sides = (np.roll(box, -1, axis=0) - box) @ _axes(angle)
    return np.roll(box, -int(np.argmax(sides[:, 0] / (np.hypot(*sides.T) + 1e-9))), axis=0)


def _is_upside_down(pixels: Pixels, boxes: list[Corners], angle: float) -> bool:
    lines = sorted(boxes, key=lambda box: abs(math.log((abs(_sides(box)[0]) + 1) / (abs(_sides(box)[1]) + 1) / 8)))
    sample = [_cut_out(pixels, _from_top_left(box, angle)) for box in lines[:_SAMPLED_LINES]]
    upright, turned = _read(sample), _read([np.rot90(line, 2) for line in sample])
    return sum(len(text) * score**4 for text, score in turned) > sum(len(text) * score**4 for text, score in upright)


def _cut_out(pixels: Pixels, box: Corners) -> Pixels:
    width = max(2, round(float(np.linalg.norm(box[1] - box[0]))))
    height = max(2, round(float(np.linalg.norm(box[3] - box[0]))))
    upright = np.array([[0, 0], [width, 0], [width, height], [0, height]], dtype=np.float32)
    transform = cv2.getPerspectiveTransform(box.astype(np.float32), upright)
    line = cv2.warpPerspective(
        pixels, transform, (width, height), borderMode=cv2.BORDER_REPLICATE, flags=cv2.INTER_CUBIC
    )
    if height > 3 * width:  # Writing that runs across the rest, as in a margin.
        line, width, height = np.ascontiguousarray(np.rot90(line)), height, width
    # The recogniser's own resizing skips pixels, which breaks thin strokes in a large photo.
    scale = min(1.0, 48 / height)
    size = (max(2, round(min(width, _LONGEST_LINE * height) * scale)), round(height * scale))
    return np.asarray(cv2.resize(line, size, interpolation=cv2.INTER_AREA))


def _read(lines: list[Pixels]) -> list[tuple[str, float]]:
    if not lines:
        return []
    found = _recogniser()(TextRecInput([np.ascontiguousarray(line) for line in lines]))
    return list(zip(found.txts, found.scores, strict=True))


def _read_either_way(lines: list[Pixels]) -> list[tuple[str, float]]:
    """A stamp or a note in the margin may stand on its head."""
    readings = _read(lines)
    doubtful = [at for at, (_, score) in enumerate(readings) if score < _SURE and _is_long(lines[at])]
    doubtful = doubtful[:_MOST_TURNED]
    for at, (text, score) in zip(doubtful, _read([np.rot90(lines[at], 2) for at in doubtful]), strict=True):
        if score >= _SURE and len(text) >= max(4, len(readings[at][0])):
            readings[at] = text, score
    return readings


def _is_long(line: Pixels) -> bool:
    return bool(line.shape[1] > 4 * line.shape[0])


def _piece(text: str, box: Corners) -> Piece:
    left, right = (box[0] + box[3]) / 2, (box[1] + box[2]) / 2
    width = max(1.0, float(right[0] - left[0]))
    return Piece(
        text=text,
        left=float(left[0]),
        right=float(right[0]),
        middle=float(left[1] + right[1]) / 2,
        height=max(1.0, min(float(np.linalg.norm(box[3] - box[0])), 3 * width)),
        slope=float(right[1] - left[1]) / width,
        is_new=True,
    )
