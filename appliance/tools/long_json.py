"""A long reply in JSON is saved whole, and the model is shown its shape. A cut would leave neither end readable."""

import asyncio
import hashlib
import json
from dataclasses import replace
from itertools import islice

from appliance.core.tool import Result, ToolContext

_MOST_KEYS, _DEEPEST, _LONGEST_TEXT = 30, 6, 60


async def with_long_json_saved(result: Result, context: ToolContext) -> Result:
    if len(result.text) <= context.page or (outline := await asyncio.to_thread(_outline, result.text)) is None:
        return result
    content = result.text.encode(errors="replace")
    path = await context.stage.keep_output(f"reply-{hashlib.sha256(content).hexdigest()[:8]}.json", content)
    remark = f"[This is only its shape. Read the part that you need with a script. The whole reply is in {path} ]"
    return replace(result, text=outline[: context.page // 2], remark=remark)


def _outline(text: str) -> str | None:
    try:
        return json.dumps(_shape(json.loads(text), _DEEPEST), ensure_ascii=False).encode(errors="replace").decode()
    except (ValueError, RecursionError):
        return None


def _shape(value: object, depth: int) -> object:
    """The first item of each list, and the first keys of each object, with a count of the rest."""
    if isinstance(value, dict | list) and value and not depth:
        return "…"
    if isinstance(value, dict):
        shown = {key: _shape(each, depth - 1) for key, each in islice(value.items(), _MOST_KEYS)}
        return shown | ({"…": f"{len(value) - _MOST_KEYS} more keys"} if len(value) > _MOST_KEYS else {})
    if isinstance(value, list) and value:
        return [_shape(value[0], depth - 1), *([f"… {len(value) - 1} more"] if len(value) > 1 else [])]
    return value[:_LONGEST_TEXT] + "…" if isinstance(value, str) and len(value) > _LONGEST_TEXT else value
