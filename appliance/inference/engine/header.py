"""Reading a GGUF file's header without native code, so that a bad file costs one clear line and no worker."""

import math
import mmap
import re
import struct
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from appliance.core.errors import UsageError

# Per tensor type: the elements in a block, and the block's bytes.
BLOCKS = {
    0: (1, 4), 1: (1, 2), 2: (32, 18), 3: (32, 20), 6: (32, 22), 7: (32, 24), 8: (32, 34), 9: (32, 40),
    10: (256, 84), 11: (256, 110), 12: (256, 144), 13: (256, 176), 14: (256, 210), 15: (256, 292), 16: (256, 66),
    17: (256, 74), 18: (256, 98), 19: (256, 50), 20: (32, 18), 21: (256, 110), 22: (256, 82), 23: (256, 136),
    24: (1, 1), 25: (1, 2), 26: (1, 4), 27: (1, 8), 28: (1, 8), 29: (256, 56), 30: (1, 2), 34: (256, 54),
    35: (256, 66), 39: (32, 17), 40: (64, 36), 41: (128, 18),
}  # fmt: skip

EXPERTS = r"ffn_(?:up|down|gate_up|gate)_(?:ch)?exps"
"""Matches the name of a tensor of experts, after its layer's number."""

SPLIT = re.compile(r"-(\d{5})-of-(\d{5})\.gguf$", re.IGNORECASE)
_SCALARS = {0: "B", 1: "b", 2: "H", 3: "h", 4: "I", 5: "i", 6: "f", 7: "?", 10: "Q", 11: "q", 12: "d"}
_STRING, _ARRAY = 8, 9
_LENGTH = struct.Struct("<Q")
_MOST_ENTRIES = 2**16
_MOST_STRINGS = 2**22
_LONGEST_KEPT = 1024


@dataclass(frozen=True)
class Header:
    size: int
    """Bytes of the file, or of all its parts."""
    metadata: dict[str, Any]
    """Numbers, short strings and short lists of numbers. The vocabulary and the template are None."""
    tensors: dict[str, int]
    """The bytes of each, by name."""

    def number(self, key: str) -> int:
        """A size of the architecture: the largest where it varies by layer, and 0 if the file has none."""
        value = self.metadata.get(f"{self.metadata.get('general.architecture')}.{key}")
        if isinstance(value, tuple):
            value = max(value, default=0)
        return value if isinstance(value, int) else 0

    @property
    def mtp_layers(self) -> int:
        return self.number("nextn_predict_layers")

    @property
    def layers(self) -> int:
        return self.number("block_count") - self.mtp_layers


def parts(first: str) -> list[str]:
    """A large GGUF comes in numbered parts, which llama.cpp finds beside the first."""
    split = SPLIT.search(first)
    if split is None:
        return [first]
    count = int(split[2])
    return [f"{first[: split.start()]}-{number:05}-of-{count:05}{first[-5:]}" for number in range(1, max(count, 1) + 1)]


def read_header(path: Path) -> Header:
    """Of a whole model. For a split one, give its first part."""
    first = read_part(path)
    if not isinstance(count := first.metadata.get("split.count"), int) or count < 2:
        return first
    size, tensors = first.size, dict(first.tensors)
    for name in parts(path.name)[1:]:
        part = read_part(path.with_name(name))
        size += part.size
        tensors |= part.tensors
    return Header(size, first.metadata, tensors)


def read_part(path: Path) -> Header:
    try:
        if not path.is_file():
            raise UsageError(f"there is no model file at {path}; check its `path`, or run `appliance models pull`")
        with path.open("rb") as file:
            if file.read(4) != b"GGUF":
                raise UsageError(f"{path} is not a GGUF file; `appliance models import` converts safetensors")
            with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
                return _parse(path, content)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    except (struct.error, OverflowError):
        raise UsageError(f"{path} is truncated: it ends inside its header; download or import it again") from None
    except (KeyError, ValueError):
        raise UsageError(f"{path} has a damaged GGUF header; download or import it again") from None


def _parse(path: Path, content: mmap.mmap) -> Header:
    cursor = _Cursor(content, 4)
    version, tensors, entries = cursor.take("IQQ")
    if version not in (2, 3):
        raise UsageError(f"{path} is GGUF version {version}, and only versions 2 and 3 can be read")
    if max(tensors, entries) > _MOST_ENTRIES:
        raise ValueError
    metadata = {str(cursor.string()): cursor.value(*cursor.take("I")) for _ in range(entries)}
    listed = [cursor.tensor() for _ in range(tensors)]
    data = max((offset + size for _, offset, size in listed), default=0)
    alignment = metadata.get("general.alignment", 32)
    if not isinstance(alignment, int) or alignment < 1:
        raise ValueError
    needed = cursor.at + (-cursor.at % alignment + data if data else 0)
    if len(content) < needed:
        raise UsageError(
            f"{path} is truncated: it has {len(content):,} of {needed:,} bytes; download or import it again"
        )
    return Header(len(content), metadata, {name: size for name, _, size in listed})


@dataclass
class _Cursor:
    content: mmap.mmap
    at: int

    def take(self, layout: str) -> tuple[Any, ...]:
        values = struct.unpack_from("<" + layout, self.content, self.at)
        self.at += struct.calcsize("<" + layout)
        return values

    def string(self) -> str | None:
        (length,) = self.take("Q")
        self.at += length
        return self.content[self.at - length : self.at].decode(errors="replace") if length <= _LONGEST_KEPT else None

    def value(self, kind: int) -> Any:
        if kind == _STRING:
            return self.string()
        if kind != _ARRAY:
            return self.take(_SCALARS[kind])[0]
        kind, count = self.take("IQ")
        if kind == _STRING:
            self._skip_strings(count)
        elif count <= _LONGEST_KEPT:
            return self.take(f"{count}{_SCALARS[kind]}")
        else:
            self.at += count * struct.calcsize(_SCALARS[kind])
        return None

    def _skip_strings(self, count: int) -> None:
        if count > _MOST_STRINGS:
            raise ValueError
        at, content, length_at = self.at, self.content, _LENGTH.unpack_from
        for _ in range(count):
            at += 8 + length_at(content, at)[0]
        self.at = at

    def tensor(self) -> tuple[str, int, int]:
        """Its name, its offset and its bytes."""
        name = str(self.string())
        (dimensions,) = self.take("I")
        if dimensions > 4:
            raise ValueError
        *shape, kind, offset = self.take(f"{dimensions}QIQ")
        # A type newer than this table is left for llama.cpp to judge.
        elements, size = BLOCKS.get(kind, (1, 0))
        return name, offset, math.prod(shape) // elements * size
