"""A text file as it was saved, so that a change leaves its encoding and line ends alone."""

import codecs
import re
from bisect import bisect_right
from dataclasses import dataclass, replace
from typing import Self

import charset_normalizer

from appliance.core.tool import ToolError

_BOM = "\ufeff"
_LINE_END = r"(?:\r\n|\r(?!\n)|\n)"
_ENCODINGS = ["ascii", "utf_8", "utf_16", "cp1252", "latin_1"]


@dataclass(frozen=True)
class SavedText:
    raw: str = ""
    """With its own line ends, and without its byte-order mark."""
    codec: str = "utf_8"
    bom: str = ""

    @classmethod
    def decode(cls, content: bytes) -> Self | None:
        """None if the content is not text."""
        guess = charset_normalizer.from_bytes(
            content, cp_isolation=_ENCODINGS, threshold=10, preemptive_behaviour=False
        )
        codec = min((name for match in guess for name in match.could_be_from_charset), key=_ENCODINGS.index, default="")
        if not codec:
            return None
        # Python's plain UTF-16 would write a big-endian file back the other way round.
        wide = "utf_16_be" if content.startswith(codecs.BOM_UTF16_BE) else "utf_16_le"
        codec = {"ascii": "utf_8", "utf_16": wide}.get(codec, codec)
        text = content.decode(codec, errors="surrogateescape")
        return None if "\0" in text else cls(text.removeprefix(_BOM), codec, _BOM * text.startswith(_BOM))

    @property
    def text(self) -> str:
        return re.sub(r"\r\n?", "\n", self.raw)

    @property
    def line_end(self) -> str:
        both = self.raw.count("\r\n")
        counts = {"\n": self.raw.count("\n") - both, "\r\n": both, "\r": self.raw.count("\r") - both}
        return max(counts, key=counts.__getitem__)

    def holding(self, text: str) -> Self:
        return replace(self, raw=self._with_line_ends(text) if self.line_end != "\n" else text)

    def replacing(self, old: str, new: str, near: int = 0) -> tuple[Self, int]:
        """Replace every `old`, or the one nearest a line, whichever line ends it has. Also says how many that was."""
        pattern = _LINE_END.join(map(re.escape, re.split(r"\r?\n", old)))
        if old.strip() and old.endswith("\n"):
            pattern += r"|" + pattern.removesuffix(_LINE_END) + r"\Z"
        new = self._with_line_ends(new)
        if near and (found := list(re.finditer(pattern, self.raw))):
            starts = [0, *(end.end() for end in re.finditer(_LINE_END, self.raw))]
            nearest = min(found, key=lambda match: abs(bisect_right(starts, match.start()) - near))
            return replace(self, raw=self.raw[: nearest.start()] + new + self.raw[nearest.end() :]), 1
        raw, count = re.subn(pattern, lambda _: new, self.raw)
        return replace(self, raw=raw), count

    def encode(self) -> bytes:
        try:
            return (self.bom + self.raw).encode(self.codec)
        except UnicodeEncodeError as error:
            character = error.object[error.start]
            raise ToolError(
                f"The file is in {self.codec}, which has no {character!r}. Use another character."
            ) from None

    def _with_line_ends(self, text: str) -> str:
        return text.replace("\r\n", "\n").replace("\n", self.line_end)
