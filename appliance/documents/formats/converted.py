"""The kinds that Kreuzberg reads: slides, web pages, books, RTF, and Office's older formats."""

import io
import re
import zipfile
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import kreuzberg

from appliance.core.documents import Document, UnreadableError
from appliance.documents.composer import Composer, check_length, clean
from appliance.documents.formats import zipped
from appliance.documents.formats.web_page import marked
from appliance.documents.kinds import kind_by_name
from appliance.documents.marks import joined_strikes, raised, struck
from appliance.documents.plain_text import decode, markdown_headings
from appliance.documents.reading import Reading, check_pages

_SLIDES = "application/vnd.openxmlformats-officedocument.presentationml.presentation"
_SLIDE_RUN = re.compile(r"(<a:rPr\b([^<>]*)>(?:(?!</?a:r>).)*?<a:t(?: [^<>]*)?>)([^<]*)", re.DOTALL)
_RTF_STRIKE = re.compile(rb"\\(?:striked|deleted)(?![a-z])(?:1(?!\d))?")
_RTF_RAISED = re.compile(rb"(\\super )(\d+)")
_RTF_FONT = re.compile(rb"\\f(\d+)[^;{}]{0,200}?\\fcharset(\d+)")
_RTF_CODE_PAGES = {161: 1253, 162: 1254, 177: 1255, 178: 1256, 186: 1257, 204: 1251, 222: 874, 238: 1250}
_RTF_TOKEN = re.compile(rb"\\u-?\d+ ?(?:\\'..)?|\\'([89a-fA-F][\da-fA-F])|\\f(\d+)|\\plain|\\[\\{}]|[{}]")
_METADATA = re.compile(
    r"\A---\n(?:(?:[\w:.-]+: .*\n)+---|(?:base: .*\n|canonical: .*\n)*\n## (?:base|canonical|title): .*)\n"
)
"""Of a web page, Kreuzberg takes the last line for a heading."""
_TITLE = re.compile(r"(?m)^(## )?title: (.*)")
_ESCAPE = re.compile(r"\\([!-/:-@\[-`{}~])")
_EMPHASIS = re.compile(r"(?<![\w*\\])(\*{1,3})(?![\s*])([^*\n]{1,1000})(?<![\s\\])\1(?![\w*])")
"""A person sees no asterisks, and they would hide a phrase from a search."""
_INLINE_PICTURE = re.compile(r"\(data:[^()\s]{100,}\)")
_NOT_IN_OLD_FILES = "its pictures, ticks and strikes through words, if it has any"


def read_html(content: bytes, reading: Reading) -> Document:
    return from_html(decode(content))


def from_html(source: str) -> Document:
    return _as_markdown(marked(source).encode(errors="replace"), "text/html")


def read_rtf(content: bytes, reading: Reading) -> Document:
    content = _RTF_STRIKE.sub(rb"\\strike", _in_their_fonts(content))
    content = _RTF_RAISED.sub(
        lambda run: run[1] + b"".join(b"\\u%d?" % ord(one) for one in raised(run[2].decode())), content
    )
    return _without_pictures(_as_markdown(content, "application/rtf"), content.count(b"\\pict"))


def _in_their_fonts(content: bytes) -> bytes:
    """Kreuzberg reads every letter in the file's code page. Word writes each in that of its font."""
    pages = {font: _RTF_CODE_PAGES.get(int(charset)) for font, charset in _RTF_FONT.findall(content)}
    default = pages.get(found[1]) if (found := re.search(rb"\\deff(\d+)", content)) else None
    groups = [default]

    def follow(token: re.Match[bytes]) -> bytes:
        if token[1] and groups[-1]:
            return b"\\uc1\\u%d?" % ord(bytes([int(token[1], 16)]).decode(f"cp{groups[-1]}", "replace"))
        if token[0] == b"{":
            groups.append(groups[-1])
        elif token[0] == b"}" and len(groups) > 1:
            groups.pop()
        elif token[2] or token[0] == b"\\plain":
            groups[-1] = pages.get(token[2], default)
        return token[0]

    return _RTF_TOKEN.sub(follow, content) if any(pages.values()) else content


def read_epub(content: bytes, reading: Reading) -> Document:
    with zipped.open_archive(content) as archive:
        pictures = sum(kind_by_name(name) == "picture" for name in archive.namelist())
        content = _rewritten(archive, r".*\.x?html?", _marked_chapter)
    return _without_pictures(_as_markdown(content, "application/epub+zip"), pictures - 1)  # One is the cover.


def read_old_word(content: bytes, reading: Reading) -> Document:
    return _old_office(content, "application/msword", f"{_NOT_IN_OLD_FILES}; saved as .docx they are read")


def read_old_slides(content: bytes, reading: Reading) -> Document:
    return _old_office(content, "application/vnd.ms-powerpoint", f"{_NOT_IN_OLD_FILES}; saved as .pptx they are read")


def read_outlook(content: bytes, reading: Reading) -> Document:
    remark = "its attachments, if it has any; saved as .eml they are read"
    return _old_office(content, "application/vnd.ms-outlook", remark)


def read_slides(content: bytes, reading: Reading) -> Document:
    composer = Composer()
    with zipped.open_archive(content) as archive:
        check_pages(len(zipped.named(archive, r"ppt/slides/[^/]+\.xml")))
        # As Markdown the speaker's notes would be lost.
        result = _convert(_rewritten(archive, r"ppt/slides/[^/]+\.xml", _marked_slide), _SLIDES, "plain")
        text, slides = result.content.encode(), (result.metadata.get("pages") or {}).get("boundaries") or []
        starts = [0, *(slide["byte_start"] for slide in slides[1:]), len(text)]
        for at, (start, end) in enumerate(pairwise(starts)):
            if slides:
                composer.page(slides[at]["page_number"])
            composer.add(joined_strikes(text[start:end].decode(errors="ignore")))
        zipped.add_drawings(archive, composer, reading)
    return composer.document()


def _rewritten(archive: zipfile.ZipFile, parts: str, rewrite: Callable[[str], str]) -> bytes:
    with zipfile.ZipFile(saved := io.BytesIO(), "w") as copy:
        for name in dict.fromkeys(archive.namelist()):
            part = archive.read(name)
            copy.writestr(name, rewrite(decode(part)) if re.fullmatch(parts, name) else part)
    return saved.getvalue()


def _marked_chapter(source: str) -> str:
    """A book's pages must stay valid XML, so they are rewritten only where a mark would be lost."""
    return marked(source) if "line-through" in source else source


def _marked_slide(source: str) -> str:
    def run(found: re.Match[str]) -> str:
        text = raised(found[3]) if re.search(r'baseline="[1-9]', found[2]) and "&#" not in found[3] else found[3]
        return found[1] + (struck(text) if re.search('strike="(?:sng|dbl)Strike"', found[2]) else text)

    return _SLIDE_RUN.sub(run, source)


def _old_office(content: bytes, media_type: str, remark: str) -> Document:
    composer = Composer()
    composer.add(_convert(content, media_type, "plain").content)
    composer.leave_out(remark)
    return composer.document()


def _without_pictures(document: Document, count: int) -> Document:
    remarks = [f"pictures, of which it has {count}"] if count > 0 else []
    return Document(document.text, document.headings, left_out=remarks)


def _as_markdown(content: bytes, media_type: str) -> Document:
    """Unlike Kreuzberg's plain text, this shows which cells of a table are empty."""
    text = _convert(content, media_type, "markdown").content
    check_length(len(text))
    text = _METADATA.sub(lambda found: "\n".join(map("".join, _TITLE.findall(found[0]))) + "\n", text)
    text = _EMPHASIS.sub(r"\2", text)
    text = clean(_ESCAPE.sub(r"\1", _INLINE_PICTURE.sub("()", joined_strikes(text)))).strip()
    return Document(text, list(markdown_headings(text)))


def _convert(content: bytes, media_type: str, output_format: str) -> Any:
    options = kreuzberg.ExtractionConfig(  # type: ignore[call-arg]
        use_cache=False, disable_ocr=True, output_format=output_format, pages=kreuzberg.PageConfig(extract_pages=True)
    )
    try:
        return kreuzberg.extract_bytes_sync(content, media_type, config=options)
    except kreuzberg.KreuzbergError as error:
        raise UnreadableError("damaged", str(error).removeprefix(f"{type(error).__name__}: ")[:200]) from None
