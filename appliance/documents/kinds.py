"""Which files are read, and how. A file's name decides, so that nothing else has to be opened."""

from posixpath import splitext

DOCUMENTS = {
    ".pdf": "application/pdf",
    ".docx": "application/vnd.openxmlformats-officedocument.wordprocessingml.document",
    ".xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
    ".pptx": "application/vnd.openxmlformats-officedocument.presentationml.presentation",
    ".odt": "application/vnd.oasis.opendocument.text",
    ".ods": "application/vnd.oasis.opendocument.spreadsheet",
    ".epub": "application/epub+zip",
    ".eml": "message/rfc822",
    ".rtf": "application/rtf",
    **dict.fromkeys((".html", ".htm", ".xhtml"), "text/html"),
}
MARKDOWN = frozenset((".md", ".markdown", ".mdx"))
TABLES = frozenset((".csv", ".tsv"))
PROSE = frozenset(("", ".txt", ".text", ".rst", ".org", ".adoc"))
_OTHER_TEXT = """
    log tex bib ics vcf srt vtt json jsonl yaml yml toml ini cfg conf cnf properties xml service timer nix tf
    py pyi sh bash zsh fish ps1 bat c h cc cpp cxx hpp cs go rs java kt scala swift m rb pl php lua r jl sql
    js mjs cjs jsx ts tsx vue svelte css scss ex exs erl hs ml clj el vim dart zig ino cmake mk gradle proto
"""
_READ = {*DOCUMENTS, *MARKDOWN, *TABLES, *PROSE, *(f".{name}" for name in _OTHER_TEXT.split())}


def extension(path: str) -> str:
    return splitext(path)[1].lower()


def is_read(path: str) -> bool:
    return extension(path) in _READ
