"""A mail with its attachments, and a mailbox of many."""

import email
import email.policy
import mimetypes
import re
from collections.abc import Iterator
from email.message import EmailMessage
from typing import cast

from appliance.core.documents import Document, UnreadableError
from appliance.documents.composer import Composer
from appliance.documents.kinds import is_read
from appliance.documents.plain_text import decode
from appliance.documents.reading import NestingError, Reading

_HEADERS = ("From", "To", "Cc", "Date")
_SIGNATURES = ("application/pgp-signature", "application/pkcs7-signature", "application/x-pkcs7-signature")
_SEPARATOR = re.compile(rb"^From \S+ .*\d\d:\d\d.*\r?\n", re.MULTILINE)
_STUB_CHARACTERS = 300
"""A plain version shorter than this may only say that the real one is HTML."""


def read_mail(content: bytes, reading: Reading) -> Document:
    content = content.removeprefix(b"\xef\xbb\xbf").lstrip()
    message = email.message_from_bytes(content, policy=email.policy.default)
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
    for number, source in enumerate(filter(bytes.strip, _SEPARATOR.split(content)), 1):
        try:
            composer.include(read_mail(re.sub(rb"(?m)^>(>*From )", rb"\1", source), reading))
        except (NestingError, RecursionError):
            composer.leave_out(f"mail {number}: its parts are nested too deeply")
        except UnreadableError:
            raise
        except Exception:  # Python's parser has many ways to fail, and one bad mail must not hide the rest.
            composer.leave_out(f"mail {number}: it is damaged")
    return composer.document()


def _header(message: EmailMessage, name: str) -> str:
    try:
        return str(message[name])
    except (IndexError, AttributeError, ValueError):  # The parser of addresses fails on some that are malformed.
        return next(str(value) for key, value in message.raw_items() if key.lower() == name.lower())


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
    lengths = [sum(len(_body(part).strip()) for part in body) for body in bodies[:1]]
    if lengths and lengths[0] >= _STUB_CHARACTERS:
        yield from bodies[0]
    else:
        yield from max(bodies, key=lambda body: sum(len(_body(part).split()) for part in body), default=[])
    yield from (part for group in groups for part in group if not _is_body(part))


def _is_body(part: EmailMessage) -> bool:
    is_text = part.get_content_type() in ("text/plain", "text/html")
    return is_text and not part.is_attachment() and not part.get_filename()


def _body(part: EmailMessage) -> str:
    payload = cast(bytes, part.get_payload(decode=True) or b"")
    try:
        text = payload.decode(part.get_content_charset() or "ascii")
    except (LookupError, UnicodeDecodeError):  # Its label is missing or wrong.
        text = decode(payload.replace(b"\0", b""))
    if part.get_content_subtype() != "html" or not text.strip():
        return text
    from appliance.documents.formats.converted import from_html

    return from_html(text).text


def _attach(part: EmailMessage, composer: Composer, reading: Reading) -> None:
    name = part.get_filename() or "without a name"
    if part.get_content_type() == "message/rfc822":
        inner = cast(list[EmailMessage], part.get_payload())[0]
        content, read_as = inner.as_bytes(policy=email.policy.compat32.clone(max_line_length=0)), "mail.eml"
    else:
        content = cast(bytes, part.get_payload(decode=True) or b"")
        by_type = mimetypes.guess_extension(part.get_content_type()) or ".bin"
        read_as = name if "." in name and is_read(name) else f"attachment{by_type}"
    reading.attach(composer, f"Attachment {name}", read_as, content, decorative=not part.is_attachment())
