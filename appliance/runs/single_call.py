"""A run that is one tool call and no model: a workflow's command, a saved report, or a call from an MCP client."""

from dataclasses import dataclass

from appliance.agent.gate.gate import Gate
from appliance.agent.journal import Journal
from appliance.core.events import Answered, Called
from appliance.core.run import RunFailure


@dataclass(frozen=True)
class OneCall:
    journal: Journal
    gate: Gate

    async def run(self) -> RunFailure | None:
        while (state := self.journal.state).status == "running" and state.answer is None:
            result = state.attempt.results[-1] if state.attempt.results else None
            only_reads = state.asked.settings.mode == "plan"
            if state.pending:
                await self.gate.advance()
            elif result and result.outcome == "ok":
                await self.journal.record(Answered(answer=result.output))
            elif result and result.at > state.renewed and not (result.outcome == "unknown" and only_reads):
                return RunFailure(code="call_failed", message=result.output)
            else:
                assert state.asked.settings.call
                await self.journal.record(Called(call=state.asked.settings.call))
        return None
