"""A text file as it was saved, so that a change leaves its encoding and line ends alone."""

import codecs
import re
from bisect import bisect_right
from dataclasses import dataclass, replace
from typing import Self

import chardet

_BOM = "\ufeff"
_LINE_END = r"(?:\r\n|\r(?!\n)|\n)"
_STRAY_BYTE = re.compile("[\udc80-\udcff]")
_ENCODINGS = [
    *("ascii", "utf-8", "utf-16", "utf-16-le", "utf-16-be", "gb18030", "big5hkscs", "cp932", "euc_jis_2004", "cp949"),
    *("cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "cp1257", "cp874", "koi8-r"),
    *("iso8859-2", "mac-roman", "cp850"),
]
"""Those that people save in. Among all that chardet knows, a few accented letters fit some rare one better."""


@dataclass(frozen=True)
class SavedText:
    raw: str = ""
    """With its own line ends and any stray bytes, and without its byte-order mark."""
    codec: str = "utf-8"
    bom: str = ""

    @classmethod
    def decode(cls, content: bytes) -> Self | None:
        """None if the content is not text."""
        guess = chardet.detect(content, include_encodings=_ENCODINGS, compat_names=False, max_bytes=len(content) + 1)
        # Codecs that can write the file back: with any letter added, and with its bytes in the same order.
        wide = "utf-16-be" if content.startswith(codecs.BOM_UTF16_BE) else "utf-16-le"
        codec = {"ascii": "utf-8", "utf-16": wide}.get(name := guess["encoding"] or "ascii", name)
        try:
            text = content.decode(codec, errors="surrogateescape")
        except UnicodeDecodeError:
            return None
        # What could not be written back as it was is not taken for text.
        if "\0" in text or (codec != "utf-8" and text.encode(codec, errors="surrogateescape") != content):
            return None
        return cls(text.removeprefix(_BOM), codec, _BOM if text.startswith(_BOM) else "")

    @property
    def text(self) -> str:
        return re.sub(r"\r\n?", "\n", _STRAY_BYTE.sub("\ufffd", self.raw))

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
            return (self.bom + self.raw).encode(self.codec, errors="surrogateescape")
        except UnicodeEncodeError as error:
            from appliance.core.tool import ToolError  # Not above, since it would slow each start of the reader.

            character = error.object[error.start]
            raise ToolError(
                f"The file is in {self.codec}, which has no {character!r}. Use another character."
            ) from None

    def _with_line_ends(self, text: str) -> str:
        return text.replace("\r\n", "\n").replace("\n", self.line_end)
