"""An address book, as phones export it."""

import re
from collections.abc import Iterator
from typing import Any

import vobject

from appliance.core.documents import Document
from appliance.documents.composer import Composer
from appliance.documents.plain_text import decode_folded
from appliance.documents.reading import Reading

_CARD = re.compile(r"(?ims)^BEGIN:VCARD.*?(?=^BEGIN:VCARD|\Z)")
_LABELS = {"TEL": "Phone", "ADR": "Address", "ORG": "Organisation", "BDAY": "Birthday", "URL": "Link"}
_UNSHOWN = frozenset(("VERSION", "PRODID", "UID", "REV", "FN", "N", "PHOTO", "LOGO", "SOUND", "KEY", "X-ABLABEL"))


def read_contacts(content: bytes, reading: Reading) -> Document:
    composer = Composer()
    for number, source in enumerate(_CARD.findall(decode_folded(content)), 1):
        try:
            card = vobject.readOne(re.sub(r"(?m)^[ \t]+$|;X-CUSTOM\([^)]*\)", "", source), allowQP=True)
        except (vobject.base.VObjectError, ValueError, LookupError):
            composer.leave_out(f"the decoding of card {number}, which is not valid and is given as it is written")
            composer.add(source)
            continue
        composer.heading(1, str(card.getChildValue("fn") or card.getChildValue("n") or "(no name)"))
        composer.add("\n".join(_lines(card)))
    return composer.document()


def _lines(card: Any) -> Iterator[str]:
    shown, name = card.getChildValue("fn"), " ".join(str(card.getChildValue("n") or "").split())
    if shown and not {*name.split()} <= {*shown.split()}:
        yield f"Name: {name}"
    own_labels = {line.group: line.value for line in card.getChildren() if line.name == "X-ABLABEL" and line.group}
    for line in card.getChildren():
        if line.name in _UNSHOWN or isinstance(line.value, bytes):
            continue
        value = ", ".join(map(str, line.value)) if isinstance(line.value, list) else str(line.value)
        for year in line.params.get("X-APPLE-OMIT-YEAR", ()):  # An iPhone writes 1604 where none was given.
            value = value.replace(year, "-", 1)
        kinds = [kind.lower() for kind in (*line.singletonparams, *line.params.get("TYPE", ()))]
        kinds += [str(own_labels[line.group]).strip("_$!<>")] if line.group in own_labels else []
        label = _LABELS.get(line.name) or line.name.removeprefix("X-").capitalize()
        if value := ", ".join(part for part in (part.strip(" ,") for part in value.splitlines()) if part):
            yield f"{label} ({', '.join(kinds)}): {value}" if kinds else f"{label}: {value}"
