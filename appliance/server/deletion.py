"""`DELETE /v1/runs/ID`."""

from fastapi import APIRouter, Request

from appliance.core.errors import ConflictError
from appliance.core.value import JsonObject
from appliance.knowledge.library import Library
from appliance.runs import retention
from appliance.runs.service import Runs
from appliance.server.runs import visible


def deletion_routes(runs: Runs, library: Library) -> APIRouter:
    router = APIRouter(prefix="/v1/runs")

    @router.delete("/{run_id}")
    async def delete(request: Request, run_id: str, force: bool = False) -> JsonObject:
        """For good, with its undo data. What it applied stays. One that waits or has staged changes needs `force`."""
        if (run := visible(runs, request, run_id)).parent:
            raise ConflictError(f"run {run.id} works under run {run.parent}, and is deleted with that")
        await retention.delete(runs, run.id, force)
        runs.subscribers.tell(run.id)
        await library.forget_deleted_runs(runs.log)
        return {"id": run.id, "deleted": True}

    return router
