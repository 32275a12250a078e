"""Asking the model what kind of task it has."""

from appliance.agent.harness.profile import Router
from appliance.agent.harness.protocol import HarnessContext
from appliance.agent.model_calls import consult
from appliance.core.chat import ChatRequest, Message, Sampling


async def route(task: str, router: Router, context: HarnessContext, patterns: bool) -> str:
    messages = [Message(role="system", content=router.instructions)]
    for example, label in router.examples:
        said = f"{router.opening} {router.replies[label].word} {router.replies[label].rest}"
        messages += [Message(role="user", content=example), Message(role="assistant", content=said.strip())]
    words = "|".join(reply.word for reply in router.replies.values())
    request = ChatRequest(
        messages=(*messages, Message(role="user", content=task)),
        pattern=f"{router.opening} (?:{words})" if patterns else None,
        logit_bias={f" {reply.word}": reply.lean for reply in router.replies.values() if reply.lean},
        max_tokens=8,
        reasoning_tokens=0,
        sampling=Sampling(temperature=0),
    )
    said = (await consult(context.model, context.journal, "routing", request)).lower()
    return next((label for label, reply in router.replies.items() if reply.word in said), next(iter(router.replies)))
