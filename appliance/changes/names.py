"""File names as text that survives JSON, a patch and a one-line message."""

import codecs
import os
import posixpath
import re
import unicodedata
from collections.abc import Mapping

from appliance.core.formats.listing import first_of

_NEEDS_QUOTES = re.compile('[\x00-\x1f\x7f-\x9f"\\\\\ud800-\udfff]')
_NOT_UTF8 = re.compile("[\ud800-\udfff]")
_IGNORED_IN_NAMES = re.compile("[\u200c-\u200f\u202a-\u202e\u206a-\u206f\ufeff]")
"""HFS+ passes over these."""
_QUOTED = re.compile(r'"((?:[ !#-\[\]-~]|\\["\\]|\\[0-3][0-7]{2})*)"')


def quoted(path: str) -> str:
    """As git writes it: unchanged if it is plain, else in double quotes with octal escapes."""
    if not _NEEDS_QUOTES.search(path):
        return path
    return '"' + "".join(map(_escape, os.fsencode(path))) + '"'


def _escape(byte: int) -> str:
    if byte in b'"\\':
        return "\\" + chr(byte)
    return chr(byte) if 0x20 <= byte < 0x7F else f"\\{byte:03o}"


def escaped(path: str) -> str:
    """The form in `Change.path`: quoted only if it is not UTF-8, or could be taken for a quoted name."""
    return quoted(path) if path.startswith('"') or _NOT_UTF8.search(path) else path


def unquoted(name: str) -> str:
    if match := _QUOTED.fullmatch(name):
        return os.fsdecode(codecs.decode(match[1], "unicode_escape").encode("latin-1"))
    return name


def unescaped(name: str) -> str:
    name = unquoted(name)
    return posixpath.normpath(name) if name else name


def folded(path: str) -> str:
    """The same for all the spellings that some file system takes for one name."""
    return _IGNORED_IN_NAMES.sub("", unicodedata.normalize("NFD", path).casefold())


def with_reasons(reasons: Mapping[str, str]) -> str:
    """The first few paths, each with the rest of its sentence."""
    sentences = [f"{quoted(path) or 'the workspace'} {reason}" for path, reason in sorted(reasons.items())]
    return first_of(sentences, 10, between="; ")


def readable_size(size: int) -> str:
    exact = f"{size:,} bytes"
    for unit, factor in (("GB", 2**30), ("MB", 2**20)):
        if size >= factor:
            return f"{size / factor:.1f} {unit}, {exact}"
    return exact
