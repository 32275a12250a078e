"""A mail with its attachments, and a mailbox of many."""

import base64
import codecs
import email
import email.policy
import mimetypes
import re
from collections.abc import Iterator
from email.message import EmailMessage
from typing import cast

import webencodings

from appliance.core.documents import Document, UnreadableError
from appliance.documents.composer import Composer
from appliance.documents.kinds import is_read
from appliance.documents.marks import STRIKE, TICKED
from appliance.documents.plain_text import decode
from appliance.documents.reading import NestingError, Reading

_HEADERS = ("From", "To", "Cc", "Bcc", "Date")
_SIGNATURES = ("application/pgp-signature", "application/pkcs7-signature", "application/x-pkcs7-signature")
_SEPARATOR = re.compile(rb"(?m)^From (?:(?=\S+ .*\d\d:\d\d).*\n(?=[\w-]+:)|.*\n(?=[\w-]+:.*\n(?:[ \t].*\n)*[\w-]+:))")
"""It takes a date and a header, or two headers, to tell it from a sentence that begins with `From`."""
_DELETED = re.compile(rb"(?:[^\r\n].*\n)*?X-Mozilla-Status: \w{3}[89a-fA-F]")
"""Thunderbird only marks a mail that is deleted or moved, until the folder is compacted."""
_WORD = re.compile(f"\\w+|{STRIKE}|{TICKED}")
_AS_WINDOWS = {code: bytes([code]).decode("cp1252", "replace") for code in range(0x80, 0xA0)}
"""Python takes a header's label ISO-8859-1 at its word, and gives control codes for `€` and quotes."""
_LINK = re.compile(r"\w{3,6}://\S+|\(cid:\S+")
_LACKING_WORDS = 0.05


def read_mail(content: bytes, reading: Reading) -> Document:
    message = email.message_from_bytes(_as_sent(content), policy=email.policy.default)
    composer = Composer()
    if message["Subject"]:
        composer.heading(1, f"Subject: {_header(message, 'Subject')}")
    composer.add("\n".join(f"{name}: {_header(message, name)}" for name in _HEADERS if name in message))
    parts = list(_parts(message))
    for part in parts:
        if _is_body(part):
            composer.add(_body(part))
    for part in parts:
        if not _is_body(part) and part.get_content_type() not in _SIGNATURES:
            _attach(part, composer, reading)
    sent = getattr(message["Date"], "datetime", None)
    return composer.document(sent.date().isoformat() if sent else None)


def read_mailbox(content: bytes, reading: Reading) -> Document:
    composer = Composer()
    for number, source in enumerate(filter(bytes.strip, _SEPARATOR.split(_as_sent(content))), 1):
        if _DELETED.match(source):
            continue
        try:
            composer.include(read_mail(re.sub(rb"(?m)^>(>*From )", rb"\1", source), reading))
        except (NestingError, RecursionError):
            composer.leave_out(f"mail {number}: its parts are nested too deeply")
        except UnreadableError:
            raise
        except Exception:  # Python's parser has many ways to fail, and one bad mail must not hide the rest.
            composer.leave_out(f"mail {number}: it is damaged")
    return composer.document()


def _as_sent(content: bytes) -> bytes:
    """Without what an editor on Windows does to a file as it saves it."""
    is_wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return (decode(content).encode() if is_wide else content.removeprefix(codecs.BOM_UTF8)).lstrip()


def _header(message: EmailMessage, name: str) -> str:
    written = next(str(value) for key, value in message.raw_items() if key.lower() == name.lower())
    if not written.isascii():  # Bytes with no label, which the parser would replace.
        return " ".join(decode(written.encode(errors="surrogateescape")).split())
    try:
        return str(message[name]).translate(_AS_WINDOWS)
    except (IndexError, AttributeError, ValueError):  # The parser of addresses fails on some that are malformed.
        return written


def _parts(message: EmailMessage) -> Iterator[EmailMessage]:
    """What a mail program shows: one of each set of alternatives, and all the rest."""
    if message.get_content_maintype() != "multipart" or not message.is_multipart():
        yield message
        return
    groups = [list(_parts(cast(EmailMessage, inner))) for inner in message.iter_parts()]
    if message.get_content_subtype() != "alternative":
        yield from (part for group in groups for part in group)
        return
    bodies = [[part for part in group if _is_body(part)] for group in groups]
    # The last is what a mail program shows. The first reads more cleanly, but may be a stub of any length.
    shown = [(body, text) for body in bodies if (text := "\n".join(map(_body, body)).strip())]
    if shown:
        (plain, plain_text), (rich, rich_text) = shown[0], shown[-1]
        if _says_all_of(plain_text, rich_text):
            yield from plain
        else:
            yield from rich if _says_all_of(rich_text, plain_text) else [*rich, *plain]
    yield from (part for group in groups for part in group if not _is_body(part))


def _says_all_of(text: str, other: str) -> bool:
    """Every figure and every mark, and nearly every word. The addresses of links do not count."""
    known, words = (set(_WORD.findall(_LINK.sub("", each).casefold())) for each in (text, other))
    lacking = words - known
    return all(map(str.isalpha, lacking)) and len(lacking) <= _LACKING_WORDS * len(words)


def _is_body(part: EmailMessage) -> bool:
    is_text = part.get_content_type() in ("text/plain", "text/html")
    return is_text and not part.is_attachment() and not part.get_filename()


def _body(part: EmailMessage) -> str:
    payload = cast(bytes, part.get_payload(decode=True) or b"")
    label = part.get_content_charset() or "us-ascii"
    try:
        # As mail programs read a label: ISO-8859-1 stands for Windows-1252, and GB2312 for GBK.
        known = None if label == "us-ascii" else webencodings.lookup(label)
        text: str = known.codec_info.decode(payload)[0] if known else payload.decode(label)
    except (LookupError, UnicodeDecodeError):  # Its label is missing or wrong.
        text = decode(payload.replace(b"\0", b""))
    if str(part.get_param("format")).lower() == "flowed":  # A space at its end says that a line goes on.
        space = "" if str(part.get_param("delsp")).lower() == "yes" else " "
        text = re.sub(r"(?m)(?<!^--) \r?\n(?![>\r\n])", space, text)
    if part.get_content_subtype() != "html" or not text.strip():
        return text
    from appliance.documents.formats.converted import from_html

    return from_html(text).text


def _attach(part: EmailMessage, composer: Composer, reading: Reading) -> None:
    name = part.get_filename() or "without a name"
    if part.get_content_type() == "message/rfc822":
        inner = cast(list[EmailMessage], part.get_payload())[0]
        content, read_as = inner.as_bytes(policy=email.policy.compat32.clone(max_line_length=0)), "mail.eml"
        if str(part["Content-Transfer-Encoding"]).lower() == "base64" and not inner.keys():
            content = base64.b64decode(content + b"==")
    else:
        content = cast(bytes, part.get_payload(decode=True) or b"")
        by_type = mimetypes.guess_extension(part.get_content_type()) or ".bin"
        read_as = name if "." in name and is_read(name) else f"attachment{by_type}"
    reading.attach(composer, f"Attachment {name}", read_as, content, decorative=not part.is_attachment())
