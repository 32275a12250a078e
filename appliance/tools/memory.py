"""The tools that reach a person's memory. What they change is staged, like a file."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from datetime import date

from pydantic import Field

from appliance.core.knowledge import Fact, Memories
from appliance.core.memory import Exchange, Statement
from appliance.core.tool import Result, Tool, ToolContext, ToolError
from appliance.core.value import Value
from appliance.tools.builtin import telling, tool

Find = Callable[[str, Mapping[str, bytes | None]], Awaitable[tuple[list[Fact], list[Exchange]]]]
"""From a query and the files that the run has staged."""


class _Remember(Value):
    """Call this when the user states a fact or how you should reply, or it is lost. The same name corrects it."""

    name: str
    text: str = Field(description="The user's own words")
    preference: bool = Field(False, description="False for a fact. True for the style of your replies")
    source: str = ""
    expires: str = Field("", description="YYYY-MM-DD")


class _Recall(Value):
    """Search earlier chats with the user, and your memory."""

    query: str = Field(max_length=10_000)


class _Forget(Value):
    """Delete from your memory."""

    name: str


def memory_tools(memory: Memories, find: Find, run_id: str) -> tuple[Tool, Tool, Tool]:
    @tool(_Remember, only_writes=True)
    async def remember(call: _Remember, context: ToolContext) -> Result:
        preference = call.preference if "preference" in call.model_fields_set else None
        statement = Statement(call.name, call.text, call.source or f"run {run_id}", call.expires, preference)
        with telling():
            file = memory.file_of(call.name)
            known = file.exists()
            await context.stage.revise(file, lambda earlier: memory.revised(earlier, statement))
        return Result(f"Remembered as {file.stem}" + (", in place of what that fact said before." if known else "."))

    @tool(_Recall, reads_only=True)
    async def recall(call: _Recall, context: ToolContext) -> Result:
        with telling():
            facts, exchanges = await find(call.query, await context.stage.revisions())
        lines = [*map(_recalled, facts), *map(_retold, exchanges)]
        return Result("\n".join(lines) or "(nothing is remembered about that)", empty=not lines)

    @tool(_Forget, only_writes=True)
    async def forget(call: _Forget, context: ToolContext) -> Result:
        def nothing(earlier: bytes | None) -> None:
            if earlier is None:
                raise ToolError("Nothing is remembered under that name. Use a name from your memory, or from recall.")

        with telling():
            await context.stage.revise(file := memory.file_of(call.name), nothing)
        return Result(f"Forgot {file.stem}.")

    return remember, recall, replace(forget, has_work=lambda: asyncio.to_thread(memory.has_facts))


def _recalled(fact: Fact) -> str:
    if fact.expired(date.today()):
        return f"{fact.name}: expired on {fact.expires}, and no longer known."
    about = [str(fact.date), fact.source and f"source: {fact.source}", fact.expires and f"until {fact.expires}"]
    return f"{fact.name} ({'; '.join(part for part in about if part)}): {fact.text}"


def _retold(exchange: Exchange) -> str:
    """Indented, so that no text can pose as a fact."""
    return "\n ".join([f"A chat on {exchange.day}:", *exchange.text.splitlines()])
