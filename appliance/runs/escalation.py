"""Getting a run to an answer: in its time limit, on the model that its route picks, and on the next if that fails."""

import asyncio
from functools import partial

from appliance.agent.gate.hooks import HookHaltError
from appliance.agent.journal import Journal
from appliance.agent.limits import out_of_time
from appliance.agent.subagents.child_runs import Parked
from appliance.agent.taking_back import abandon
from appliance.core.config.routes import Work
from appliance.core.errors import ApplianceError, StorageError
from appliance.core.events import Routed
from appliance.core.model_errors import ModelSwitchedError
from appliance.core.run import RunFailure
from appliance.core.stage import Stage
from appliance.runs.assembly import Services

_CHARACTERS_PER_TOKEN = 3


async def think(services: Services, stage: Stage, journal: Journal) -> RunFailure | None:
    """Returns why the run has failed, or None once it has an answer or a question for a person."""
    state = journal.state
    try:
        async with asyncio.timeout(state.asked.settings.limits.max_seconds - state.spent.seconds) as deadline:
            while journal.state.answer is None and (failure := await _attempt(services, stage, journal)):
                if not await _escalate(stage, journal, failure):
                    return failure
    except Parked as parked:
        await journal.record(parked.question)
    except TimeoutError:
        if not deadline.expired():
            raise
        return out_of_time(state)
    return None


async def _attempt(services: Services, stage: Stage, journal: Journal) -> RunFailure | None:
    asked = journal.state.asked
    try:
        if asked.settings.lineage and asked.settings.agent:
            services.toolset.check(asked.settings)
        if journal.state.route is None and not (asked.settings.call or asked.settings.workflow):
            tokens = len(asked.task) // _CHARACTERS_PER_TOKEN
            work = Work(kind=asked.settings.kind, text=asked.task, tokens=tokens, person=asked.settings.person)
            if choice := await services.models.choose(services.model_name(asked.settings), work):
                await journal.record(Routed(choice=choice, scope="run"))
        return await (await services.worker(journal, stage, partial(think, services, stage))).run()
    except ModelSwitchedError as switch:
        await _fit_to_fallback(services, stage, journal, switch.choice.model)
        return await _attempt(services, stage, journal)
    except StorageError:
        raise
    except ApplianceError as error:
        return RunFailure.of(error)


async def _fit_to_fallback(services: Services, stage: Stage, journal: Journal, fallback: str) -> None:
    """The conversation goes on in the fallback's own window. One that was put in another profile's way starts over."""
    settings, brief = journal.state.asked.settings, journal.state.conversation.brief
    info = await services.models.get(services.model_name(settings), fallback).info()
    if brief and brief.profile != (settings.profile or info.profile):
        await abandon(stage, journal, f"{fallback} takes over, with the profile {info.profile}")


async def _escalate(stage: Stage, journal: Journal, failure: RunFailure) -> bool:
    state = journal.state
    # These limits are shared, so the next could not take a step, and the work so far would be lost for nothing.
    if not (state.route and state.route.then) or failure.code in ("max_tokens", "max_denials", HookHaltError.code):
        return False
    await abandon(stage, journal, failure.message)
    successor, *rest = state.route.then
    update = {"model": successor, "then": tuple(rest), "reason": f"{state.route.model} failed: {failure.message[:300]}"}
    await journal.record(Routed(choice=state.route.model_copy(update=update), scope="takeover"))
    return True
