"""What is asked of the models themselves, in no other maker's format."""

from appliance.core.judging import Judgement, JudgeRequest
from appliance.core.value import JsonObject
from appliance.server.bodies import read_body, takes
from appliance.server.routing import ApiRequest, new_router
from appliance.server.streams import while_connected

router = new_router("/v1")


@router.post("/judge", openapi_extra=takes(JudgeRequest))
async def judge(request: ApiRequest) -> Judgement:
    asked = await read_body(request, JudgeRequest)
    return await while_connected(request, request.daemon.models.judge(asked, request.key.person))


@router.post("/models/unload")
async def unload(request: ApiRequest) -> JsonObject:
    """Free the memory of every embedded model, once its running requests end. The next request loads it again."""
    await request.daemon.models.unload()
    return {"status": "ok"}
