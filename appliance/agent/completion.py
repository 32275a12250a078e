"""Deciding whether a reply ends the run: by its schema, the check, the hooks and the verifier, never by its words."""

import json
import posixpath
import re
import time

from pydantic_core import from_json

from appliance.agent import caveats
from appliance.agent.citations import Citations, TextNow
from appliance.agent.figures import unfounded_figure
from appliance.agent.gate.hooks import Hooks
from appliance.agent.gate.truncate import Truncator
from appliance.agent.prompts.phrases import phrase
from appliance.agent.subagents.child_runs import ChildRuns
from appliance.agent.subagents.verifier import verify
from appliance.core.account import cited, phrases, summary_of
from appliance.core.errors import ApplianceError
from appliance.core.events import Answered, Checked, Nudged, Replied, Verified
from appliance.core.formats.json_schema import options_of, violation
from appliance.core.run import CheckRecord
from appliance.core.stage import Command

_MOST_VERIFIED = 8000


class CompletionCheck:
    def __init__(self, children: ChildRuns, hooks: Hooks, truncator: Truncator, text_now: TextNow) -> None:
        self._children, self._journal, self._stage = children, children.journal, children.stage
        self._hooks = hooks
        self._truncator = truncator
        self._text_now = text_now

    async def weigh(self, proposal: Replied) -> Answered | Nudged:
        state = self._journal.state
        settings, answer = state.asked.settings, proposal.message.content.strip()
        if problem := _unusable(proposal):
            return Nudged(cause="malformed", text=phrase("malformed", problem=problem))
        if settings.answer_schema is not None:
            options = options_of(settings.answer_schema)
            same = [
                option for option in options if option.casefold() in (answer.casefold(), answer.casefold().rstrip("."))
            ]
            answer = json.dumps(answer if answer in options else same[0]) if same else answer
            try:
                data = from_json(re.sub(r"\A```\w*\n(.*)```\Z", r"\1", answer, flags=re.DOTALL), allow_inf_nan=False)
            except ValueError as error:
                return Nudged(cause="schema", text=phrase("not_schema", problem=f"it is not JSON ({error})"))
            if problem := violation(settings.answer_schema, data):
                return Nudged(cause="schema", text=phrase("not_schema", problem=problem))
            answer = json.dumps(data, ensure_ascii=False)
        answered = await self._with_sources(answer) if state.searched else Answered(answer=answer)
        if settings.answer_schema is None:
            answered = caveats.with_caveats(answered, state)
        if settings.report:
            await self._save(settings.report, answered, f"report {proposal.seq}")
        if settings.check and not (result := await self._check(settings.check, answer)).passed:
            return Nudged(cause="check", text=phrase("check_failed", command=settings.check, output=result.output))
        if reason := await self._hooks.stop(answer, turned_back=state.spent.checks > 0):
            return Nudged(cause="hook", text=phrase("stop_blocked", reason=reason[: self._truncator.tokens]))
        if settings.verify:
            room = min(2 * self._truncator.tokens // 3, _MOST_VERIFIED)
            found = await verify(self._children, f"verify {proposal.seq}", answered.answer, room)
            await self._journal.record(Verified(result=found))
            if found.verdict == "unsupported":
                return Nudged(cause="verifier", text=phrase("unsupported", problems="\n".join(found.problems)))
        return answered

    async def _save(self, path: str, answered: Answered, label: str) -> None:
        answer, structured = answered.answer, self._journal.state.asked.settings.answer_schema is not None
        if structured and not path.lower().endswith(".json") and isinstance(data := json.loads(answer), dict):
            answer = "\n\n".join(f"## {name.capitalize()}\n\n{_spelt(value)}" for name, value in data.items())
        changes = [change for change in await self._stage.changes() if change.path != posixpath.normpath(path)]
        done = [*phrases(summary_of(changes, folded=False)), *self._journal.state.acts]
        # The model's word on what it changed proves nothing.
        for heading, lines in (("Sources", cited(answered.sources)), ("Changes in this run", done)):
            if lines and not path.lower().endswith(".json"):
                answer += f"\n\n## {heading}\n\n" + "\n".join(f"- {line}" for line in lines)
        arguments = {"path": path, "content": f"{answer}\n"}
        saved = await self._children.call(label, "write_file", arguments, ceiling=("write_file",))
        if saved.status != "done":
            raise ApplianceError(f"the report could not be saved: {saved.reason}")

    async def _with_sources(self, answer: str) -> Answered:
        state = self._journal.state
        settings = state.asked.settings
        others = (result for result in state.attempt.results if result.retrieved is None)
        own_words = [state.asked.task, *(f"{result.call.arguments}\n{result.output}" for result in others)]
        if (brief := state.conversation.brief) and not settings.ask:
            own_words.append(brief.opening)
        queries = caveats.queries(state)
        queried = "\n".join(each.output for each in queries)
        citations = Citations(state.retrieved, self._text_now, "\n".join(own_words), queried)
        if settings.answer_schema is not None:
            # A mark could break the schema, so only the sources tell.
            return Answered(answer=answer, sources=(await citations.check("\n\n".join(_texts(json.loads(answer)))))[1])
        marked, sources = await citations.check(answer)
        if settings.ask and queries:
            # Every row behind the figure is a source, whichever of them the model thought to cite.
            sources = tuple(dict.fromkeys((*sources, *await citations.of(queries[-1].retrieved or {}))))
            given = [*own_words, *(f"{each.call.arguments}\n{each.output}" for each in queries)]
            if figure := unfounded_figure(answer, "\n".join([*given, *(s.quote or "" for s in sources if s.checked)])):
                marked += " " + phrase("unverified", problem=f"{figure} is not in what the query gave")
        elif settings.ask and not sources and not caveats.is_not_found(answer):
            marked += " " + phrase("unverified", problem="no source is cited")
        return Answered(answer=marked, sources=sources)

    async def _check(self, command: str, answer: str) -> CheckRecord:
        state, began = self._journal.state, time.monotonic()
        path = await self._stage.keep_output(state.own("answer.txt"), f"{answer}\n".encode())
        argv = ["env", f"APPLIANCE_ANSWER={path}", "bash", "-c", "--", command]
        outcome = await self._stage.run(Command(argv, view="throwaway"))
        ending = f"[Stopped at the {outcome.limit} limit]" if outcome.limit else ""
        output = f"{outcome.stdout.decode(errors='replace').rstrip()}\n{ending}".strip()
        result = CheckRecord(
            command=command,
            passed=outcome.exit_code == 0 and not outcome.limit,
            exit_code=outcome.exit_code,
            output=await self._truncator.clip(output, state.own(f"check-{state.seq}")),
        )
        await self._journal.record(Checked(result=result, seconds=time.monotonic() - began))
        return result


def _texts(data: object) -> list[str]:
    if isinstance(data, dict | list):
        return [text for inner in (data.values() if isinstance(data, dict) else data) for text in _texts(inner)]
    return [data] if isinstance(data, str) else []


def _spelt(value: object) -> str:
    if isinstance(value, list):
        return "\n".join(f"- {_spelt(item)}" for item in value)
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _unusable(proposal: Replied) -> str | None:
    if proposal.finish == "length":
        return phrase("too_long")
    return proposal.malformed or (None if proposal.message.content.strip() else phrase("empty"))
