"""What the readers of the formats share while one file is read: its limits, its OCR, and a way into attachments."""

import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from appliance.core.documents import Document, Scan, UnreadableError
from appliance.documents.composer import Composer, page_list
from appliance.documents.layout.lines import Piece
from appliance.documents.layout.pages import SCANNED_GAP, Pages

if TYPE_CHECKING:
    from PIL.Image import Image

MOST_PAGES = 5000
MOST_NESTING = 8
_ICON_PIXELS = 128 * 128
_SMALLEST_SIDE = 12


class Reading:
    def __init__(
        self,
        extract: Callable[[bytes, str, "Reading"], Document],
        deadline: float,
        scans: Sequence[Scan],
        speech: str | UnreadableError,
    ) -> None:
        """`scans` are those of an earlier, unfinished reading. Pictures and speech always come in the same order."""
        self.scans = list(scans)
        self.unfinished = self.from_ocr = self.from_speech = False
        self._extract, self._deadline, self._speech = extract, deadline, speech
        self._known = len(scans)
        self._asked = 0
        self._depth = 0

    def recognise(self, picture: Callable[[], "Image"]) -> Scan | None:
        def read() -> Scan:
            if is_icon(shown := picture()):
                return [], 0
            from appliance.documents.ocr import recognise  # Here, since it takes a second or two to load.

            return recognise(shown)

        found = self._step(read)
        self.from_ocr |= bool(found and found[0])
        return found

    def speech_model(self) -> str:
        """Its folder."""
        if isinstance(self._speech, UnreadableError):
            raise self._speech
        return self._speech

    def hear(self, transcribe: Callable[[], Scan]) -> Scan | None:
        found = self._step(transcribe)
        self.from_speech |= bool(found and found[0])
        return found

    def _step(self, work: Callable[[], Scan]) -> Scan | None:
        """None if time is up. One new step is always taken."""
        if self._asked == len(self.scans):
            if len(self.scans) > self._known and time.monotonic() > self._deadline:
                self.unfinished = True
                return None
            self.scans.append(work())
        self._asked += 1
        return self.scans[self._asked - 1]

    def attach(self, composer: Composer, title: str, name: str, content: bytes, decorative: bool = False) -> None:
        """Add a file that lies inside this one, or say why not. A `decorative` picture may well hold no text."""
        if self._depth >= MOST_NESTING:
            raise NestingError("too large", f"its attachments are nested more than {MOST_NESTING} deep")
        self._depth += 1
        try:
            inner = self._extract(content, name, self)
        except NestingError:
            raise
        except UnreadableError as error:
            if not (decorative and error.cause == "no text"):
                composer.leave_out(f"{title}: {error}")
        else:
            composer.include(inner, title if inner.text or inner.left_out else None)
        finally:
            self._depth -= 1


class NestingError(UnreadableError):
    """It refuses the outermost file, and not just the attachment in which it arose."""


class ScannedPages:
    """OCR over the pages of one file, with an account of those that gave less than a person would see."""

    def __init__(self, reading: Reading) -> None:
        self._reading, self._layout = reading, Pages()
        self._textless: list[int] = []
        self._illegible: list[int] = []
        self._postponed: list[int] = []

    def read(self, number: int, picture: Callable[[], "Image"]) -> str:
        found = self._reading.recognise(picture)
        if found is None:
            self._postponed.append(number)
            return ""
        pieces, illegible = found
        text = self._layout.text([Piece(*piece) for piece in pieces], SCANNED_GAP)
        if not text:
            self._textless.append(number)
        elif illegible:
            self._illegible.append(number)
        return text

    def account(self, composer: Composer, one_page: bool) -> None:
        if composer.empty and not self._postponed:
            raise UnreadableError("no text", "OCR found none in this scan or picture")
        for numbers, remark in (
            (self._textless, "a scan or picture in which OCR found no text"),
            (self._illegible, "some writing could not be made out"),
            (self._postponed, "not read yet, since OCR ran out of time"),
        ):
            if numbers:
                composer.leave_out(remark if one_page else f"{page_list(numbers)}: {remark}")


def is_icon(picture: "Image") -> bool:
    """Or a rule. Neither has room for words."""
    shorter, longer = sorted(picture.size)
    return shorter < _SMALLEST_SIDE or (shorter * longer <= _ICON_PIXELS and 2 * shorter > longer)


def check_pages(count: int) -> None:
    if count > MOST_PAGES:
        raise UnreadableError("too large", f"it has {count:,} pages, and the limit is {MOST_PAGES:,}")
