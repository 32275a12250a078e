"""The `delegate` tool: a contract goes to a sub-agent, and only its report comes back."""

from collections.abc import Mapping

from appliance.agent.prompts.phrases import phrase
from appliance.agent.state import RunState
from appliance.agent.subagents.child_runs import ChildRuns
from appliance.agent.subagents.definitions import Agent
from appliance.agent.taking_back import take_back_changes
from appliance.core.chat import ToolSpec
from appliance.core.config.mcp_servers import server_of, stands_for
from appliance.core.errors import UsageError
from appliance.core.formats.json_schema import check_schema
from appliance.core.tool import Result, Tool, ToolContext, ToolError
from appliance.core.value import JsonObject

NAME = "delegate"
_MOST_LISTED = 20
_TEXTS = {"type": "array", "items": {"type": "string"}}
_CONTRACT = {
    "type": "object",
    "properties": {
        "agent": {"type": "string"},
        "goal": {"type": "string", "minLength": 1},
        "inputs": _TEXTS | {"description": "Paths and facts that it needs"},
        "tools": _TEXTS,
        "schema": {"type": "object", "description": "JSON Schema of its report"},
        "done_when": {"type": "string"},
        "read_only": {"type": "boolean"},
    },
    "required": ["agent", "goal"],
    "additionalProperties": False,
}


def delegate_tool(children: ChildRuns, agents: Mapping[str, Agent]) -> Tool:
    def only_reads(contract: JsonObject) -> bool:
        agent = agents.get(str(contract.get("agent")))
        if agent is None or contract.get("read_only") is True or agent.mode == "plan":
            return True
        if agent.tools is None or agent.mcp:
            return False
        given = [tool for name, tool in children.tools.items() if any(stands_for(own, name) for own in agent.tools)]
        return all(tool.reads_only for tool in given)

    async def delegate(contract: JsonObject, context: ToolContext) -> Result:
        try:
            agent = agents.get(contract["agent"]) or children.agent(contract["agent"])
            if "schema" in contract:
                check_schema(contract["schema"], "`schema`")
            settings = children.settings(
                "delegate",
                agent,
                context.read_only or only_reads(contract),
                tools=_granted(children, agent, contract["tools"]) if "tools" in contract else None,
                answer_schema=contract.get("schema"),
            )
        except UsageError as error:
            raise ToolError(str(error)) from None
        lines = [contract["goal"]]
        if contract.get("inputs"):
            lines.append(phrase("contract_inputs", inputs="\n".join(contract["inputs"])))
        if contract.get("done_when"):
            lines.append(phrase("contract_done", text=contract["done_when"]))
        label = f"step {children.journal.state.steps} {context.call_id}"
        state = await children.run(label, contract["agent"], "\n\n".join(lines), settings)
        wrote = settings.mode != "plan" and context.stage.snapshot != state.start.snapshot
        if wrote and state.status != "done" and (settings.check or settings.verify):
            # Left on the stage, work that has not passed its own tests would be applied with the parent's.
            await take_back_changes(context.stage, state)
            return Result(f"{_report(state, [])}\n{phrase('taken_back')}", ok=False)
        changed = [f"{change.path} ({change.kind})" for change in await context.stage.changes()] if wrote else []
        return Result(_report(state, changed), ok=state.status == "done")

    listed = "".join(f"\n- {name}: {' '.join(agent.description.split())[:200]}" for name, agent in agents.items())
    spec = ToolSpec(name=NAME, description=phrase("delegate") + listed, parameters=_CONTRACT)
    return Tool(spec, delegate, hands_over=only_reads)


def _granted(children: ChildRuns, agent: Agent, asked: list[str]) -> tuple[str, ...]:
    own = ("*",) if agent.tools is None else agent.tools
    possible = [
        name
        for name in children.tools
        if any(stands_for(pattern, name) for pattern in own)
        if agent.mcp is None or server_of(name) in (None, *agent.mcp)
    ]
    if beyond := [name for name in asked if name not in possible]:
        raise UsageError(f"{agent.name} cannot be given {beyond[0][:80]}; choose from {', '.join(possible)}")
    return tuple(asked)


def _report(state: RunState, changed: list[str]) -> str:
    """The evidence is taken from its log, and not from its words."""
    evidence = {
        "Files": list(state.conversation.seen),
        "Commands": [f"`{command.command[:120]}` exited with {command.exit_code}" for command in state.commands],
        "Staged now": changed,
        "Sources": [each.place if each.checked else f"{each.place} (unverified)" for each in state.sources],
        "Check": [f"`{state.check.command}` {'passed' if state.check.passed else 'failed'}"] if state.check else [],
    }
    lines = [f"{title}: {'; '.join(items[-_MOST_LISTED:])}" for title, items in evidence.items() if items]
    said = state.answer if state.status == "done" else phrase("agent_failed", reason=state.reason)
    return f"{said}\n{phrase('evidence', lines='. '.join(lines) or 'no file read, no command run')}"
