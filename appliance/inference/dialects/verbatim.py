"""The tokens of past replies, kept so that the next prompt extends the last one exactly."""

import base64
import hashlib
import json
import struct
from collections.abc import Sequence
from contextlib import suppress

from cachetools import LRUCache

from appliance.core.chat import Message

_VERSION = "1"
REMEMBERED_BYTES = 4 * 1024 * 1024
_ENTRY_BYTES = 256


def _digest(before: bytes, message: Message) -> bytes:
    """Covers what clients send back faithfully: not reasoning, ids, outer spaces or the order of keys."""
    calls = json.dumps([(call.name, call.arguments) for call in message.calls], sort_keys=True)
    text = f"{message.role}\0{calls}\0{message.content.strip()}"
    return hashlib.sha256(before + text.encode(errors="replace")).digest()


def unpack(record: str) -> tuple[bool, list[int]]:
    """Whether reasoning was on, and the tokens, from a record that `Records.restore` let through."""
    body = record.split(":", 2)[2]
    data = base64.b64decode(body[1:])
    return body[0] == "T", list(struct.unpack(f"<{len(data) // 4}i", data))


def may_hold_thought(message: Message) -> bool:
    return message.verbatim is not None and message.verbatim.split(":", 2)[2].startswith("T")


class Records:
    """Writes and checks `Message.verbatim`, and remembers recent ones for clients that do not send it back."""

    def __init__(self, fingerprint: bytes) -> None:
        self._fingerprint = fingerprint
        self._recent: LRUCache[bytes, str] = LRUCache(REMEMBERED_BYTES, lambda record: len(record) + _ENTRY_BYTES)

    def restore(self, messages: Sequence[Message], person: str | None) -> tuple[list[Message], bytes]:
        """The messages, each with a record that fits it or with none, and a key for the whole history.

        A remembered reply is found by its person and all before it, so no conversation gets another's reasoning.
        """
        restored, history = [], (person or "").encode()
        for message in messages:
            history = _digest(history, message)
            record = message.verbatim
            if record is None or record != self._seal(message, record.split(":", 2)[-1]):
                record = self._recent.get(history)
            restored.append(message if record is message.verbatim else message.model_copy(update={"verbatim": record}))
        return restored, history

    def keep(self, history: bytes, message: Message, thinking: bool, tokens: Sequence[int]) -> Message:
        packed = base64.b64encode(struct.pack(f"<{len(tokens)}i", *tokens)).decode()
        record = self._seal(message, ("T" if thinking else "F") + packed)
        with suppress(ValueError):  # It is larger than the whole cache.
            self._recent[_digest(history, message)] = record
        return message.model_copy(update={"verbatim": record})

    def _seal(self, message: Message, body: str) -> str:
        check = _digest(self._fingerprint + body.encode(errors="replace"), message)
        return f"{_VERSION}:{check[:12].hex()}:{body}"
