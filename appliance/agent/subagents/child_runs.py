"""Runs under a run. Each has its own log and context, and the stage and budget of the one above."""

import hashlib
import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any

from appliance.agent.journal import Journal
from appliance.agent.state import RunState
from appliance.agent.subagents.definitions import Agent, load_agent
from appliance.core.chat import ToolCall
from appliance.core.config.home import Home
from appliance.core.config.routes import Kind
from appliance.core.errors import UsageError
from appliance.core.events import ApprovalAsked, Asked, Delegated, Resumed, StatusChanged
from appliance.core.rights import Rights
from appliance.core.run import Mode, RunFailure, Settings
from appliance.core.stage import Stage
from appliance.core.tool import Tool
from appliance.core.value import JsonObject

Think = Callable[[Journal], Awaitable[RunFailure | None]]
"""Works on a run until it has an answer or a question, or returns why it failed."""

_STRICTEST_FIRST: tuple[Mode, ...] = ("plan", "manual", "review", "auto")
_INHERITED = ("workspace", "workspace_name", "scratch", "protect", "writable", "folders", "env", "background")


class Parked(Exception):
    """A run below waits for a person, and so must this one."""

    def __init__(self, question: ApprovalAsked) -> None:
        self.question = question


@dataclass(frozen=True)
class ChildRuns:
    journal: Journal
    stage: Stage
    home: Home
    think: Think
    tools: Mapping[str, Tool]
    """Those of this run."""
    rights: Rights

    def agent(self, name: str) -> Agent:
        return load_agent(self.home.agents, name, self.rights)

    def settings(self, kind: Kind, agent: Agent, read_only: bool = False, **chosen: Any) -> Settings:
        """`chosen` is for the program's own choices, never for a model's."""
        own = self.journal.state.asked.settings
        modes = ("plan" if read_only else own.mode, agent.mode or own.mode)
        mode = min(modes, key=_STRICTEST_FIRST.index)
        # One stage has one set of mounts, and a limit that they do not hold must not pass for being held.
        if mode != "plan" and ({*(agent.protect or ())} - {*own.protect} or agent.writable not in (None, own.writable)):
            raise UsageError(f"the agent {agent.name} has `protect` or `writable` of its own, so it runs only alone")
        # A server in `mcp` comes whole, on top of `tools`, so the one above's must not widen a list of tools.
        listed = chosen.get("tools") is not None or (agent.tools is not None and agent.mcp is None)
        limits = {name: getattr(agent, name) for name in ("max_steps", "max_seconds", "max_tokens")}
        return Settings(
            **{name: getattr(own, name) for name in _INHERITED}
            | {
                "person": own.person,
                "mode": mode,
                "model": agent.model or own.model,
                "profile": agent.profile or (None if agent.model else own.profile),
                "agent": agent.name,
                "agent_digest": agent.digest,
                "instructions": agent.instructions or "",
                "tools": agent.tools,
                "check": agent.check,
                "verify": agent.verify or False,
                "answer_schema": agent.answer_schema,
                "sampling": agent.sampling or own.sampling,
                "reply_tokens": agent.reply_tokens,
                "attached": own.attached,
                "laptop": own.laptop,
                "services": own.services,
                "collections": _common(own.collections, agent.collections),
                "mcp": None if listed else _common(own.mcp, agent.mcp),
                "memory": own.memory and agent.memory is not False,
                "limits": own.limits.model_copy(update={name: most for name, most in limits.items() if most}),
                "kind": kind,
                "lineage": (*own.lineage, self.journal.state.id),
                "depth": own.depth + (kind != "workflow"),
                "ceiling": tuple(self.tools),
            }
            | {name: value for name, value in chosen.items() if value is not None}
        )

    async def call(self, label: str, tool: str, arguments: JsonObject, **chosen: Any) -> RunState:
        call = ToolCall(id="call", name=tool, arguments=arguments)
        return await self.run(
            label,
            label.split()[0],
            f"{tool} {next(iter(arguments.values()))}",
            self.settings("workflow", Agent(), call=call, **chosen),
        )

    async def run(self, label: str, name: str, goal: str, settings: Settings) -> RunState:
        """The same label leads to the same run, so after a crash or an approval its work goes on where it was."""
        above = self.journal.state
        run_id = id_under(above, label)
        if (below := self.journal.below(run_id)) is None:
            handed = (self.stage.snapshot, tuple(await self.stage.changes()))
            asked = Asked(task=goal, settings=settings, key=above.asked.key, handed=handed, at=time.time())
            if settings.attempt:
                asked = asked.model_copy(update={"keep": tuple(above.kept), "files": above.asked.files})
            below = self.journal.begin(RunState(run_id, asked))
            await below.record(asked)
        else:
            await self._take_up(below)
        if run_id not in above.children:
            await self.journal.record(Delegated(run=run_id, kind=settings.kind, name=name, goal=goal[:2000]))
        if below.state.status == "running":
            failure = await self.think(below)
            if failure:
                await below.record_failure(failure)
            elif below.state.question is None:
                await below.record(StatusChanged(status="done"))
        if question := below.state.question:
            reason, relays = f"{name}: {question.reason}", (run_id, question.id)
            raise Parked(ApprovalAsked(call=question.call, reason=reason, grounds=question.grounds, relays=relays))
        return below.state

    async def _take_up(self, below: Journal) -> None:
        above, state = self.journal.state, below.state
        if state.question:
            if above.relayed and above.relays == (state.id, state.question.id):
                await below.record(above.relayed)
        elif state.status in ("running", "cancelled") or (state.status == "failed" and state.updated < above.renewed):
            await below.record(Resumed(cause="the run above went on", fresh_limits=state.updated < above.renewed))


def id_under(above: RunState, label: str) -> str:
    return hashlib.sha256(f"{above.id} {above.epoch} {label}".encode()).hexdigest()[:12]


def _common(own: tuple[str, ...] | None, asked: tuple[str, ...] | None) -> tuple[str, ...] | None:
    return own if asked is None else tuple(name for name in asked if own is None or name in own)
