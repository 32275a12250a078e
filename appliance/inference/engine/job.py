"""One request inside the worker: its tokens so far, and how logits become more of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from appliance.core.chat import Effort, Reply, TextDelta, Usage
from appliance.core.errors import ModelError
from appliance.inference.engine.cache import Reuse, Slot
from appliance.inference.engine.logprobs import Logprobs
from appliance.inference.engine.ngram_draft import Lookup
from appliance.inference.engine.sampling import Sampler
from appliance.inference.engine.tokens import common_length, image_starts, position_after
from appliance.inference.turn import Turn

_LEAST_CHANCE = 0.15
"""A guess less likely than this hardly ever pays, so no time goes into weighing it."""

Viewer = Callable[[int, int, int], bool]
"""Computes an image, given its first token, a sequence and a position. False if the cache is full."""


@dataclass(eq=False)
class Job:
    id: int
    turn: Turn
    sampler: Sampler
    lookup: Lookup | None
    tokens: list[int]
    """The prompt, then the reply so far."""
    prompt_length: int
    limit: int
    """The length of `tokens` at which the reply is cut off."""
    background: bool = False
    chances: Logprobs | None = None
    viewer: Viewer | None = None
    person: str | None = None

    slot: Slot | None = None
    reuse: Reuse | None = None
    stops: list[int] = field(default_factory=list)
    """Lengths at which a step must end, for a checkpoint."""
    crowded_out: bool = False
    """It lost its slot to a full cache, and waits for another job to end or to yield."""
    promoted: bool = False
    """It was background work, and has waited so long that it counts as a person's."""
    deferred: bool = False
    """Its last token is drawn, but not yet parsed."""
    unsent: list[TextDelta] = field(default_factory=list)

    queued_at: float = 0
    seated_at: float = 0
    """For the first time."""
    took_seat_at: float = 0
    length_when_seated: int = 0
    writing_since: float | None = None
    """In its present seat."""
    stepped_at: float = 0
    prompted_at: float | None = None
    """When the prompt's last token was computed."""
    forced: int = 0
    drafted: int = 0
    accepted: int = 0

    def __post_init__(self) -> None:
        self.image_starts = image_starts(self.tokens)
        self._cells_without_position = self.prompt_length - position_after(self.tokens, self.prompt_length)

    @property
    def position(self) -> int:
        """llama.cpp's position for its next token."""
        if self.computed < self.prompt_length and self._cells_without_position:
            return position_after(self.tokens, self.computed)
        return self.computed - self._cells_without_position

    @property
    def room_to_draft(self) -> int:
        return 0 if self.turn.done else self.limit - len(self.tokens) - 1

    @property
    def computed(self) -> int:
        return len(self.slot.tokens) if self.slot else 0

    @property
    def pending(self) -> int:
        return len(self.tokens) - self.computed

    @property
    def written_in_seat(self) -> int:
        return len(self.tokens) - self.length_when_seated

    @property
    def ended(self) -> bool:
        return self.turn.done or len(self.tokens) >= self.limit

    def take_forced(self) -> None:
        """Add the tokens that the grammar leaves no choice about. They are computed later, in one batch."""
        while not self.ended and not (self.chances and self.chances.of_forced) and (forced := self.turn.forced()):
            for token in forced:
                if not self.ended:
                    self._add(token, chosen=False)
                    self.forced += 1
                    if self.chances:
                        self.chances.note_certain(token)

    def propose(self, most: int) -> tuple[list[int], list[float]]:
        assert self.lookup
        return self.lookup.propose(min(most, self.room_to_draft), self.turn.guess(), _LEAST_CHANCE)

    def advance(self, rows: NDArray[np.float32], draft: Sequence[int], *, may_defer: bool = False) -> int:
        """Extend the reply from the logits before and after each drafted token, and return how many were right.

        Every token is drawn just as it would be with no draft. A draft only means that the next logits are already
        there, so it cannot change the distribution. With `may_defer`, a token that is plain text is only drawn, and
        `catch_up` does the rest once the next step is under way.
        """
        self.catch_up()
        start, right = len(self.tokens), 0
        while not self.ended:
            token = self._draw(rows[right])
            if may_defer and not draft and self._can_defer(token):
                self.tokens.append(token)
                self.deferred = True
                break
            self._add(token := self._legal(token, rows[right]), chosen=True)
            if self.chances:
                self.chances.note(token, rows[right])
            self.take_forced()
            right = common_length(self.tokens[start:], draft) if draft else 0
            if start + right < len(self.tokens):
                break
        self.drafted += len(draft)
        self.accepted += right
        return right

    def catch_up(self) -> None:
        if self.deferred:
            self.deferred = False
            self._add(self.tokens.pop(), chosen=True)

    def _can_defer(self, token: int) -> bool:
        """A token that goes on with a match in the text may be worth a draft, which must see it first."""
        copying = self.lookup is not None and self.lookup.expects(token)
        return not (copying or self.chances) and self.room_to_draft > 0 and self.turn.is_plain(token)

    def finish(self, now: float) -> list[TextDelta | Reply]:
        assert self.reuse and self.prompted_at is not None
        held_back, reply = self.turn.finish()
        usage = Usage(
            prompt_tokens=self.prompt_length,
            cached_tokens=self.reuse.length,
            completion_tokens=len(self.tokens) - self.prompt_length,
        )
        effort = Effort(
            prompt_seconds=self.prompted_at - self.seated_at,
            generation_seconds=now - self.prompted_at,
            forced_tokens=self.forced,
            drafted_tokens=self.drafted,
            accepted_tokens=self.accepted,
            cache_source=self.reuse.source,
            cache_miss=self.reuse.miss,
        )
        logprobs = self.chances and self.chances.within(reply.message.content)
        update = {"usage": usage, "effort": effort, "logprobs": logprobs}
        return [*self.unsent, *held_back, reply.model_copy(update=update)]

    def _draw(self, logits: NDArray[np.float32], mask: NDArray[np.uint8] | None = None) -> int:
        if bias := self.turn.bias():
            logits = logits.copy()
            logits[list(bias)] += list(bias.values())
        return self.sampler.choose(logits, mask)

    def _legal(self, token: int, logits: NDArray[np.float32]) -> int:
        """This token, or another. A mask costs far more than a test, and the model's own choice is usually legal."""
        if not self.turn.allowed([token]):
            token = self._draw(logits, self.turn.mask())
            if not self.turn.allowed([token]):
                raise ModelError("the model gave no token that the reply's grammar allows")
        return token

    def _add(self, token: int, *, chosen: bool) -> None:
        self.tokens.append(token)
        self.unsent += self.turn.accept(token)
        self.sampler.note(token)
        if self.lookup:
            self.lookup.add(token, chosen=chosen)
