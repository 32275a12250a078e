"""Which files are read, and as what. A listing goes by the name alone; a file's first bytes can then overrule that."""

import re
from posixpath import splitext

from appliance.tables.bank_exports import BANK_EXPORT

VERSION = 3
"""Raise it when the same file would now give another text. The cache and the index then read it again."""
_SOUNDS = "mp3 m4a aac wav flac ogg oga opus amr 3gp 3ga wma caf aif aiff webm weba"
KINDS = {
    "PDF": ("pdf", "pdf.pages:read_pdf"),
    "Word": ("docx docm dotx", "word:read_word"),
    "Excel": ("xlsx xlsm xltx", "workbooks:read_excel"),
    "PowerPoint": ("pptx pptm ppsx", "converted:read_slides"),
    "OpenDocument": ("odt ods odp", "open_document:read_open_document"),
    "old Word": ("doc", "converted:read_old_word"),
    "old Excel": ("xls xlsb", "workbooks:read_old_excel"),
    "old PowerPoint": ("ppt", "converted:read_old_slides"),
    "Outlook": ("msg", "converted:read_outlook"),
    "EPUB": ("epub", "converted:read_epub"),
    "picture": ("jpg jpeg jfif png heic heif avif webp tif tiff bmp gif", "pictures:read_picture"),
    "recording": (_SOUNDS, "recordings:read_recording"),
    "mail": ("eml", "mail:read_mail"),
    "mailbox": ("mbox mbx", "mail:read_mailbox"),
    "calendar": ("ics ical", "calendars:read_calendar"),
    "contacts": ("vcf vcard", "contacts:read_contacts"),
    "bank export": ("ofx qfx qif sta mt940", "sheets:read_bank_export"),
    "notebook": ("ipynb", "notebooks:read_notebook"),
    "RTF": ("rtf", "converted:read_rtf"),
    "HTML": ("html htm xhtml", "converted:read_html"),
}
"""Each kind's extensions, and its reader in `formats`: by name, so that a file loads only the libraries it needs."""
DOCUMENTS = {f".{suffix}": kind for kind, (suffixes, _) in KINDS.items() for suffix in suffixes.split()}
"""The kind of document for each extension."""
CALENDARS = tuple(suffix for suffix, kind in DOCUMENTS.items() if kind == "calendar")
PRINTED = ("PDF", "picture")
"""The kinds whose words have fixed places on a page."""
MARKDOWN = frozenset((".md", ".markdown", ".mdx"))
TABLES = frozenset((".csv", ".tsv"))
PROSE = frozenset(("", ".txt", ".text", ".rst", ".org", ".adoc"))
_OTHER_TEXT = """
    log tex bib srt vtt json jsonl yaml yml toml ini cfg conf cnf properties xml service timer nix tf
    py pyi sh bash zsh fish ps1 bat c h cc cpp cxx hpp cs go rs java kt scala swift m rb pl php lua r jl sql
    js mjs cjs jsx ts tsx vue svelte css scss ex exs erl hs ml clj el vim dart zig ino cmake mk gradle proto
"""
_TEXT = {*MARKDOWN, *TABLES, *PROSE, *(f".{name}" for name in _OTHER_TEXT.split())}

OLD_OFFICE = b"\xd0\xcf\x11\xe0"
_MAILDIR = re.compile(r"(?:^|/)(?:cur|new)/\d{9,}[._][^/]*\.[^/]+$")
_SIGNATURES = {
    "PDF": re.compile(rb"\s*%PDF-\d"),
    "picture": re.compile(
        rb"\xff\xd8\xff|\x89PNG\r\n|GIF8[79]a|II\*\0|MM\0\*|RIFF....WEBP|....ftyp(?:hei[cxms]|hevc|m[is]f1|avif)", re.S
    ),
    "recording": re.compile(
        rb"ID3[\2-\4]\0|OggS\0|fLaC[\0\x80]|#!AMR|caff\0|RIFF....WAVE|\x1a\x45\xdf\xa3"
        rb"|\xff[\xf1\xf9\xf2\xf3\xfa\xfb\xe3].{0,200}\0"
        rb"|....ftyp(?:M4[AB]|iso[m2-6]|mp4[12]|3g[p2]|qt  |dash)",
        re.S,
    ),
    "RTF": re.compile(rb"\{\\rtf"),
}
_MAILBOX = re.compile(rb"From (?:\S+ .*\d\d:\d\d.*\r?\n|.*\r?\n[\w-]+:.*\n(?:[ \t].*\n)*)[\w-]+:")
SAVED_AS_TEXT = {
    "mail": re.compile(r"\s*(From .*\n)?[\w-]+:.*\n(\s.*\n)*[\w-]+:"),
    "mailbox": re.compile(r"\s*From "),
    "calendar": re.compile(r"\s*BEGIN:VCALENDAR", re.IGNORECASE),
    "contacts": re.compile(r"\s*BEGIN:VCARD", re.IGNORECASE),
    "bank export": BANK_EXPORT,
    "notebook": re.compile(r'\s*\{.*"cells"', re.DOTALL),
    "RTF": re.compile(r"\s*\{\\rtf"),
}
"""Kinds whose source can be written as text, each with how that source begins."""


def extension(path: str) -> str:
    return splitext(path)[1].lower()


def kind_by_name(path: str) -> str | None:
    """None for what is not a document, such as plain text."""
    return DOCUMENTS.get(extension(path)) or ("mail" if _MAILDIR.search(path) else None)


def kind_of(path: str, content: bytes) -> str | None:
    """Scanners, phones and mail programs misname files, or give them no extension."""
    start, named = content[:2000], kind_by_name(path)
    for kind, signature in _SIGNATURES.items():
        if signature.match(start):
            return kind
    if (named == "mail" or not extension(path)) and _MAILBOX.match(start):
        return "mailbox"
    return named


def is_slow(path: str) -> bool:
    """A model must look at it or listen to it, and may well find no words."""
    return kind_by_name(path) in ("picture", "recording")


def is_text(path: str) -> bool:
    return extension(path) in _TEXT


def is_read(path: str) -> bool:
    return is_text(path) or kind_by_name(path) is not None
