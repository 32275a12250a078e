"""What the readers of the formats share while one file is read: its limits, its OCR, and a way into attachments."""

import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from appliance.core.documents import Document, UnreadableError
from appliance.documents.composer import Composer, page_list

if TYPE_CHECKING:
    from PIL.Image import Image

MOST_PAGES = 5000
MOST_NESTING = 8
NOT_YET = "not read yet, since OCR ran out of time"


class Reading:
    def __init__(
        self,
        extract: Callable[[bytes, str, "Reading"], Document],
        deadline: float,
        scans: Sequence[tuple[str, int]] = (),
    ) -> None:
        """`scans` are those of an earlier, unfinished reading. Pictures always come in the same order."""
        self.scans = list(scans)
        self.unfinished = False
        self._extract, self._deadline = extract, deadline
        self._known = len(scans)
        self._asked = 0
        self._depth = 0

    def recognise(self, picture: Callable[[], "Image"]) -> tuple[str, int] | None:
        """Its text and the count of illegible pieces, or None if time is up. One new picture is always read."""
        if self._asked == len(self.scans):
            if len(self.scans) > self._known and time.monotonic() > self._deadline:
                self.unfinished = True
                return None
            from appliance.documents.ocr import recognise

            self.scans.append(recognise(picture()))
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
        self._reading = reading
        self.textless: list[int] = []
        self._illegible: list[int] = []
        self._postponed: list[int] = []

    def read(self, number: int, picture: Callable[[], "Image"]) -> str:
        found = self._reading.recognise(picture)
        if found is None:
            self._postponed.append(number)
            return ""
        text, illegible = found
        if not text:
            self.textless.append(number)
        elif illegible:
            self._illegible.append(number)
        return text

    def account(self, composer: Composer, one_page: bool) -> None:
        if composer.empty and not self._postponed:
            raise UnreadableError("no text", "OCR found none in this scan or picture")
        for numbers, remark in (
            (self.textless, "a scan or picture in which OCR found no text"),
            (self._illegible, "some writing could not be made out"),
            (self._postponed, NOT_YET),
        ):
            if numbers:
                composer.leave_out(remark if one_page else f"{page_list(numbers)}: {remark}")


def check_pages(count: int) -> None:
    if count > MOST_PAGES:
        raise UnreadableError("too large", f"it has {count:,} pages, and the limit is {MOST_PAGES:,}")
