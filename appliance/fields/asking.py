"""Asking a model for the fields of one document."""

import asyncio
import hashlib
import json
import re
import tomllib
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Literal

from appliance.core.chat import ChatRequest, Image, Message, ModelInfo, Reply, Sampling
from appliance.core.config.knowledge import FieldConfig, FieldType
from appliance.core.errors import ContextError, ModelError
from appliance.core.formats.folding import plain
from appliance.core.io.package_data import MODELS
from appliance.fields.locating import LONGEST_VALUE, Finding, Line, Locator
from appliance.fields.rivals import RIVALS, rival
from appliance.tables.dates import parse_date
from appliance.tables.numbers import parse_number

_MOST_CHARACTERS, _MOST_IF_SLOW, _FEWEST = 16_000, 4000, 500
_SLOW = 30
"""Tokens a second. Below it, as on a CPU, each further line of a document costs a second or so."""
_TOKENS_A_FIELD = 100
_NOTHING = ("", "null", "none", "n/a", "unknown")

Kind = FieldType | Literal["words", "any"]
"""`words` are the model's own, and `any` is a number or a date where the answer is one, and otherwise words."""
Ask = Callable[[ChatRequest], Awaitable[Reply]]


@dataclass(frozen=True)
class Question:
    kind: Kind
    about: str = ""
    options: tuple[str, ...] = ()


class NoFormError(ModelError):
    """The reply is not the form that was asked for."""


def question_key(name: str, question: Question) -> str:
    """A field that is described anew is asked for again."""
    described = [name, question.kind, question.about, *question.options]
    return hashlib.sha256(json.dumps(described).encode()).hexdigest()[:16]


def is_slow(info: ModelInfo) -> bool:
    return info.tokens_per_second is not None and info.tokens_per_second < _SLOW


def room_for(info: ModelInfo) -> int:
    """How many characters of a document the model is shown."""
    return min(_MOST_IF_SLOW if is_slow(info) else _MOST_CHARACTERS, info.context)


def most_at_once(info: ModelInfo) -> int:
    """The engine lets a person go first. A server does not, so it is given few enough for a short wait."""
    return 4 if info.tokens_per_second is None or is_slow(info) else 16


def paper_fields() -> dict[str, FieldConfig]:
    return {name: FieldConfig(**field) for name, field in _prompts()["papers"].items()}


async def find_fields(
    ask: Ask, info: ModelInfo, fields: Mapping[str, Question], lines: Sequence[Line], images: tuple[Image, ...] = ()
) -> dict[str, Finding]:
    """Raises `NoFormError`, and whatever `ask` does."""
    room = room_for(info)
    wanted = " ".join(f"{name} {field.about}" for name, field in fields.items())
    while True:
        shown = await asyncio.to_thread(excerpt, lines, wanted, room)
        try:
            reply = await ask(_request(fields, shown, images))
        except ContextError:
            if (room := room // 2) < _FEWEST:
                raise
        else:
            return await asyncio.to_thread(_checked, reply, fields, shown)


def excerpt(lines: Sequence[Line], wanted: str, room: int) -> list[Line]:
    """Of a long document: its start, its end, and the lines around those that hold the fields' own words."""
    if sum(len(line.text) + 1 for line in lines) <= room:
        return list(lines)
    stems = {word[:5] for word in re.findall(r"[^\W_]{4,}", plain(wanted))}
    texts = [plain(line.text) for line in lines]
    holders = [[at for at, text in enumerate(texts) if stem in text] for stem in sorted(stems)]
    # A rare word says more than one that heads every page, and a sum comes after its parts.
    matching = [near for each in sorted(holders, key=len) for at in reversed(each) for near in (at, at + 1, at - 1)]
    every = range(len(lines))
    picked, used = set[int](), 0
    for order, share in ((every, 0.3), (reversed(every), 0.5), (matching, 1), (every, 1)):
        for at in order:
            if at in every and at not in picked:
                if picked and used + len(lines[at].text) + 1 > share * room:
                    break
                picked.add(at)
                used += len(lines[at].text) + 1
    return [lines[at]._replace(text=lines[at].text[:room]) for at in sorted(picked)]


def _request(fields: Mapping[str, Question], lines: Sequence[Line], images: tuple[Image, ...]) -> ChatRequest:
    prompts, listed = _prompts(), "\n".join(_described(*each) for each in fields.items())
    text = re.sub("`{3,}", "``", "\n".join(line.text for line in lines))
    # Text alone. A bare number would end at the comma of 1,250.00, and with null allowed, a model that sets out to
    # write a bare number falls back on that.
    properties = {
        name: {"type": "string"} | ({"enum": [*field.options, ""]} if field.options else {})
        for name, field in fields.items()
    }
    weighed = any(field.options or field.kind not in ("text", "words") for field in fields.values())
    return ChatRequest(
        messages=(
            Message(role="system", content=prompts["instructions"].format(fields=listed)),
            Message(role="user", content=prompts["document"].format(text=text, fields=listed), images=images),
        ),
        json_schema={"type": "object", "properties": properties, "required": [*fields], "additionalProperties": False},
        max_tokens=_TOKENS_A_FIELD * (len(fields) + 1),
        reasoning_tokens=0,
        sampling=Sampling(temperature=0),
        top_logprobs=RIVALS if weighed else None,
        cheap_logprobs=True,
        background=True,
    )


def _described(name: str, field: Question) -> str:
    prompts = _prompts()
    kind = prompts["kinds"]["options" if field.options else field.kind].format(options=", ".join(field.options))
    return str(prompts["field"].format(name=name, kind=kind, about=field.about or name))


def _checked(reply: Reply, fields: Mapping[str, Question], lines: Sequence[Line]) -> dict[str, Finding]:
    given, locator, findings = _values(reply.message.content), Locator(lines), {}
    figures = _figures(" ".join(line.text for line in lines))
    for name, field in fields.items():
        value = given.get(name.lower())
        said = " ".join(value.encode(errors="replace").decode().split()) if isinstance(value, str) else ""
        kind, others = _kind_of(said) if field.kind == "any" else field.kind, dict[str, str]()
        if chosen := next((option for option in field.options if option.casefold() == said.casefold()), None):
            found, others = Finding({"": chosen}, chosen), {each: each for each in field.options if each != chosen}
        elif field.options or said.lower() in _NOTHING:
            found = Finding()
        elif field.kind == "any" and kind == "words" and lines and not _figures(said) <= figures:
            found = Finding(written=said)
        elif kind in ("words", "any"):
            found = Finding({"": said[:LONGEST_VALUE]})
        else:
            found = locator.find(kind, said, f"{name} {field.about}")
            others = locator.others(kind, found) if found.readings and kind != "text" else {}
        digits_only = kind == "number" and not field.options
        findings[name] = replace(found, rival=rival(reply.logprobs or (), name, others, digits_only) or found.rival)
    return findings


def _figures(text: str) -> set[str]:
    return {digits.lstrip("0") for digits in re.findall(r"\d+", text)} - {""}


def _kind_of(said: str) -> Kind:
    """Digits with a zero in front, or in groups, are more likely a code than an amount, and stay as written."""
    if re.fullmatch(r"0\d+|\+?\d+( \d+)+|\d{11,}", said):
        return "text"
    return "number" if parse_number(said) else "date" if parse_date(said) else "words"


def _values(reply: str) -> dict[str, object]:
    """A server need not hold the reply to the schema. Numbers stay as they were written."""
    with suppress(ValueError, RecursionError):
        given, _ = json.JSONDecoder(parse_float=str, parse_int=str, strict=False).raw_decode(reply, reply.index("{"))
        return {key.lower(): json.dumps(value) if isinstance(value, bool) else value for key, value in given.items()}
    raise NoFormError("the model's reply is not the form that was asked for")


@cache
def _prompts() -> dict[str, Any]:
    return tomllib.loads((MODELS / "fields.toml").read_text(encoding="utf-8"))
