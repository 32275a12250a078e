"""Deciding whether the model's last word ends the run. Its own claim to be done proves nothing."""

import json
import re
import time

from pydantic_core import from_json

from appliance.agent.clipping import Clipper
from appliance.agent.hooks import Hooks
from appliance.agent.journal import Journal
from appliance.agent.wording import phrase
from appliance.core.events import Answered, Checked, Nudged, Replied
from appliance.core.run import CheckRecord
from appliance.core.schemas import violation
from appliance.core.stage import Command, Stage


class Proof:
    def __init__(self, journal: Journal, stage: Stage, hooks: Hooks, clipper: Clipper) -> None:
        self._journal = journal
        self._stage = stage
        self._hooks = hooks
        self._clipper = clipper

    async def weigh(self, proposal: Replied) -> Answered | Nudged:
        state = self._journal.state
        settings, answer = state.asked.settings, proposal.message.content.strip()
        if problem := _unusable(proposal):
            return Nudged(cause="malformed", text=phrase("malformed", problem=problem))
        if settings.answer_schema is not None:
            try:
                data = from_json(re.sub(r"\A```\w*\n(.*)```\Z", r"\1", answer, flags=re.DOTALL), allow_inf_nan=False)
            except ValueError as error:
                return Nudged(cause="schema", text=phrase("not_schema", problem=f"it is not JSON ({error})"))
            if problem := violation(settings.answer_schema, data):
                return Nudged(cause="schema", text=phrase("not_schema", problem=problem))
            answer = json.dumps(data, ensure_ascii=False)
        if settings.check and not (result := await self._check(settings.check)).passed:
            return Nudged(cause="check", text=phrase("check_failed", command=settings.check, output=result.output))
        if objection := await self._hooks.stop(answer, turned_back=state.spent.checks > 0):
            return Nudged(cause="hook", text=phrase("stop_blocked", reason=objection.reason[: self._clipper.tokens]))
        return Answered(answer=answer)

    async def _check(self, command: str) -> CheckRecord:
        began = time.monotonic()
        outcome = await self._stage.run(Command(["bash", "-c", "--", command], view="throwaway"))
        ending = f"[Stopped at the {outcome.limit} limit]" if outcome.limit else ""
        output = f"{outcome.stdout.decode(errors='replace').rstrip()}\n{ending}".strip()
        result = CheckRecord(
            command=command,
            passed=outcome.exit_code == 0 and not outcome.limit,
            exit_code=outcome.exit_code,
            output=await self._clipper.clip(output, f"check-{self._journal.state.seq}"),
        )
        self._journal.record(Checked(result=result, seconds=time.monotonic() - began))
        return result


def _unusable(proposal: Replied) -> str | None:
    if proposal.finish == "length":
        return phrase("too_long")
    return proposal.malformed or (None if proposal.message.content.strip() else phrase("empty"))
