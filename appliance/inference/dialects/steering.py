"""One reply, token by token: which tokens may come, which must, and when it is over."""

import codecs
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import takewhile

import numpy as np
from llguidance import LLMatcher
from numpy.typing import NDArray

from appliance.core.chat import ChatRequest, Message, Reply, TextDelta, ToolCall
from appliance.core.errors import ModelError
from appliance.inference.dialects import guesses
from appliance.inference.dialects.calls import loose_end, read_calls, with_due_line_breaks, written_id
from appliance.inference.dialects.constraints import Constraints, Shape
from appliance.inference.dialects.family import ID, INDEX, CallForm, Speech, strings_in
from appliance.inference.dialects.outcome import conclude
from appliance.inference.dialects.prompt import Prompt
from appliance.inference.dialects.repeats import CIRCLING, Repeats
from appliance.inference.dialects.transcript import Part, Transcript
from appliance.inference.dialects.vocabulary import Vocabulary
from appliance.inference.turn import shared_length

_ENDING_CHARACTERS = 80
"""More than a closing tag and the opening after it take."""


@dataclass(frozen=True)
class Plan:
    """What is settled about a reply before its first token."""

    request: ChatRequest
    prompt: Prompt
    shape: Shape
    bound: bool
    """The grammar holds the whole answer, instead of starting when a call opens."""
    in_reasoning: bool = False
    reasoning_tokens: int = 0
    cutoff: str = ""
    """The sentence that ends a thought whose budget is spent."""
    banned: frozenset[int] = frozenset()
    first_bias: Mapping[int, float] = field(default_factory=dict)
    declined: Callable[[], list[int]] = list
    """The tokens that lead from an empty list of calls to an answer."""
    keep: Callable[[Message, list[int]], Message] | None = None


class SteeredTurn:
    """The `Turn` of every family."""

    def __init__(self, plan: Plan, speech: Speech, vocabulary: Vocabulary, constraints: Constraints) -> None:
        self._plan, self._speech, self._vocabulary, self._constraints = plan, speech, vocabulary, constraints
        self.prompt, self.boundaries = plan.prompt.tokens, plan.prompt.boundaries
        self.done = False
        self._tools = {tool.name: tool for tool in plan.shape.tools}
        self._transcript = Transcript(
            speech,
            vocabulary.unmark,
            tools=tuple(self._tools),
            bound=plan.bound,
            stops=plan.request.stop,
            in_reasoning=plan.in_reasoning,
        )
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._tokens: list[int] = []
        self._queue: list[int] = []
        """Framing that we write ourselves, and that the transcript never sees."""
        self._reasoning_left = plan.reasoning_tokens
        self._unheld = False
        """The calls have left what the grammar allows, so they are read and judged at their end."""
        self._matcher: LLMatcher | None = None
        self._repeats = Repeats(self._tools)
        # Compiled now in either case, so that a bad schema is refused before anything is computed.
        self._source = constraints.source(plan.shape) if plan.bound or self._tools else ""
        if plan.in_reasoning:
            self._check_budget()
        elif plan.bound:
            self._start(replace(plan.shape, may_reason=plan.reasoning_tokens > 0))

    def forced(self) -> list[int]:
        if self.done:
            return []
        return list(self._queue) or (self._matcher.compute_ff_tokens() if self._matcher else [])

    def is_plain(self, token: int) -> bool:
        transcript = self._transcript
        if self._matcher or self._queue or transcript.pending or self._plan.request.stop or token in self._banned():
            return False
        if token in self._vocabulary.endings or (transcript.part is Part.REASONING and self._reasoning_left <= 1):
            return False
        return not transcript.turns_at(self._as_text(token))

    def _as_text(self, token: int) -> str:
        """Good enough to find a marker in, though it may be part of a character."""
        return piece if isinstance(piece := self._vocabulary.written(token), str) else piece.decode("latin-1")

    def allowed(self, tokens: Sequence[int]) -> int:
        if self.done:
            return 0
        if self._queue:
            return shared_length(tokens, self._queue)
        if self._matcher:
            suppressed = self._vocabulary.suppressed
            return self._matcher.validate_tokens(list(takewhile(lambda token: token not in suppressed, tokens)))
        if self._transcript.part is Part.REASONING:
            tokens = tokens[: max(self._reasoning_left, 1)]
        banned, text = self._banned(), ""
        for count, token in enumerate(tokens):
            if token in banned:
                return count
            text += self._as_text(token)
            if token in self._vocabulary.endings or self._transcript.turns_at(text):
                return count + 1
        return len(tokens)

    def mask(self) -> NDArray[np.uint8] | None:
        size = (self._vocabulary.size + 7) // 8
        if self._matcher and not self._queue:
            bits = np.frombuffer(self._matcher.compute_bitmask(), np.uint8)[:size].copy()
            self._check(self._matcher)
            for token in self._vocabulary.suppressed:
                bits[token // 8] &= 255 ^ 1 << token % 8
            return bits
        if not (exceptions := self._queue[:1] or self._banned()):
            return None
        bits = np.full(size, 0 if self._queue else 255, np.uint8)
        for token in exceptions:
            bits[token // 8] ^= 1 << token % 8
        return bits

    def _banned(self) -> frozenset[int]:
        # A reply that ends in its reasoning would be empty.
        if self._transcript.part is Part.REASONING:
            return self._plan.banned | self._vocabulary.endings
        return self._plan.banned

    def bias(self) -> Mapping[int, float]:
        return {} if self._tokens else self._plan.first_bias

    def guess(self) -> list[int]:
        transcript, matcher = self._transcript, self._matcher
        if self.done or self._queue or self._unheld or transcript.part is Part.REASONING:
            return []
        written = (transcript.answer[-guesses.RECENT :] if transcript.form is None else "") + transcript.pending
        if matcher is None:
            if not (transcript.blank and self._likely(written)):
                return []
            matcher = self._constraints.matcher(self._source)
            matcher.try_consume_tokens(self._vocabulary.encode_marked(written))
        return guesses.look_ahead(matcher, self._vocabulary, written[-guesses.RECENT :], self._likely)

    def _likely(self, text: str) -> str:
        form = self._transcript.form or next((form for form in self._speech.calls if text.startswith(form.open)), None)
        if self._tools and (form or self._transcript.blank):
            return guesses.in_calls(text, self._speech, form, self._tools)
        return guesses.in_json(text, self._plan.shape.schema or {})

    def accept(self, token: int) -> list[TextDelta]:
        if self._queue:
            self._tokens.append(self._queue.pop(0))
            return []
        if token in self._vocabulary.endings:
            self.done = True
            return []
        self._tokens.append(token)
        if self._matcher:
            self._matcher.consume_token(token)
            self._check(self._matcher)
        transcript, piece = self._transcript, self._vocabulary.written(token)
        text = self._decoder.decode(piece) if isinstance(piece, bytes) else self._decoder.decode(b"", True) + piece
        before = transcript.part
        deltas = transcript.add(text)
        if transcript.part is Part.STOPPED:
            self.done = True
        elif transcript.part is Part.REASONING:
            self._matcher = None
            self._reasoning_left -= before is Part.REASONING
            self._check_budget()
        elif transcript.part is Part.CALLS and self._matcher is None:
            deltas += [] if self._unheld else self._open_calls()
        elif before is Part.REASONING:
            self._leave_reasoning()
        elif self._matcher and self._matcher.is_stopped():
            self._end_grammar()
        elif transcript.form and transcript.form.arguments.style == "tagged":
            self._follow_loose_end(transcript.form, text)
        if self._plan.request.distinct_calls and transcript.form:
            self.done |= self._repeats.note(transcript.pending, transcript.form, len(self._tokens))
        return deltas

    def _follow_loose_end(self, form: CallForm, text: str) -> None:
        """The grammar takes a loosely closed value for one that goes on, so it is given the calls as they are due."""
        written, ending = self._transcript.pending, loose_end(form)
        recent = written[-len(text) - _ENDING_CHARACTERS :]
        if len(ending.findall(recent)) <= len(ending.findall(recent.removesuffix(text))):
            return
        if (due := with_due_line_breaks(written, form)) != written:
            self._matcher = self._matcher_after(due)
            self._unheld = self._matcher is None

    def _matcher_after(self, calls: str) -> LLMatcher | None:
        matcher, tokens = self._constraints.matcher(self._source), self._vocabulary.encode_marked(calls)
        return matcher if matcher.try_consume_tokens(tokens) == len(tokens) else None

    def _check_budget(self) -> None:
        # What is pending may be the start of a call, which is let through.
        if self._reasoning_left <= 0 and not self._transcript.pending and (reasoning := self._speech.reasoning):
            self._decoder.reset()
            self._transcript.end_reasoning()
            self._queue = self._vocabulary.encode_marked(self._plan.cutoff + reasoning.before_close + reasoning.close)
            self._leave_reasoning()

    def _leave_reasoning(self) -> None:
        assert self._speech.reasoning is not None
        self._queue += self._vocabulary.encode_marked(self._speech.reasoning.after_close)
        if self._plan.bound:
            self._start(self._plan.shape)

    def _start(self, shape: Shape) -> None:
        self._matcher = self._constraints.matcher(self._constraints.source(shape))

    def _open_calls(self) -> list[TextDelta]:
        self._matcher = self._matcher_after(self._transcript.pending)
        # If the token that finished the opening ran on into something else, recovery may still find a call in it.
        return [] if self._matcher else self._transcript.as_answer()

    def _end_grammar(self) -> None:
        transcript = self._transcript
        if transcript.form and self._plan.shape.may_decline and transcript.blank:
            reading = read_calls(transcript.pending, 0, transcript.form, self._tools)
            if reading.whole and not reading.calls:
                self._tools = {}
                self._transcript = transcript.without_calls()
                self._queue = self._plan.declined()
                self._start(Shape(words=True))
                return
        self.done = True

    def _check(self, matcher: LLMatcher) -> None:
        if matcher.is_error():
            raise ModelError(f"the grammar could not go on: {matcher.get_error().splitlines()[0][:200]}")

    def finish(self) -> tuple[list[TextDelta], Reply]:
        transcript = self._transcript
        outcome = conclude(transcript, self._plan.request, self._tools, self.done)
        if self._repeats.circling:
            outcome.faults = [CIRCLING]
        elif self._repeats.repeated:
            outcome.calls = outcome.calls[: len(self._repeats.call_ends)]
            del self._tokens[self._repeats.call_ends[-1] :]
        reasoning, answer = transcript.sorted_text()
        message = Message(role="assistant", content=answer, reasoning=reasoning, calls=tuple(outcome.calls))
        reusable = outcome.as_written and not self._queue and _results_will_match(transcript.form, outcome.calls)
        if reusable and self._plan.keep:
            message = self._plan.keep(message, self._tokens_before(transcript.cut))
        reply = Reply(
            message=message,
            finish="length" if not self.done else "calls" if outcome.calls else "stop",
            malformed=" ".join(outcome.faults) or None,
            written_call=outcome.written_call,
            stopped_by=next(filter(transcript.cut.startswith, self._plan.request.stop), None),
        )
        return outcome.deltas, reply

    def _tokens_before(self, cut: str) -> list[int]:
        """The reply's tokens without a stop string, which may have begun inside one of them."""
        tokens, dropped, excess = list(self._tokens), b"", len(cut.encode())
        while tokens and len(dropped) < excess:
            dropped = self._vocabulary.piece(tokens.pop()) + dropped
        kept = dropped[: max(len(dropped) - excess, 0)].decode(errors="ignore")
        return tokens + self._vocabulary.encode_text(kept, continuing=True)


def _results_will_match(form: CallForm | None, calls: Sequence[ToolCall]) -> bool:
    """Whether results will bear the ids that the model wrote. If not, the template must write its calls again."""
    syntax = "".join(strings_in(form))
    return INDEX not in syntax and (ID not in syntax or all(written_id(call.id) for call in calls))
