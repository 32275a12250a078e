"""Asking a model for the fields of one document."""

import asyncio
import json
import re
import tomllib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
from typing import Any

from appliance.core.chat import ChatRequest, Message, Model, Sampling, whole_reply
from appliance.core.config.knowledge import FieldConfig
from appliance.core.errors import ContextError
from appliance.core.io.package_data import MODELS
from appliance.knowledge.fields.locating import Finding, Line, Locator
from appliance.knowledge.keywords import plain

_MOST_CHARACTERS, _MOST_ON_CPU, _FEWEST = 16_000, 4000, 500
_TOKENS_A_FIELD = 100
_NOTHING = ("", "null", "none", "n/a", "unknown")


async def find_fields(model: Model, fields: Mapping[str, FieldConfig], lines: Sequence[Line]) -> dict[str, Finding]:
    info = await model.info()
    room = min(_MOST_ON_CPU if info.on_cpu else _MOST_CHARACTERS, info.context)
    wanted = " ".join(f"{name} {field.about}" for name, field in fields.items())
    while True:
        shown = await asyncio.to_thread(excerpt, lines, wanted, room)
        try:
            reply = await whole_reply(model.generate(_request(fields, shown)))
        except ContextError:
            if (room := room // 2) < _FEWEST:
                raise
        else:
            return await asyncio.to_thread(_checked, reply.message.content, fields, shown)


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


def _request(fields: Mapping[str, FieldConfig], lines: Sequence[Line]) -> ChatRequest:
    prompts = _prompts()
    listed = "\n".join(
        prompts["field"].format(name=name, kind=prompts["kinds"][field.type], about=field.about or name)
        for name, field in fields.items()
    )
    text = re.sub("`{3,}", "``", "\n".join(line.text for line in lines))
    # Text alone. A bare number would end at the comma of 1,250.00, and with null allowed, a model that sets out to
    # write a bare number falls back on that.
    properties = {name: {"type": "string"} for name in fields}
    return ChatRequest(
        messages=(
            Message(role="system", content=prompts["instructions"].format(fields=listed)),
            Message(role="user", content=prompts["document"].format(text=text, fields=listed)),
        ),
        json_schema={"type": "object", "properties": properties, "required": [*fields], "additionalProperties": False},
        max_tokens=_TOKENS_A_FIELD * (len(fields) + 1),
        reasoning_tokens=0,
        sampling=Sampling(temperature=0),
        background=True,
    )


def _checked(reply: str, fields: Mapping[str, FieldConfig], lines: Sequence[Line]) -> dict[str, Finding]:
    said, locator, findings = _values(reply), Locator(lines), {}
    for name, field in fields.items():
        value = said.get(name.lower())
        if isinstance(value, str) and value.strip().lower() not in _NOTHING:
            findings[name] = locator.find(field.type, value.encode(errors="replace").decode(), f"{name} {field.about}")
        else:
            findings[name] = Finding()
    return findings


def _values(reply: str) -> dict[str, object]:
    """A server need not hold the reply to the schema. Numbers stay as they were written."""
    with suppress(ValueError, RecursionError):
        given, _ = json.JSONDecoder(parse_float=str, parse_int=str, strict=False).raw_decode(reply, reply.index("{"))
        return {key.lower(): value for key, value in given.items()}
    return {}


@cache
def _prompts() -> dict[str, Any]:
    return tomllib.loads((MODELS / "fields.toml").read_text(encoding="utf-8"))
