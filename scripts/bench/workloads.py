"""The requests of each workload, as bodies for /v1/chat/completions."""

import json
import random
import tomllib
from pathlib import Path

from appliance.core.chat import Message, ToolCall
from appliance.core.value import JsonObject
from appliance.inference.dialects.family import named
from appliance.inference.dialects.history import Gaps, fill_gaps

_CASES = tomllib.loads(Path(__file__).with_name("cases.toml").read_text())
_TOOLS = [{"type": "function", "function": tool} for tool in _CASES["tools"]]

Case = list[JsonObject]
"""Requests that are sent at the same moment."""


def chat(question: str, max_tokens: int, system: str = _CASES["system"], **more: object) -> JsonObject:
    messages = [{"role": "system", "content": system}, {"role": "user", "content": question}]
    return {"messages": messages, "max_tokens": max_tokens, **more}


def cases(workload: str) -> list[Case]:
    match workload:
        case "calls":
            return [[chat(question, 120, tools=_TOOLS)] for question in _CASES["calls"]]
        case "json":
            return [[chat(case["text"], 120, response_format=_format(case["properties"]))] for case in _CASES["json"]]
        case "rewrite":
            ask = "```\n{file}```\n{change} Reply with the whole file, and nothing else."
            return [[chat(ask.format(**case), 160)] for case in _CASES["rewrite"]]
        case "prose":
            return [[chat(question, 64)] for question in _CASES["prose"]]
        case "clients":
            return [[chat(question, 32) for question in group] for group in _CASES["clients"]]
        case "prefill":
            return [[chat("Which room comes first?", 1, system=inventory(12, seed))] for seed in range(3)]
    raise ValueError(workload)


def extraction(text: str) -> JsonObject:
    fields = {"heaviest_box": {"type": "integer"}, "room": {"type": "string"}, "contents": {"type": "string"}}
    direct = {"enable_thinking": False}
    return chat(
        f"{text}\nDescribe the heaviest box as JSON.", 80, response_format=_format(fields), chat_template_kwargs=direct
    )


def recorded_steps() -> list[JsonObject]:
    """The ten requests of one run of the agent. Each may write about as much as the recorded reply did."""
    run = json.loads(Path(__file__).with_name("recorded_run.json").read_text())
    steps = []
    for index, message in enumerate(run["messages"]):
        if message["role"] == "assistant":
            calls = [call["function"] for call in message.get("tool_calls", [])]
            length = len(message["content"] or "") + sum(len(call["name"] + call["arguments"]) for call in calls)
            steps.append({"messages": run["messages"][:index], "tools": run["tools"], "max_tokens": 24 + length // 3})
    return steps


def after_restart(round_: int) -> JsonObject:
    """A head of about 2,000 tokens, and a question that is new each time."""
    return chat(f"What is in box {round_ + 2}?", 1, system=inventory(86, seed=9))


def inventory(boxes: int, seed: int) -> str:
    choose = random.Random(seed).choice
    rooms = ["attic", "cellar", "garage", "shed", "study", "hall cupboard", "spare room"]
    things = ["winter coats", "tax papers", "paint tins", "board games", "camping gear", "old cables", "jam jars"]
    lines = (
        f"Box {number} is in the {choose(rooms)}. It holds {choose(things)} and {choose(things)}, and weighs "
        f"{choose(range(2, 30))} kg."
        for number in range(1, boxes + 1)
    )
    return "\n".join([f"{seed}: the household's inventory.", *lines])


def with_tools_in_prompt(body: JsonObject, dialect: str) -> JsonObject:
    """For a template that ignores tools, a peer is given the very prompt that we build from them."""
    if "tools" not in body or dialect == "derived" or not (family := named(dialect)).prompted:
        return body
    messages = fill_gaps([_message(message) for message in body["messages"]], body["tools"], family, Gaps())
    plain = [{"role": message.role, "content": message.content} for message in messages]
    return {"messages": plain, "max_tokens": body["max_tokens"]}


def _message(sent: JsonObject) -> Message:
    calls = tuple(
        ToolCall(id=call["id"], name=call["function"]["name"], arguments=json.loads(call["function"]["arguments"]))
        for call in sent.get("tool_calls", [])
    )
    return Message(role=sent["role"], content=sent["content"] or "", calls=calls, call_id=sent.get("tool_call_id"))


def _format(properties: JsonObject) -> JsonObject:
    schema = {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}
    return {"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}}
