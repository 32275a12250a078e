"""The one path of every tool call: validate, permissions, pre-hooks, approval, log, execute, cap, post-hooks, log."""

import asyncio
import hashlib
import json
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from itertools import takewhile

from pydantic import ValidationError

from appliance.agent.gate import overwrites
from appliance.agent.gate.hooks import Hooks
from appliance.agent.gate.near_misses import understood, with_real_names
from appliance.agent.gate.permissions import Policy
from appliance.agent.gate.truncate import Truncator
from appliance.agent.journal import Journal
from appliance.agent.limits import steps_left
from appliance.agent.progress import fingerprint
from appliance.agent.prompts.phrases import phrase
from appliance.core.async_tasks import cancel_all
from appliance.core.chat import ModelInfo, ToolCall, ToolSpec
from appliance.core.documents import Reader
from appliance.core.errors import SandboxError
from appliance.core.events import ApprovalAnswered, ApprovalAsked, ToolFinished, ToolOutcome, ToolStarted
from appliance.core.formats.json_schema import violation
from appliance.core.numbering import Numbering
from appliance.core.stage import Stage
from appliance.core.tool import Result, Tool, ToolContext, ToolError
from appliance.core.value import JsonObject

_SIDE_BY_SIDE = 8
_LONG_LIMIT = 200

StandIn = Callable[[ToolCall], tuple[ToolOutcome, str]]
"""Gives the result of a call that would act outside the stage, for a run that must not make it."""


@dataclass(frozen=True)
class _Cleared:
    """A call that `_clear` has passed. Only one of these can be executed."""

    call: ToolCall
    tool: Tool
    remarks: tuple[str, ...] = ()
    """From the hooks, for the model."""


class Gate:
    def __init__(
        self,
        journal: Journal,
        stage: Stage,
        tools: Mapping[str, Tool],
        policy: Policy,
        hooks: Hooks,
        truncator: Truncator,
        reader: Reader,
        info: ModelInfo | None,
        stand_in: StandIn | None,
    ) -> None:
        """`info` is of the model that reads the results. None where a program makes the calls."""
        self._journal = journal
        self._stage = stage
        self._reader = reader
        self._numbers = Numbering(journal.state.retrieved)
        self._tools = tools
        self._policy = policy
        self._hooks = hooks
        self._truncator = truncator
        self._info = info
        self._stand_in = stand_in

    def allows(self, name: str) -> bool:
        """Whether the run has this tool, and no rule denies it outright."""
        call = ToolCall(id="", name=name, arguments={"command": ""})
        return name in self._tools and self._policy.judge(call, self._tools[name]).action != "deny"

    def offered(self, read_only: bool) -> tuple[ToolSpec, ...]:
        specs = (tool.spec for tool in self._tools.values() if not (read_only and tool.only_writes))
        return tuple(map(_shortened, specs))

    async def advance(self) -> None:
        """Settle the next pending call, or the next few if they only read, or park the run on a question."""
        state = self._journal.state
        pending = [understood(call, self._tools) for call in state.pending[:_SIDE_BY_SIDE]]
        if state.started:
            await self._record(await self._take_up(pending[0]))
            return
        alike = self._hands_over_reading if self._hands_over_reading(pending[0]) else self._reads_only
        calls = list(takewhile(alike, pending)) or pending[:1]
        batch: list[_Cleared] = []
        stopped: ToolFinished | ApprovalAsked | None = None
        for call in calls:
            cleared = await self._clear(call, None if batch else state.decision)
            if not isinstance(cleared, _Cleared):
                stopped = cleared
                break
            batch.append(cleared)
        running: list[asyncio.Task[ToolFinished]] = []
        try:
            for cleared in batch:
                await self._journal.record(ToolStarted(call=cleared.call))
                running.append(asyncio.create_task(self._execute(cleared, self._output_name())))
            for task in running:
                await self._record(await task)
        finally:
            await cancel_all(running)
        if isinstance(stopped, ToolFinished):
            await self._record(stopped)
        elif stopped:
            await self._journal.record(stopped)
        self._hooks.raise_if_halted()

    async def _record(self, finished: ToolFinished) -> None:
        """The last result of a reply carries the program's remarks on the whole reply, which so cost no step."""
        state = self._journal.state
        remarks = []
        if len(state.pending) == 1:
            if state.turn.dropped:
                remarks.append(phrase("dropped_call", problem=state.turn.dropped))
            if self._info and steps_left(self._journal) == 1:
                remarks.append(phrase("last_step"))
        await self._journal.record(finished.model_copy(update={"output": "\n".join([finished.output, *remarks])}))

    async def preview(self, name: str, arguments: JsonObject) -> Result | None:
        """Like `look`, for a read whose result goes into the opening. The log has it there, and not as a call."""
        call = ToolCall(id="preview", name=name, arguments=arguments)
        if (cleared := await self._clear_aside(call)) is None:
            return None
        try:
            result = await self._run(cleared, patient=False)
        except SandboxError:
            return None  # A task that needs no tool can still be answered, and the first tool reports the cause.
        if not result.ok:
            return None
        after = await self._hooks.after(call, result)
        self._hooks.raise_if_halted()
        return result if after.result == result and not (after.remarks or cleared.remarks) else None

    async def look(self, name: str, arguments: JsonObject) -> Result | None:
        """A read that the harness makes for the model. None if it fails, is denied, or would need a person."""
        call = ToolCall(id=f"look{self._journal.state.seq}", name=name, arguments=arguments)
        if (cleared := await self._clear_aside(call)) is None:
            return None
        await self._journal.record(ToolStarted(call=cleared.call, aside=True))
        began, output_name = time.monotonic(), self._output_name()
        result = await self._run(cleared)
        finished = await self._finish(cleared, result, output_name, began, aside=True)
        await self._journal.record(finished)
        self._hooks.raise_if_halted()
        return replace(result, text=finished.output) if result.ok else None

    async def _clear_aside(self, call: ToolCall) -> _Cleared | None:
        cleared = await self._clear(call, None) if self._reads_only(call) else None
        self._hooks.raise_if_halted()
        return cleared if isinstance(cleared, _Cleared) else None

    async def _take_up(self, call: ToolCall) -> ToolFinished:
        """A call that began and did not end is never made again, unless its own log says how far it got."""
        if (tool := self._tools.get(call.name)) and tool.hands_over:
            return await self._execute(_Cleared(call, tool), self._output_name())
        return self._ended(call, "unknown", phrase("unknown_outcome"), bool(tool and tool.acts_outside(call.arguments)))

    def _hands_over_reading(self, call: ToolCall) -> bool:
        only_reads = self._tools[call.name].hands_over if call.name in self._tools else None
        return only_reads is not None and (self._view_is_read_only() or only_reads(call.arguments))

    def _output_name(self) -> str:
        return self._journal.state.own(f"output-{self._journal.state.seq}")

    def _reads_only(self, call: ToolCall) -> bool:
        return call.name in self._tools and self._tools[call.name].reads_only

    def _view_is_read_only(self) -> bool:
        state = self._journal.state
        brief = state.conversation.brief
        return state.asked.settings.mode == "plan" or bool(brief and state.attempt.briefed and brief.read_only)

    async def _clear(
        self, call: ToolCall, decision: ApprovalAnswered | None
    ) -> _Cleared | ToolFinished | ApprovalAsked:
        tool = self._tools.get(call.name)
        if tool is None:
            names = ", ".join(spec.name for spec in self.offered(self._view_is_read_only())) or "(none)"
            return self._ended(call, "invalid", phrase("unknown_tool", name=call.name[:80], names=names))
        if tool.only_writes and self._view_is_read_only():
            return self._ended(call, "denied", phrase("read_only_tool", name=call.name))
        if problem := violation(tool.spec.parameters, call.arguments):
            names = ", ".join(tool.spec.parameters["properties"])
            return self._ended(
                call, "invalid", phrase("bad_arguments", name=call.name, problem=problem, arguments=names)
            )
        if tool.call_rules and not tool.call_is_read(call.arguments) and self._view_is_read_only():
            return self._ended(call, "denied", phrase("denied", reason="the mode of this run, which only reads"))
        call = await with_real_names(call, tool, self._stage)
        verdict = self._policy.judge(call, tool)
        if verdict.action == "deny":
            return self._ended(call, "denied", phrase("denied", reason=verdict.reason))
        if self._stand_in and tool.acts_outside(call.arguments):
            return self._ended(call, *self._stand_in(call), outside=True)
        if decision and not decision.allowed:
            return self._ended(call, "denied", phrase("refused", reason=decision.reason or "").strip())
        hooked = await self._hooks.before(call, tool.spec.parameters)
        if hooked.blocks:
            return self._ended(call, "denied", phrase("blocked", reason=hooked.blocks[: self._truncator.tokens]))
        remarks = hooked.remarks
        if hooked.call != call:
            if problem := violation(tool.spec.parameters, hooked.call.arguments):
                return self._ended(call, "denied", phrase("blocked", reason=f"it rewrote the call wrongly: {problem}"))
            call = await with_real_names(hooked.call, tool, self._stage)
            verdict = self._policy.judge(call, tool)
            if verdict.action == "deny":
                return self._ended(call, "denied", phrase("denied", reason=verdict.reason))
            remarks = (phrase("hook_rewrote", arguments=json.dumps(call.arguments, ensure_ascii=False)), *remarks)
        if call != self._journal.state.decided_call:
            decision = None  # A yes holds only for the call that the person saw.
        grounds = (*verdict.grounds, *([f"hook: {hooked.asks}"] if hooked.asks else []))
        granted = {ground for journal in self._journal.lineage for ground in journal.state.granted}
        each_time = verdict.action == "ask" and not verdict.grounds
        if decision is None and (each_time or not granted.issuperset(grounds)):
            replaces = await overwrites.warning(call, self._stage, self._journal.state.asked.settings.workspace)
            return ApprovalAsked(call=call, reason=(verdict.reason or grounds[0]) + replaces, grounds=grounds)
        return _Cleared(call, tool, remarks)

    async def _execute(self, cleared: _Cleared, output_name: str) -> ToolFinished:
        began = time.monotonic()
        return await self._finish(cleared, await self._run(cleared), output_name, began, aside=False)

    async def _run(self, cleared: _Cleared, patient: bool = True) -> Result:
        state, call = self._journal.state, cleared.call
        context = ToolContext(
            stage=self._stage,
            reader=self._reader,
            numbers=self._numbers,
            workspace=state.asked.settings.workspace,
            read_only=self._view_is_read_only(),
            seen=state.conversation.seen,
            page=2 * self._truncator.tokens,
            since=self._journal.lineage[-1].state.since,
            call_id=call.id,
            for_model=self._info is not None,
            lines_known=state.conversation.lines_known,
            is_output=self._policy.is_output,
            vision=bool(self._info and self._info.vision),
            patient=patient,
        )
        try:
            if any("\0" in str(value) for key, value in call.arguments.items() if key != "content"):
                raise ToolError("An argument cannot hold a NUL character.")
            return await cleared.tool.run(call.arguments, context)
        except (ToolError, ValidationError) as error:
            return Result(f"Error: {error}", ok=False)

    async def _finish(
        self, cleared: _Cleared, result: Result, output_name: str, began: float, aside: bool
    ) -> ToolFinished:
        call, tool = cleared.call, cleared.tool
        digest = hashlib.sha256(result.text.encode(errors="replace")).hexdigest()[:16]
        if (clipped := await self._truncator.clip(result.text, output_name)) != result.text:
            result = replace(result, text=clipped, lines_known={})
        after = await self._hooks.after(call, result)
        if after.result != result:
            result = replace(after.result, text=await self._truncator.clip(after.result.text, output_name))
        remarks = (*cleared.remarks, *after.remarks)
        lines = [part for part in (result.preface, result.text, result.remark) if part]
        lines += [phrase("hook_feedback", reason=remark[: self._truncator.tokens]) for remark in remarks]
        if not aside and fingerprint(call, digest, self._stage.snapshot) in self._journal.state.spent.recent:
            lines.append(phrase("repeated"))
        return ToolFinished(
            call=call,
            outcome="ok" if result.ok else "error",
            output="\n".join(lines),
            aside=aside,
            exit_code=result.exit_code,
            seen=result.seen,
            noted=result.noted,
            retrieved=result.retrieved,
            empty=result.empty and not remarks,
            digest=digest,
            lines_known=result.lines_known,
            todo=result.todo,
            images=result.images,
            caveats=result.caveats,
            acted=result.acted,
            acted_outside=tool.acts_outside(call.arguments),
            snapshot=self._stage.snapshot,
            seconds=time.monotonic() - began,
        )

    def _ended(self, call: ToolCall, outcome: ToolOutcome, text: str, outside: bool = False) -> ToolFinished:
        return ToolFinished(
            call=call, outcome=outcome, output=text, acted_outside=outside, snapshot=self._stage.snapshot
        )


def _shortened(spec: ToolSpec) -> ToolSpec:
    """The gate checks lengths, and that there are no other arguments. They need not cost tokens in every prompt."""
    parameters = {
        key: value for key, value in spec.parameters.items() if (key, value) != ("additionalProperties", False)
    }
    if isinstance(arguments := parameters.get("properties"), dict):
        parameters["properties"] = {name: _without_long_limit(schema) for name, schema in arguments.items()}
    return spec.model_copy(update={"parameters": parameters})


def _without_long_limit(schema: object) -> object:
    if isinstance(schema, dict) and schema.get("maxLength", 0) >= _LONG_LIMIT:
        return {key: value for key, value in schema.items() if key != "maxLength"}
    return schema


async def close_pending(journal: Journal, snapshot: int) -> None:
    """Give each call that a stopped run left behind a result, since a call is never shown without one."""
    while (state := journal.state).pending:
        outcome: ToolOutcome = "unknown" if state.started else "skipped"
        text = phrase("unknown_outcome" if state.started else "skipped")
        await journal.record(ToolFinished(call=state.pending[0], outcome=outcome, output=text, snapshot=snapshot))
