"""A person's choice among the candidates of a run whose attempts did not agree."""

from appliance.core.async_tasks import uninterrupted
from appliance.core.attempts import ChooseRequest
from appliance.core.errors import ConflictError, UsageError
from appliance.core.events import StatusChanged
from appliance.core.run import Run
from appliance.runs.attempts.trying import adopt
from appliance.runs.service import Runs
from appliance.runs.settling import settle


async def choose(runs: Runs, run_id: str, request: ChooseRequest) -> Run:
    """Stages that candidate. Applying it is a step of its own, as for any run."""
    async with runs.at_rest(run_id) as journal:
        if not (candidates := journal.state.view().candidates) or journal.state.errand:
            raise ConflictError(f"run {run_id} has no candidates to choose from")
        if not (wanted := next((each for each in candidates if each.attempt == request.attempt), None)):
            numbers = ", ".join(str(each.attempt) for each in candidates)
            raise UsageError(f"run {run_id} has no candidate {request.attempt}; choose from {numbers}")
        stage, attempt = await runs.stage(run_id), runs.journal(wanted.run).state

        async def switch() -> None:
            await stage.rewind(wanted.snapshot)
            marked = tuple(each.model_copy(update={"chosen": each is wanted}) for each in candidates)
            await adopt(journal, attempt, marked)
            await settle(journal, stage, "staged")
            if not journal.state.staged:
                await journal.record(StatusChanged(status="done"))

        await uninterrupted(switch())
        return journal.state.view()
