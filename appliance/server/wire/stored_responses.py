"""Responses that a later request may build on. They are kept in memory, and each key sees only its own."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from cachetools import TTLCache
from pydantic import TypeAdapter

from appliance.core.errors import NotFoundError, UsageError
from appliance.core.keys import Key
from appliance.core.value import JsonObject
from appliance.server.wire.response_request import Item, Reference, ResponseRequest

_KEPT_SECONDS = 24 * 3600
_MOST_BYTES_FOR_A_KEY = 128 * 1024 * 1024
_LEAST_BYTES = 16 * 1024
"""What even the smallest is counted as, for the objects that hold it."""
_WHY_MISSING = "it was not stored, or is another key's, or was dropped after a day, for room, or at a restart"


@dataclass(frozen=True)
class _Stored:
    response: JsonObject
    conversation: tuple[Item, ...]
    """All that the model was given, but for the instructions."""
    output: dict[str, Item]
    size: int


class StoredResponses:
    def __init__(self, seconds: float = _KEPT_SECONDS, most_bytes: int = _MOST_BYTES_FOR_A_KEY) -> None:
        self._seconds, self._most_bytes = seconds, most_bytes
        self._by_key: dict[tuple[str, float], TTLCache[str, _Stored]] = {}

    def keep(self, key: Key, conversation: Sequence[Item], response: JsonObject) -> None:
        for each in self._by_key.values():
            each.expire()
        output = {item["id"]: _item_reader().validate_python(item) for item in response["output"]}
        size = len(json.dumps(response)) + sum(len(item.model_dump_json()) for item in conversation)
        if size <= self._most_bytes:
            self._of(key)[response["id"]] = _Stored(response, tuple(conversation), output, max(size, _LEAST_BYTES))

    def response(self, key: Key, response_id: str) -> JsonObject:
        if (stored := self._of(key).get(response_id)) is None:
            raise NotFoundError(f"there is no response {response_id[:80]!r}: {_WHY_MISSING}")
        return stored.response

    def delete(self, key: Key, response_id: str) -> None:
        self.response(key, response_id)
        self._of(key).pop(response_id, None)

    def conversation(self, key: Key, body: ResponseRequest) -> list[Item]:
        """The request's items, after those of the response that it continues, and with its references filled in."""
        items: list[Item] = []
        if (previous := body.previous_response_id) is not None:
            if (stored := self._of(key).get(previous)) is None:
                raise UsageError(f"`previous_response_id`: there is no response {previous[:80]!r}: {_WHY_MISSING}")
            items += [*stored.conversation, *stored.output.values()]
        outputs: dict[str, Item] = {}
        if any(isinstance(item, Reference) for item in body.input):
            for each in self._of(key).values():
                outputs |= each.output
        for item in body.input:
            if isinstance(item, Reference) and item.id not in outputs:
                raise UsageError(f"`input`: there is no item {item.id[:80]!r}: {_WHY_MISSING}")
            items.append(outputs[item.id] if isinstance(item, Reference) else item)
        return items

    def _of(self, key: Key) -> TTLCache[str, _Stored]:
        # With its date, so that a new key of the same name does not inherit them.
        identity = (key.name, key.created)
        if identity not in self._by_key:
            self._by_key[identity] = TTLCache(self._most_bytes, self._seconds, getsizeof=lambda stored: stored.size)
        return self._by_key[identity]


@cache
def _item_reader() -> TypeAdapter[Item]:
    return TypeAdapter(Item)
