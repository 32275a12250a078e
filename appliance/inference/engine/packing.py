"""Clearing idle conversations out of a GPU's cache, once they have cost more there than moving them would.

All sequences share one cache, and a GPU's attention reads every cell up to the highest in use, whoever owns it.
"""

from appliance.inference.engine.cache import Cache, Slot
from appliance.inference.engine.tokens import cells_together

READS_PER_COPY = 200
"""A home card reads a cell about this many times in the time that a copy of it takes to reach the host."""
LEAST_CELLS = 2048
"""Fewer than this slow a step too little to matter."""
_TOKENS_PER_READ = 16
"""In a prompt, so many tokens spend about as long on a cell as one step of a reply does."""
READS_BETWEEN_LOOKS = 32


class Packing:
    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        self._reads = self._looked_at = 0
        self._idle_since: dict[Slot, int] = {}

    def note_release(self, slot: Slot) -> None:
        self._idle_since[slot] = self._reads

    def before_step(self, slot: Slot, pending: int) -> None:
        """For a sequence that runs alone, and has this many tokens yet to compute."""
        # A long prompt's cost is known beforehand, and need not be paid first.
        due = self._reads + pending // _TOKENS_PER_READ
        if abs(due - self._looked_at) >= READS_BETWEEN_LOOKS:
            self._looked_at = due
            if self._is_mostly_stale(slot, due):
                self._cache.keep_only(slot)

    def note_step(self, tokens: int) -> None:
        self._reads += max(tokens // _TOKENS_PER_READ, 1)

    def _is_mostly_stale(self, running: Slot, due: int) -> bool:
        """Packing moves the running and the recent sequences too, so the stale ones must outweigh them."""
        recent = [running.tokens]
        stale: list[list[int]] = []
        for slot, since in self._idle_since.items():
            if slot.tokens and not slot.busy:
                (stale if due - since >= READS_PER_COPY else recent).append(slot.tokens)
        if sum(map(len, stale)) < LEAST_CELLS:
            return False
        wanted = cells_together(recent)
        return cells_together(recent + stale) - wanted >= max(wanted, LEAST_CELLS)
