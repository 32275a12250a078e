"""The token budget. A prompt only grows until it must be cut, and then it is cut deeply, so that cuts are rare."""

import json
from collections.abc import Callable, Sequence
from dataclasses import replace

from appliance.agent.context.recap import facts, write_note
from appliance.agent.conversation import Conversation, Entry
from appliance.agent.journal import Journal
from appliance.agent.model_calls import consult
from appliance.agent.prompts.phrases import phrase
from appliance.core.chat import ChatRequest, Message, Model
from appliance.core.errors import ContextError, ModelError, UsageError
from appliance.core.events import Trimmed
from appliance.core.run import Spending
from appliance.core.stage import Stage

_CLEARED_SHARE = 0.35
"""Clearing is enough if the older messages then fill no more than this of the room for them."""
_KEPT_SHARE = 0.2
_RECAP_SHARE = 0.15
_NARROWED_SHARE = 0.75
_WORTH_CLEARING = 160
"""Characters. The line that stands for a cleared result is about half of this."""


class Context:
    def __init__(
        self,
        journal: Journal,
        model: Model,
        stage: Stage,
        render: Callable[[Conversation], ChatRequest],
        window: int,
        reply_tokens: int | None,
    ) -> None:
        self._journal = journal
        self._model = model
        self._stage = stage
        self._render = render
        self._window = window
        self._reply_tokens = reply_tokens
        self._sizes: dict[str, int] = {}

    @property
    def _limit(self) -> int:
        """The longest prompt that leaves room for the reply."""
        return self._window - min(self._reply_tokens or 4096, self._window // 4)

    async def next_request(self) -> tuple[ChatRequest, Spending]:
        """The next prompt, cut first if it would leave too little room for the reply."""
        tokens = await self._count(self._journal.state.conversation)
        if tokens > self._limit:
            tokens = await self.cut()
        conversation = self._journal.state.conversation
        request = self._render(conversation)
        room = min(self._window - tokens, self._reply_tokens or 16_384, request.max_tokens or self._window)
        return request.model_copy(update={"max_tokens": room}), await self._spending(conversation, tokens)

    async def narrow(self, refusal: ContextError) -> None:
        """Work in a smaller window from now on, or raise the refusal if the task cannot fit in one."""
        self._window = int(self._window * _NARROWED_SHARE)
        try:
            await self.cut()
        except ContextError:
            raise refusal from None

    async def cut(self, summarise: bool = False) -> int:
        """Clear old results or, if that is not enough, put a recap in place of old messages. Returns the new size."""
        conversation = self._journal.state.conversation
        before = await self._count(conversation)
        pinned = await self._pinned(conversation)
        floor = await self._count(replace(conversation, entries=pinned))
        if floor > self._limit:
            raise self._no_fit(floor)
        turns = _turns([entry for entry in conversation.entries if entry not in pinned])
        cut = Trimmed(cleared=await self._clear(turns[:-1]), tokens_before=before)
        recap_tokens = int((self._limit - floor) * _RECAP_SHARE)
        if turns and not (summarise and len(turns) == 1):
            # The newest turn stays if it can at all, since the model has not yet acted on it.
            core = tuple(sorted((*pinned, *turns[-1]), key=lambda entry: entry.seq))
            if fitted := await self._shorten(replace(conversation, entries=core), self._limit - 2 * recap_tokens):
                shortened, floor = fitted
                cut, turns = cut.model_copy(update={"cleared": cut.cleared | shortened}), turns[:-1]
        after, room = await self._count(conversation.trimmed(cut)), self._limit - floor
        if turns and (summarise or after > floor + room * _CLEARED_SHARE):
            target = floor if summarise else floor + int(room * _KEPT_SHARE)
            cut = await self._drop(conversation, cut, turns, recap_tokens, target)
            after = await self._count(conversation.trimmed(cut))
        if after > self._limit:
            raise self._no_fit(after)
        if cut.cleared or cut.dropped:
            spending = await self._spending(conversation.trimmed(cut), after)
            await self._journal.record(cut.model_copy(update={"context": spending}))
        return after

    async def _pinned(self, conversation: Conversation) -> tuple[Entry, ...]:
        """The latest thing asked, and the first, unless that was refused as too long."""
        tasks = tuple(entry for entry in conversation.entries if entry.kind == "task")
        if len(tasks) > 1 and await self._count(replace(conversation, entries=tasks[:1])) <= self._limit:
            return tasks[0], tasks[-1]
        return tasks[-1:]

    async def _shorten(self, conversation: Conversation, most: int) -> tuple[dict[int, str], int] | None:
        """The results cut to their beginnings, if need be, so that the prompt takes at most this; and its size."""
        shortened: dict[int, str] = {}
        characters = max(len(entry.message.content) for entry in conversation.entries)
        while (tokens := await self._count(conversation.trimmed(Trimmed(cleared=shortened, tokens_before=0)))) > most:
            if not characters:
                return None
            characters = characters * 2 // 3 if characters > _WORTH_CLEARING else 0
            shortened = await self._clear([conversation.entries], characters)
        return shortened, tokens

    async def _clear(self, turns: Sequence[Sequence[Entry]], leaving: int = 0) -> dict[int, str]:
        cleared = {}
        for entry in (entry for turn in turns for entry in turn):
            text = entry.message.content
            if entry.kind == "result" and (len(text) > leaving + _WORTH_CLEARING or entry.message.images):
                path = await self._stage.keep_output(self._journal.state.own(f"result-{entry.seq}.txt"), text.encode())
                gap = phrase("cut", count=len(text) - leaving, path=path)
                cleared[entry.seq] = f"{text[:leaving]}\n{gap}" if leaving else phrase("cleared", path=path)
        return cleared

    async def _drop(
        self, conversation: Conversation, cut: Trimmed, turns: list[list[Entry]], recap_tokens: int, target: int
    ) -> Trimmed:
        """Put a recap in place of the oldest of these turns: as few as will reach the target."""

        def without(count: int) -> Trimmed:
            dropped = tuple(entry.seq for turn in turns[:count] for entry in turn)
            cleared = {seq: line for seq, line in cut.cleared.items() if seq not in dropped}
            return cut.model_copy(update={"dropped": dropped, "cleared": cleared})

        low, count = 1, len(turns)
        while low < count:
            middle = (low + count) // 2
            fits = await self._count(conversation.trimmed(without(middle))) + recap_tokens <= target
            low, count = (low, middle) if fits else (middle + 1, count)
        cut = without(count)
        recap = phrase("recap", note=await self._note(conversation.trimmed(cut), 2 * recap_tokens))
        if summary := await self._summary(conversation, max(cut.dropped), recap_tokens // 2):
            recap += "\n" + phrase("recap_summary", summary=summary)
        return cut.model_copy(update={"recap": recap})

    async def _note(self, after: Conversation, room: int) -> str:
        state = self._journal.state
        sections = facts(state, await self._stage.changes(), after.cut_tasks)
        path = await self._stage.keep_output(state.own("record.txt"), write_note(sections).encode())
        return write_note(sections, room, path)

    async def _summary(self, conversation: Conversation, last: int, tokens: int) -> str | None:
        """Asked at the end of the very messages that are going, so that all but the question is in the cache."""
        tokens = min(max(tokens, 16), 400)
        turns = _turns([entry for entry in conversation.entries if entry.seq <= last])
        question = Message(role="user", content=phrase("summarise", words=tokens * 2 // 3))
        while turns:
            request = self._render(replace(conversation, entries=tuple(entry for turn in turns for entry in turn)))
            request = ChatRequest(
                messages=(*request.messages, question),
                tools=request.tools,
                tool_choice="none",
                max_tokens=tokens,
                reasoning_tokens=0,
            )
            if await self._model.count(request) + tokens <= self._window:
                try:
                    summary = await consult(self._model, self._journal, "summary", request, logged_from=-1)
                except (ModelError, UsageError):
                    return None  # The program's own note is enough to go on with.
                return summary[: 5 * tokens]
            turns.pop()
        return None

    async def _count(self, conversation: Conversation) -> int:
        return await self._model.count(self._render(conversation))

    async def _spending(self, conversation: Conversation, prompt: int) -> Spending:
        assert conversation.brief is not None
        head = [message.content for message in conversation.brief.head]
        tools = [json.dumps(spec.model_dump()) for spec in conversation.brief.tools]
        results = [entry.message.content for entry in conversation.entries if entry.message.role == "tool"]
        history = [_said(entry.message) for entry in conversation.entries if entry.message.role != "tool"]
        texts = {*head, *tools, *results, *history}
        new = [text for text in texts if text not in self._sizes]
        known = self._sizes | dict(zip(new, await self._model.count_texts(new) if new else [], strict=True))
        self._sizes = {text: known[text] for text in texts}
        sizes = [sum(known[text] for text in part) for part in (head, tools, results, history)]
        # For a server's model the parts are guessed high, while the whole is mostly the server's own count.
        spent = [size * prompt // max(prompt, sum(sizes), 1) for size in sizes[:3]]
        return Spending(
            window=self._window,
            prompt=prompt,
            instructions=spent[0],
            tools=spent[1],
            results=spent[2],
            history=prompt - sum(spent),
        )

    def _no_fit(self, tokens: int) -> ContextError:
        return ContextError(
            f"the task does not fit: with its instructions and tools it takes {tokens} tokens, and the window of "
            f"{self._window} has room for {self._limit}; shorten it or AGENTS.md, or raise the model's `context`"
        )


def _said(message: Message) -> str:
    return message.content + "".join(json.dumps(call.model_dump(), ensure_ascii=False) for call in message.calls)


def _turns(entries: Sequence[Entry]) -> list[list[Entry]]:
    """Entries that stay or go together: a call is never parted from its result."""
    turns: list[list[Entry]] = []
    for entry in entries:
        if entry.message.role == "tool" and turns:
            turns[-1].append(entry)
        else:
            turns.append([entry])
    return turns
