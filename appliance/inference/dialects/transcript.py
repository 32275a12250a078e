"""The streaming parser: sorts a reply's marked text into reasoning, answer and calls as it arrives."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from enum import Enum, auto
from functools import lru_cache

from appliance.core.chat import TextDelta
from appliance.inference.dialects import recovery
from appliance.inference.dialects.family import CallForm, Speech, respell


class Part(Enum):
    REASONING = auto()
    ANSWER = auto()
    CALLS = auto()
    STOPPED = auto()


class Watch:
    """Strings to look for in a stream."""

    def __init__(self, strings: Iterable[str]) -> None:
        self._strings = sorted(set(filter(None, strings)))
        longest_first = sorted(self._strings, key=len, reverse=True)
        self._any = re.compile("|".join(map(re.escape, longest_first)) or "(?!)")
        self._longest = max(map(len, self._strings), default=0)
        self._firsts = {string[0] for string in self._strings}

    def find(self, text: str) -> re.Match[str] | None:
        return self._any.search(text)

    def begins(self, text: str) -> bool:
        """Whether the text begins with one of the strings, or may yet."""
        return self._any.match(text) is not None or self.may_grow(text)

    def may_grow(self, text: str) -> bool:
        """Whether the text is the start of a longer string."""
        following = bisect_right(self._strings, text)
        return following < len(self._strings) and self._strings[following].startswith(text)

    def safe(self, text: str) -> int:
        """How much of the text cannot be the start of one of the strings."""
        for start in range(max(len(text) - self._longest + 1, 0), len(text)):
            if text[start] in self._firsts and self.may_grow(text[start:]):
                return start
        return len(text)


watch = lru_cache(maxsize=64)(Watch)


class Transcript:
    def __init__(
        self,
        speech: Speech,
        unmark: Callable[[str], str],
        *,
        tools: Sequence[str],
        bound: bool,
        stops: Sequence[str],
        in_reasoning: bool,
    ) -> None:
        """`tools` names those that may be called, and `bound` says whether a grammar holds the answer."""
        calls = bool(tools)
        self._speech, self._unmark, self._calls, self._bound = speech, unmark, calls, bound
        self._stop, self._stops = stops, watch(tuple(stops))
        self.spelt_forms = tuple(respell(form, unmark) for form in speech.calls)
        """The model's own forms, as they look when it spells their markers."""
        self._suspects = watch(recovery.openings(tools, self.spelt_forms) if calls and not bound else ())
        # An opening in plain text counts before its last bracket, which often shares a token with what follows.
        self._forms = {form.open.removesuffix(">"): form for form in speech.calls if calls}
        self._in_thought = {
            form.open + form.first + form.before_name + name: form
            for form in speech.calls
            for name in tools
            if not form.leading
        }
        """In reasoning, an opening may only be talked about, so it counts once a tool is named."""
        anywhere = [text for text, form in self._forms.items() if not (form.leading or bound)]
        opening, closing = (speech.reasoning.open, speech.reasoning.close) if speech.reasoning else ("", "")
        # A closing marker that is only spelt is ordinary text in an answer.
        silent = (*speech.silent, *speech.header[:1], closing if unmark(closing) != closing else "")
        self._early = watch((*self._forms, opening, *silent, speech.answer))
        # An answer's opening that is a plain word is ordinary text anywhere else.
        reopening = "" if speech.answer[:1].isalnum() else speech.answer
        framing = () if bound else (*silent, opening if speech.reasons_anywhere else "")
        self._late = watch((*anywhere, *framing, reopening))
        self._closing = watch((closing, *self._in_thought))
        self.part = Part.REASONING if in_reasoning else Part.ANSWER
        self.form: CallForm | None = None
        self.reasoning = ""
        self.answer = ""
        """The answer as far as it has been shown."""
        self.held = ""
        """The rest of the answer: spaces, or what may turn out to be a stop string or a call in plain text."""
        self.pending = ""
        """Marked text that is not sorted yet. Once calls have opened, all of them."""
        self.cut = ""
        """The stop string and what followed it."""
        self._spaces = ""
        self._checked = 0
        self._in_header = self._irregular = self._cut_short = False
        self._overrun = 0
        """How much of the answer was the rest of a thought that had been cut short."""
        self._trim = in_reasoning

    @property
    def blank(self) -> bool:
        return not self.answer and not self.held.strip()

    @property
    def irregular(self) -> bool:
        """Whether its reasoning was left open, or closed twice."""
        return self._irregular or self.part is Part.REASONING

    def sorted_text(self) -> tuple[str, str]:
        """The reasoning and the answer at the end, when it is known what was still a thought."""
        thought, answer = self.answer[: self._overrun], self.answer[self._overrun :]
        if not (thought and (answer.strip() or self.form)):
            return self.reasoning, self.answer
        return f"{self.reasoning}\n{thought.rstrip()}", answer.lstrip()

    def turns_at(self, more: str) -> bool:
        """Whether this further text may begin another part of the reply."""
        return self._watch().find(self.pending + more) is not None

    def _watch(self) -> Watch:
        if self.part is Part.REASONING:
            return self._closing
        return self._early if self.blank else self._late

    def add(self, marked: str) -> list[TextDelta]:
        self.pending += marked
        deltas: list[TextDelta] = []
        while self.pending and self.part in (Part.REASONING, Part.ANSWER):
            if self._in_header:
                _, ended, self.pending = self.pending.partition(self._speech.header[1])
                self._in_header = not ended
                continue
            watching = self._watch()
            found = watching.find(self.pending)
            safe = found.start() if found else watching.safe(self.pending)
            if safe:
                # Text before a match can change what is watched for, so it goes first.
                text, self.pending = self.pending[:safe], self.pending[safe:]
                deltas += self._show(text)
            elif found and not watching.may_grow(self.pending):
                self._turn(found[0])
            else:
                break
        return deltas

    def _turn(self, found: str) -> None:
        if self.part is Part.ANSWER and found in self._forms:
            self.part, self.form = Part.CALLS, self._forms[found]
            return
        if self.part is Part.REASONING and found in self._in_thought:
            self.part, self.form, self._irregular = Part.CALLS, self._in_thought[found], True
            return
        self.pending, reasoning = self.pending[len(found) :], self._speech.reasoning
        if self.part is Part.REASONING:
            self.part, self._trim = Part.ANSWER, True
        elif reasoning and found == reasoning.open:
            self.part, self._spaces = Part.REASONING, "\n"
            self.held = "" if self.blank else self.held.rstrip() + "\n\n"
        elif reasoning and found == reasoning.close and self._cut_short and found not in self._speech.silent:
            self._overrun, self._cut_short, self._irregular = len(self.answer + self.held), False, True
        else:
            self._in_header = found in self._speech.header[:1]

    def written_calls(self) -> str:
        return self._unmark(self.pending)

    def as_answer(self) -> list[TextDelta]:
        """What opened like calls is none after all."""
        text, self.pending, self.part, self.form = self.pending, "", Part.ANSWER, None
        return self._show(text)

    def end_reasoning(self) -> None:
        self.pending, self.part, self._trim, self._cut_short = "", Part.ANSWER, True, bool(self.reasoning)

    def without_calls(self) -> "Transcript":
        """A fresh start for the answer, after a list of calls that was empty."""
        fresh = Transcript(self._speech, self._unmark, tools=(), bound=True, stops=self._stop, in_reasoning=False)
        fresh.reasoning = self.reasoning
        return fresh

    def _show(self, marked: str) -> list[TextDelta]:
        text = self._unmark(marked)
        if self.part is Part.REASONING:
            text = self._spaces + text if self.reasoning else text.lstrip()
            shown = text.rstrip()
            self._spaces = text[len(shown) :]
            self.reasoning += shown
            return [TextDelta(text=shown, reasoning=True)] if shown else []
        self.held += text.lstrip() if self._trim and self.blank and not self._bound else text
        unchecked = self.held[self._checked :]
        if stop := self._stops.find(unchecked):
            self.part, self.cut = Part.STOPPED, unchecked[stop.start() :] + self._unmark(self.pending)
            self.held, self.pending = self.held[: self._checked + stop.start()], ""
            return []
        self._checked += self._stops.safe(unchecked)
        if not self.answer and self._suspects.begins(self.held.lstrip()):
            return []
        shown = self.held[: self._checked]
        # Spaces alone do not start an answer, as reasoning may still open after them.
        only_spaces = not self.answer and not shown.strip()
        return self.release(shown.rstrip() if self._calls or only_spaces else shown)

    def release(self, text: str) -> list[TextDelta]:
        """Show this text in place of as much of what was held."""
        self.held, self._checked = self.held[len(text) :], max(self._checked - len(text), 0)
        self.answer += text
        return [TextDelta(text=text)] if text else []

    def flush(self) -> list[TextDelta]:
        """No more text is coming, so an unfinished marker is only text."""
        if self.part not in (Part.REASONING, Part.ANSWER):
            return []
        text, self.pending = self.pending, ""
        return [] if text in self._speech.silent else self._show(text)
