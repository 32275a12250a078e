"""The prompt cache: which sequence holds which tokens, where each can be resumed, and what goes to disk.

Each person has their own part of it. From what was cached, or how soon a reply began, they could otherwise learn
another's prompt token by token.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field
from time import perf_counter
from typing import Literal

from appliance.inference.engine.copy_prices import CopyPrices
from appliance.inference.engine.disk_cache import DiskCache
from appliance.inference.engine.llama_context import Context, State
from appliance.inference.engine.tokens import common_length, past_image, position_after

Source = Literal["none", "memory", "disk"]

WORTH_KEEPING = 32
"""Fewer tokens than this are computed again, rather than given a checkpoint or a file of their own."""
_WORTH_EVICTING = 128
"""While requests wait, a tail shorter than this is dropped rather than written."""
_SEGMENT_TOKENS = 128
_GENERATION_PROMPT = 8
"""About the tokens that open a reply, which templates render differently once the reply is history."""
_CHECKPOINT_BYTES = 2**30
_CHECKPOINTS_PER_SLOT = 8


@dataclass(eq=False)
class Slot:
    """One sequence of the context."""

    id: int
    person: str | None = None
    tokens: list[int] = field(default_factory=list)
    checkpoints: dict[int, State] = field(default_factory=dict)
    """By length, where a sequence that cannot be cut can be resumed."""
    shared: set[int] = field(default_factory=set)
    """Lengths of prefixes that other conversations will want. They go to disk without waiting for eviction."""
    asked: int = 0
    """The length of the last prompt."""
    parted: int = 0
    """The length of the last prompt that did more than extend it. The next turn will drop the thoughts after that."""
    continued: bool = False
    busy: bool = False
    used: int = 0

    def common(self, prompt: Sequence[int], person: str | None) -> int:
        return common_length(self.tokens, prompt) if person == self.person else 0


@dataclass(frozen=True)
class Reuse:
    length: int
    common: int
    """How far a cached sequence agrees with the prompt, even if it could not be resumed there."""
    continued: bool
    """The prompt carries on a conversation that was in memory."""
    source: Source
    miss: str | None


class Cache:
    def __init__(self, context: Context, disk: DiskCache, prices: CopyPrices | None = None) -> None:
        """Without `prices`, whatever leaves memory is written to disk."""
        self._prices = prices
        self._context = context
        self._disk = disk
        self._plain = context.kind == "plain"
        self._carrier = context.spare
        self._slots = [Slot(id_) for id_ in range(self._carrier)]
        self._clock = itertools.count(1)
        self._unsaved: list[Slot] = []

    def available(self, prompt: Sequence[int], person: str | None) -> int:
        """How many of the prompt's tokens memory could give now."""
        return max(self._resumable(slot, slot.common(prompt, person), prompt) for slot in self._slots)

    def acquire(self, prompt: Sequence[int], head: int, person: str | None) -> tuple[Slot, Reuse]:
        """A slot that holds as much of the prompt as is known, short of its last token, whose logits are needed."""
        common = {slot: slot.common(prompt, person) for slot in self._slots}
        nearest = max(self._slots, key=lambda slot: (common[slot], -len(slot.tokens)))
        agreed, departs = common[nearest], common[nearest] < min(len(nearest.tokens), len(prompt))

        def continues(slot: Slot) -> bool:
            return not slot.busy and common[slot] >= max(slot.asked - _GENERATION_PROMPT, 1)

        source = max(self._slots, key=lambda slot: (self._resumable(slot, common[slot], prompt), continues(slot)))
        in_memory = self._resumable(source, common[source], prompt)
        continued = continues(source)
        slot = source if continued else self._vacate(sparing=source)
        slot.busy, slot.continued, slot.person = True, continued, person
        if not continued or common[source] < len(source.tokens):
            slot.parted = len(prompt)
        self._resume(source, slot, in_memory)
        in_memory = len(slot.tokens)
        damaged = not self._extend_from_disk(slot, prompt[:-1])
        slot.asked, slot.used = len(prompt), next(self._clock)

        length = len(slot.tokens)
        miss = None
        if damaged:
            miss = f"the disk cache's entry from token {length} was damaged or gone, and was dropped"
        elif length < agreed - _GENERATION_PROMPT:
            miss = f"{agreed} tokens match, but this model resumes only at checkpoints, and the last is at {length}"
        elif departs and agreed >= max(length, 1):
            place = "inside" if agreed < head else "after"
            miss = f"the prompt departs from the nearest cached one at token {agreed}, {place} its head of {head}"
        elif length == 0:
            miss = "no cached prompt begins like this one"
        origin: Source = "disk" if length > in_memory else "memory" if length else "none"
        return slot, Reuse(length, agreed, continued, origin, miss)

    def release(self, slot: Slot) -> None:
        slot.busy, slot.used = False, next(self._clock)
        slot.asked = min(slot.asked, len(slot.tokens))
        if slot.shared and self._disk.enabled and slot not in self._unsaved:
            self._unsaved.append(slot)

    def note_reading(self, tokens: int, seconds: float) -> None:
        if self._prices:
            self._prices.note_reading(tokens, seconds)

    def checkpoint(self, slot: Slot) -> None:
        """Make the slot resumable at its present length."""
        if self._plain:
            return
        slot.checkpoints[len(slot.tokens)] = self._context.save(slot.id, partial=True)
        while len(slot.checkpoints) > _CHECKPOINTS_PER_SLOT:
            _drop_a_checkpoint(slot)
        # The most recently used slot loses its checkpoints last, and never its last two.
        for other in sorted(self._slots, key=lambda other: (other is slot, other.used)):
            while len(other.checkpoints) > 2 * (other is slot) and self._checkpoint_bytes() > _CHECKPOINT_BYTES:
                _drop_a_checkpoint(other)

    def evict(self, sparing: Slot | None = None) -> Slot | None:
        """Move the least recently used idle sequence to disk, and return its slot."""
        idle = [slot for slot in self._slots if slot.tokens and not slot.busy and slot is not sparing]
        if not idle:
            return None
        slot = min(idle, key=lambda slot: slot.used)
        tail_pays = slot.continued or self._prices is None or self._prices.copying_pays
        self._store(slot, _WORTH_EVICTING if tail_pays else None)
        self.clear(slot)
        return slot

    def evict_all(self) -> bool:
        """False if none was idle."""
        if not self.evict():
            return False
        while self.evict():
            pass
        return True

    def keep_only(self, slot: Slot) -> None:
        """Move the idle sequences to disk, and this one to the cache's first cells. Not while the disk is behind."""
        if (
            self._disk.enabled
            and not self._disk.problem
            and not self._disk.writing
            and self.evict_all()
            and slot.tokens
        ):
            state = self._context.save(slot.id)
            self._context.cut(slot.id, 0)
            if not self._context.restore(slot.id, state):
                self.clear(slot)

    def clear(self, slot: Slot) -> None:
        self._context.cut(slot.id, 0)
        slot.tokens, slot.checkpoints, slot.shared, slot.asked = [], {}, set(), 0

    @property
    def unsaved(self) -> bool:
        return bool(self._unsaved)

    def save_shared(self) -> None:
        """Work for an idle moment: store one slot's shared prefixes, so that they outlive even a power cut."""
        if self._unsaved:
            self._store(self._unsaved.pop(0), None)

    def save_all(self) -> None:
        for slot in sorted(self._slots, key=lambda slot: slot.used):
            self._store(slot, WORTH_KEEPING)
        self._disk.flush()

    def _resumable(self, slot: Slot, common: int, prompt: Sequence[int]) -> int:
        most = min(common, len(prompt) - 1)
        if self._plain:
            return most
        return max((length for length in (len(slot.tokens), *slot.checkpoints) if length <= most), default=0)

    def _vacate(self, sparing: Slot) -> Slot:
        slot = next((slot for slot in self._slots if not slot.tokens and not slot.busy), None) or self.evict(sparing)
        assert slot, "there are more slots than requests at work"
        return slot

    def _resume(self, source: Slot, target: Slot, length: int) -> None:
        """Give the target the source's first tokens. They may be the same slot."""
        if source is target and length == len(source.tokens):
            return
        if length == 0 or not self._project(source, target.id, 0, length):
            self.clear(target)
            return
        target.tokens = source.tokens[:length]
        target.checkpoints = {at: state for at, state in source.checkpoints.items() if at <= length}
        target.shared = {at for at in source.shared if at <= length}
        if source is not target:
            target.shared.add(length)

    def _project(self, source: Slot, sequence: int, start: int, end: int) -> bool:
        """Make the sequence hold the source's tokens in this range, as they stood when `end` was the last."""
        end_position = position_after(source.tokens, end)
        self._context.share(source.id, sequence, position_after(source.tokens, start), end_position)
        if not self._plain:
            # Restoring also gives a sliding window cells of its own: shared ones are never recycled.
            state = source.checkpoints.get(end)
            if state is None:
                state = self._context.save(source.id, partial=True)
            if not self._context.restore(sequence, state, partial=True):
                return False
        self._context.cut(sequence, end_position)
        return True

    def _extend_from_disk(self, slot: Slot, tokens: Sequence[int]) -> bool:
        """False if a file turned out to be damaged."""
        chain = self._disk.chain(tokens, len(slot.tokens), slot.person, whole=not self._plain)
        if not chain or chain[-1][1] - len(slot.tokens) < _GENERATION_PROMPT:
            return True
        for segment, reach in chain:
            state = self._disk.read(segment)
            if state is None:
                return False
            while not self._context.restore(self._carrier, state):
                self._context.cut(self._carrier, 0)
                if not self.evict():
                    return True
            start = position_after(tokens, len(slot.tokens))
            self._context.share(self._carrier, slot.id, start, position_after(tokens, reach))
            self._context.cut(self._carrier, 0)
            slot.tokens = list(tokens[:reach])
            self.checkpoint(slot)
        self._disk.touch(slot.tokens, slot.person, whole=not self._plain)
        return True

    def _store(self, slot: Slot, least_tail: int | None) -> None:
        """Write what the disk lacks of the slot's shared prefixes and, unless `least_tail` is None, of the rest."""
        if not self._disk.enabled or not slot.tokens:
            return
        ends = {end: WORTH_KEEPING for end in slot.shared if end <= len(slot.tokens)}
        if least_tail is not None:
            # A client that renders the last reply differently can resume only at the checkpoint before it.
            ends = dict.fromkeys((max(slot.checkpoints, default=0), len(slot.tokens)), least_tail) | ends
        wrote = False
        for end, least in sorted(ends.items()):
            if self._plain or end in (len(slot.tokens), *slot.checkpoints):
                start = self._disk.touch(slot.tokens[:end], slot.person, whole=not self._plain)
                if end - start >= least:
                    wrote = True
                    self._write(slot, start, end)
        if wrote:
            self._disk.touch(slot.tokens, slot.person, whole=not self._plain)
            self._disk.trim()

    def _write(self, slot: Slot, start: int, end: int) -> None:
        stride = _SEGMENT_TOKENS if self._plain else end - start
        written, at = 0, start
        while at < end:
            stop = min(past_image(slot.tokens, at + stride), end)
            started = perf_counter()
            state = self._context.save(self._carrier) if self._project(slot, self._carrier, at, stop) else None
            self._context.cut(self._carrier, 0)
            if state is None:
                return
            if self._prices:
                self._prices.note_copying(stop - at, perf_counter() - started)
            written += len(state)
            if not self._disk.fits(written):
                return
            self._disk.write(slot.tokens[:stop], at, slot.person, state)
            at = stop

    def _checkpoint_bytes(self) -> int:
        return sum({id(state): len(state) for slot in self._slots for state in slot.checkpoints.values()}.values())


def _drop_a_checkpoint(slot: Slot) -> None:
    """The oldest that is neither shared nor at the start of this turn, or else the deepest but one."""
    *earlier, last = sorted(slot.checkpoints)
    turn_start = max((at for at in earlier if at <= slot.parted), default=0)
    private = [at for at in earlier if at not in slot.shared and at != turn_start]
    del slot.checkpoints[private[0] if private else earlier[-1] if earlier else last]
