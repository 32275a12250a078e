"""Proving that a model loads on this box and can call a tool."""

import json

from appliance.core.chat import ChatRequest, ModelStatus, ToolCall, whole_reply
from appliance.core.config.home import Home
from appliance.core.config.schema import Config
from appliance.core.io.package_data import MODELS
from appliance.core.value import Value
from appliance.inference.engine.pool import Pool


class Trial(Value):
    status: ModelStatus
    call: ToolCall | None
    """The call that the model made, if it was the right one."""
    said: str


async def try_model(home: Home, config: Config, name: str) -> Trial:
    """The model is left free to answer in words: a call forced by the grammar would prove nothing about it."""
    case = json.loads((MODELS / "trial.json").read_bytes())
    pool = Pool(home, config)
    try:
        model = pool.model(name)
        message = (await whole_reply(model.generate(ChatRequest.model_validate(case["request"])))).message
        status = model.status()
    finally:
        await pool.close()
    right = [call for call in message.calls if call.arguments == case["arguments"]]
    said = message.content or ", ".join(f"{call.name}({json.dumps(call.arguments)})" for call in message.calls)
    return Trial(status=status, call=right[0] if right else None, said=said)
