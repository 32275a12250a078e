"""Making the attempts: two side by side, and more only while they differ."""

import json
from dataclasses import dataclass
from functools import partial
from itertools import combinations

from appliance.agent.gate.hooks import HookHaltError
from appliance.agent.gate.permissions import Policy
from appliance.agent.journal import Journal
from appliance.agent.limits import exceeded
from appliance.agent.prompts.phrases import phrase
from appliance.agent.state import RunState
from appliance.agent.subagents.child_runs import ChildRuns, Parked, id_under
from appliance.agent.taking_back import take_back_changes
from appliance.core.async_tasks import side_by_side, uninterrupted
from appliance.core.attempts import Candidate
from appliance.core.events import Answered, ApprovalAsked, Checked, Noted, Verified
from appliance.core.run import MOST_ATTEMPTS, RunFailure, Settings
from appliance.core.stage import Stage, Stages
from appliance.core.tool import relative_path
from appliance.runs.assembly import Services
from appliance.runs.attempts.effects import Effect, agree, differences, effect_of, is_prose
from appliance.runs.attempts.outside import Behind, label, outside_calls
from appliance.runs.escalation import think

_MOST_TURNS = 20
_TEMPERATURE = 0.7
"""For a later attempt, unless the run sets one above zero. At zero it would only repeat the first."""


@dataclass(frozen=True)
class _Ended:
    number: int
    state: RunState
    effect: Effect
    acted: bool
    """It acted outside the stage."""
    held_back: bool
    """It wanted to, and was not let. So its answer may report what was never done."""


def takes_attempts(settings: Settings) -> bool:
    """In `manual` mode a person sees every call, `plan` changes nothing, and a workflow has its own votes."""
    return settings.attempts > 1 and settings.mode in ("auto", "review") and not (settings.workflow or settings.call)


async def remove_stages(stages: Stages, run_id: str) -> None:
    for number in range(1, MOST_ATTEMPTS + 1):
        await stages.remove(f"{run_id}.{number}")


async def try_several(services: Services, stage: Stage, journal: Journal) -> RunFailure | None:
    """As `think`. Every attempt has a log, so after a crash or an approval each goes on where it was."""
    return None if journal.state.answer is not None else await _Attempts(services, stage, journal).run()


async def adopt(journal: Journal, attempt: RunState, candidates: tuple[Candidate, ...] = ()) -> None:
    """Make an attempt's answer and its evidence the run's own."""
    if attempt.check:
        await journal.record(Checked(result=attempt.check, seconds=0))
    if attempt.verification:
        await journal.record(Verified(result=attempt.verification))
    commands = tuple(attempt.commands)
    answer = Answered(answer=attempt.answer or "", sources=attempt.sources, commands=commands, candidates=candidates)
    await journal.record(answer)


class _Attempts:
    def __init__(self, services: Services, stage: Stage, journal: Journal) -> None:
        self._services, self._stage, self._journal = services, stage, journal
        self._settings, self._reader = journal.state.asked.settings, services.toolset.documents.reader
        self._ended: dict[int, _Ended] = {}

    async def run(self) -> RunFailure | None:
        await take_back_changes(self._stage, self._journal.state)
        for numbers in [(1, 2), *((number,) for number in range(3, self._settings.attempts + 1))]:
            if question := await self._make(numbers):
                await self._journal.record(question)
                return None
            if halted := [each for each in self._ended.values() if each.state.reason_code == HookHaltError.code]:
                return await self._fail(halted[0])
            if decided := await self._decide():
                await self._journal.record(Noted(text=decided[1]))
                return await self._take(decided[0])
            if exceeded(self._journal) or self._seconds_left <= 0:
                break
        return await self._leave_open()

    @property
    def _done(self) -> list[_Ended]:
        return [each for _, each in sorted(self._ended.items()) if each.state.status == "done"]

    @property
    def _seconds_left(self) -> float:
        return self._settings.limits.max_seconds - self._journal.state.spent.seconds

    def _may_win(self, attempt: _Ended) -> bool:
        """The files must go with what was really done outside."""
        return attempt.number == 1 or not (self._ended[1].acted or attempt.held_back)

    async def _make(self, numbers: tuple[int, ...]) -> ApprovalAsked | None:
        """Gives the first question for a person, once the others have gone as far as they can."""
        while waiting := [number for number in numbers if number not in self._ended]:
            questions = await side_by_side([partial(self._advance, number) for number in waiting], len(waiting))
            if question := next(filter(None, questions), None):
                return question
        return None

    async def _advance(self, number: int) -> ApprovalAsked | None:
        services, journal, above = self._services, self._journal, self._journal.state
        stage, run_id = await services.stage(above.id, self._settings, number), id_under(above, label(number))
        if run_id not in above.children:
            await stage.take_over(self._stage)
        thinking = partial(think, services, stage)
        children = ChildRuns(journal, stage, services.home, thinking, {}, services.rights(self._settings))
        try:
            state = await children.run(label(number), label(number), self._task(), self._settings_of(number))
        except Parked as parked:
            return parked.question
        except Behind:
            return None
        finally:
            await uninterrupted(stage.release())
        outcomes = {call.outcome for call in outside_calls(journal.begin(state))}
        effect = await effect_of(stage, above.start.staged, self._is_prose)
        self._ended[number] = _Ended(number, state, effect, number == 1 and bool(outcomes), "skipped" in outcomes)
        return None

    def _task(self) -> str:
        """An attempt has a conversation of its own, so it is told what was said before."""
        state = self._journal.state
        conversation = state.start.conversation
        turns = [
            json.dumps({entry.message.role: entry.task or entry.message.content}, ensure_ascii=False)
            for entry in conversation.entries
            if entry.kind in ("task", "reply", "recap") and not entry.message.calls
        ]
        earlier = "\n".join([*turns[-_MOST_TURNS:], *conversation.news])
        return phrase("earlier_turns", turns=earlier, task=state.asked.task) if turns else state.asked.task

    def _settings_of(self, number: int) -> Settings:
        own, run_id = self._settings, self._journal.state.id
        sampling = own.sampling.model_copy(update={"seed": (own.sampling.seed or int(run_id[:6], 16)) + number})
        if number > 1:
            sampling = sampling.model_copy(update={"temperature": sampling.temperature or _TEMPERATURE})
        limits = own.limits.model_copy(update={"max_seconds": max(self._seconds_left, 1)})
        chosen = {"attempt": number, "attempts": 1, "sampling": sampling, "limits": limits}
        return own.model_copy(update=chosen | {"lineage": (run_id,), "schedule": None})

    def _is_prose(self, path: str) -> bool:
        """Text that the run writes afresh each time: a fact, its report, or a page that is one of its outputs."""
        settings = self._settings
        if path.startswith("/") or (settings.report and path == relative_path(settings.report, settings.workspace)):
            return True
        return is_prose(path) and Policy(self._services.config.permissions, settings).is_output(path)

    async def _decide(self) -> tuple[_Ended, str] | None:
        for pair in combinations(self._done, 2):
            winner = next(filter(self._may_win, pair), None)
            if winner and await agree(pair[0].effect, pair[1].effect, self._reader):
                return winner, f"attempts {pair[0].number} and {pair[1].number} agree"
        if passed := [each for each in filter(self._may_win, self._done) if each.state.check]:
            least = min(passed, key=lambda each: len(each.effect.fates))
            return least, f"attempt {least.number} passed the check"
        return None

    async def _leave_open(self) -> RunFailure | None:
        done = self._done
        if not (changing := [each for each in done if each.effect.changes_anything]):
            winner = next(filter(self._may_win, done), None)
            return await (self._take(winner) if winner else self._fail(self._ended[1]))
        staged, candidates = min(changing, key=lambda each: not self._may_win(each)), list[Candidate]()
        for one in done:
            await self._stage.take_over(one.effect.stage)
            differs = {path for other in done for path in await differences(one.effect, other.effect, self._reader)}
            candidate = Candidate(
                attempt=one.number,
                run=one.state.id,
                snapshot=self._stage.snapshot,
                answer=one.state.answer or "",
                changes=tuple(await self._stage.changes()),
                differs=tuple(sorted(differs)),
                chosen=one is staged,
            )
            candidates.append(candidate)
        return await self._take(staged, tuple(candidates))

    async def _take(self, attempt: _Ended, candidates: tuple[Candidate, ...] = ()) -> RunFailure | None:
        await self._stage.take_over(attempt.effect.stage)
        await adopt(self._journal, attempt.state, candidates)
        await remove_stages(self._services.stages, self._journal.state.id)
        return None

    async def _fail(self, attempt: _Ended) -> RunFailure:
        """Its work is staged, as any failed run's is. The attempts keep their stages, so that they can be resumed."""
        await self._stage.take_over(attempt.effect.stage)
        if attempt.state.check:
            await self._journal.record(Checked(result=attempt.state.check, seconds=0))
        return RunFailure(code=attempt.state.reason_code or "internal", message=attempt.state.reason or "it failed")
