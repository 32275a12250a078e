"""A second agent, with a fresh context and a read-only view, tests a result against its sources."""

from appliance.agent.prompts.phrases import phrase
from appliance.agent.subagents.child_runs import ChildRuns
from appliance.agent.subagents.definitions import Agent
from appliance.core.errors import ApplianceError
from appliance.core.knowledge import numbered
from appliance.core.run import Verification

_SCHEMA = {
    "type": "object",
    "properties": {
        "problems": {"type": "array", "items": {"type": "string", "maxLength": 300}, "maxItems": 8},
        "verdict": {"enum": ["confirmed", "confirmed_with_reservations", "unsupported"]},
    },
    "required": ["verdict"],
}


async def verify(children: ChildRuns, label: str, answer: str, room: int) -> Verification:
    """`room` is in characters, for each part."""
    state = children.journal.state
    named = state.asked.settings.verify
    agent = children.agent(named) if isinstance(named, str) else Agent()
    diff = (await children.stage.diff()).decode(errors="replace") if await children.stage.changes() else ""
    parts = {
        "verify_sources": numbered(state.retrieved),
        "verify_diff": diff,
        "verify_task": state.asked.task,
        "verify_answer": answer,
    }
    goal = "\n\n".join(phrase(name, text=_cut(text, room)) for name, text in parts.items() if text)
    instructions = "\n\n".join(filter(None, (phrase("verify"), agent.instructions)))
    settings = children.settings("verify", agent, True, instructions=instructions, answer_schema=_SCHEMA, verify=False)
    verifier = await children.run(label, agent.name or "verifier", goal, settings)
    if verifier.status != "done":
        raise ApplianceError(f"the verifier gave no verdict, so nothing was applied: {verifier.reason}")
    return Verification(verdict=verifier.data["verdict"], problems=verifier.data.get("problems", ()))


def _cut(text: str, room: int) -> str:
    return text if len(text) <= room else f"{text[:room]}\n{phrase('left_out', count=len(text) - room)}"
