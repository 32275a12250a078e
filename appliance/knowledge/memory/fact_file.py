"""A fact as a file: front matter, its text, and beneath it what it said before. Pure."""

import re
from collections.abc import Mapping
from datetime import date
from typing import Any

import yaml
from dateutil import parser

from appliance.core.errors import UsageError
from appliance.core.formats import front_matter
from appliance.core.knowledge import Fact
from appliance.core.memory import Statement

MOST_CHARACTERS = 10_000
_PREFERENCE = "preference"
_HISTORY = re.compile(r"^#+ *History:? *$", re.MULTILINE | re.IGNORECASE)
_MISPLACED = re.compile(r"(?m)^--- *\n\n*((?:[\w-]+ *:.*\n(?:[ -] .*\n|\n)*)+)---")
"""Below a title, it would pass for text, and the fact would never expire."""
_EXPIRES = re.compile(r"expir(e[sd]?|y|ation)([_ ]?(on|at|date))?|(valid[_ ]?)?until")


def read(name: str, content: bytes, saved: date) -> Fact:
    """`saved` is the date of a fact that gives none."""
    fields, text, history = _parts(name, content)
    if not text:
        raise UsageError(f"{name}.md: it has no text")
    source = fields.get("source")
    return Fact(
        name=name,
        text=text,
        date=read_date(fields.get("date"), f"{name}.md: `date`") or saved,
        source=(", ".join(map(str, source)) if isinstance(source, list) else str(source or "")).strip() or None,
        expires=read_date(fields.get("expires"), f"{name}.md: `expires`"),
        history=history,
        title=str(fields.get("title") or "").strip() or (name if " " in name else None),
        preference=str(fields.get("kind")).strip().lower() == _PREFERENCE,
    )


def revised(earlier: bytes | None, name: str, statement: Statement, today: date) -> bytes:
    """`name` is the file's. Fields that the owner added stay."""
    text, source = "\n".join(statement.text.splitlines()).strip(), " ".join((statement.source or "").split())
    if not text or len(text) + len(source) > MOST_CHARACTERS:
        raise UsageError(f"a fact needs a text, of at most {MOST_CHARACTERS:,} characters with its source")
    fields, before, history = _parts(name, earlier or b"")
    if before and (before, fields.get("source") or "") != (text, source):
        dated = ", ".join(f"{key}: {fields[key]}" for key in ("date", "source", "expires") if fields.get(key))
        history = f"- {before}".replace("\n", "\n  ") + (f" ({dated})" if dated else "") + f"\n{history}"
    ours = {"date": today, "source": source or None, "expires": _expiry(fields, statement.expires, today)}
    if title := _title(statement.name, name):
        ours["title"] = title
    if statement.preference or (statement.preference is False and str(fields.get("kind")).lower() == _PREFERENCE):
        ours["kind"] = _PREFERENCE if statement.preference else None
    kept = {key: value for key, value in (fields | ours).items() if value is not None}
    head = yaml.safe_dump(kept, allow_unicode=True, sort_keys=False, width=MOST_CHARACTERS)
    # A text with such a heading of its own would otherwise be read back as history.
    body = _HISTORY.sub(r"\\\g<0>", text) + (f"\n\n## History\n\n{history.strip()}" if history else "")
    return f"---\n{head}---\n\n{body}\n".encode(errors="replace")


def _expiry(fields: Mapping[str, Any], given: str | None, today: date) -> date | None:
    """The earlier expiry, if it has passed, would hide the new text. So it goes, even if a form sends it back."""
    try:
        earlier = read_date(fields.get("expires"), "")
    except UsageError:
        earlier = None
    last_day = read_date(given, "the expiry") if (given or "").strip() else earlier
    return None if last_day and last_day == earlier and last_day < today else last_day


def _title(typed: str, name: str) -> str | None:
    """None if the file's name, read with spaces for its dashes, says the same."""
    typed = " ".join(typed.removesuffix(".md").replace("_", " ").split())[:200]
    return None if typed == name or typed[:1].lower() + typed[1:] == name.replace("-", " ") else typed


def read_date(written: object, what: str) -> date | None:
    text = str(written or "").strip()
    if text.lower() in ("", "null", "~", "none", "never"):
        return None
    year_first = re.match(r"\d{4}", text) is not None
    try:
        # Two defaults, so that a part that is left out shows as a difference.
        readings = {
            parser.parse(text[:100], dayfirst=day_first and not year_first, default=default, ignoretz=True).date()
            for day_first in ((True,) if re.fullmatch(r"\d+\.\d+\.\d+", text) else (True, False))
            for default in (parser.isoparse("2000-01-01"), parser.isoparse("2004-03-03"))
        }
    except (ValueError, OverflowError):
        readings = set()
    if len(readings) != 1:
        problem = "could be more than one day" if readings else "is not a date"
        raise UsageError(f"{what}: {text[:40]} {problem}; write it as 2027-03-31")
    return readings.pop()


def _parts(name: str, content: bytes) -> tuple[dict[str, Any], str, str]:
    # Every value as text: YAML's own dates would refuse a whole file for the 31st of February.
    fields, body = front_matter.parse(content, f"{name}.md", yaml.BaseLoader)
    for keys in _MISPLACED.findall(body) if not fields else ():
        named = re.findall(r"(?m)^\w+", keys.lower().replace("-", "_"))
        if any(key in ("date", "source") or _EXPIRES.fullmatch(key) for key in named):
            raise UsageError(f"{name}.md: the front matter must come first; move what is above its `---`")
    text, *history = _HISTORY.split(body, maxsplit=1)
    fields = {"expires" if _EXPIRES.fullmatch(key) else key: value for key, value in fields.items()}
    return fields, text.strip(), "".join(history).strip()
