"""A program that prints one `Plan`, so that the daemon and the commands can have one without loading native code."""

import sys

from appliance.core.errors import ApplianceError
from appliance.inference.engine import frames, native_log
from appliance.inference.engine.devices import Gpu
from appliance.inference.engine.fitting import fit, usable_gpus
from appliance.inference.engine.header import read_header
from appliance.inference.engine.placement import Plan, pick_context
from appliance.inference.engine.settling import settle


def answer(question: frames.Fit) -> frames.Fitted:
    setup = question.setup
    if question.gpu_bytes is None:
        gpus = usable_gpus(setup)
    else:
        gpus = [Gpu(f"GPU{index}", free) for index, free in enumerate(question.gpu_bytes)]

    def plan_for(context: int) -> Plan:
        return fit(setup.with_model(context=context), gpus)[1]

    if question.memory_for_context is None:
        plan = settle(setup, gpus).plan
    else:
        trained = max(256, read_header(setup.path).number("context_length") or 8192)
        plan = pick_context(trained, question.memory_for_context, plan_for)
    return frames.Fitted(plan=plan, gpus={gpu.name: gpu.free_bytes for gpu in gpus})


def main() -> None:
    native_log.start()
    result: frames.Fitted | frames.Failed
    try:
        result = answer(frames.Fit.model_validate_json(sys.stdin.buffer.read()))
    except ApplianceError as error:
        result = frames.Failed(code=error.code, message=str(error))
    print(f"\n{result.model_dump_json()}")


if __name__ == "__main__":
    main()
