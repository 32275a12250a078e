"""Standing in for the engine and for the model's choices, which are all that these tests fake."""

import random
from dataclasses import dataclass

import numpy as np

from appliance.core.chat import ChatRequest, Message, Reply, ToolCall, ToolSpec

ROOM = 100_000
QUESTION = Message(role="user", content="What now?")
WRITE = ToolSpec(
    name="write",
    description="Write a file.",
    parameters={
        "type": "object",
        "properties": {
            "path": {"type": "string"},
            "text": {"type": "string"},
            "mode": {"type": "integer"},
            "force": {"type": "boolean"},
            "kind": {"type": "string", "enum": ["new", "newer"]},
            "tags": {"type": "array", "items": {"type": "string"}},
            "owner": {
                "type": "object",
                "properties": {"id": {"type": "number"}, "login": {"type": "string"}},
                "required": ["login"],
            },
        },
        "required": ["path", "text"],
    },
)
WRITE_ALL = ToolSpec(name="write_all")
TOOLS = (WRITE, WRITE_ALL)
ARGUMENTS = {
    "owner": {"login": "zoë", "id": -1.5},
    "text": ' a "b" \\ {c}, </parameter> <d>\n\té 日本 🙂\n',
    "force": True,
    "tags": ["x", ""],
    "path": "123",
    "kind": "new",
    "mode": 420,
}


def ask(*messages, **options):
    return ChatRequest(messages=messages or (QUESTION,), **{"reasoning_tokens": 0, **options})


def call(name="write", arguments=None, id="first"):
    return ToolCall(id=id, name=name, arguments=ARGUMENTS if arguments is None else arguments)


def made(reply):
    return [(call.name, call.arguments) for call in reply.message.calls]


def results_for(message):
    return [Message(role="tool", content=f"result {n}", call_id=call.id) for n, call in enumerate(message.calls)]


def as_template_writes(model, *calls, tools=TOOLS, content=""):
    """A reply's text as the template shows it in a later prompt, without its last token."""
    speaker = model.speaker
    reply = Message(role="assistant", content=content, calls=calls)
    question = Message(role="user", content="Show me how you write it.")
    opening = model.text(speaker.begin(ask(question, tools=tools), ROOM).prompt)
    later = model.text(speaker.begin(ask(question, reply, *results_for(reply), tools=tools), ROOM).prompt)
    # Some templates open a new reply with empty reasoning, and an old one without.
    for empty in ("<think>\n\n</think>\n\n", "<|channel>thought\n<channel|>"):
        opening, later = opening.replace(empty, ""), later.replace(empty, "")
    assert later.startswith(opening)
    tokens = model.tokenize(later[len(opening) :])
    return model.text(tokens[: next(index for index, token in enumerate(tokens) if model.ends(token))])


@dataclass
class Played:
    prompt: list
    tokens: list
    forced: int
    guessed: int
    shown: str
    thought: str
    reply: Reply


def play(model, request, text, *, cut=None, limit=None, speaker=None, room=ROOM):
    """The model writes `text` and then ends. It takes what is forced, and with `cut`, a byte a token otherwise."""
    turn = (speaker or model.speaker).begin(request, room)
    rest, tokens, deltas, forced, guessed, guess = text.encode(), [], [], 0, 0, []
    while not turn.done and len(tokens) != limit:
        if due := turn.forced():
            token, forced = due[0], forced + 1
        else:
            token = _next_token(model, rest, cut)
            guess = guess or turn.guess()
            guessed += guess[:1] == [token]
        guess = guess[1:] if guess[:1] == [token] else []
        assert turn.allowed([token]) == 1, f"refused at {rest!r}"
        rest = rest.removeprefix(model.piece(token))
        tokens.append(token)
        plain = turn.is_plain(token)
        deltas += turn.accept(token)
        assert not (plain and (turn.done or turn.forced()))
    return _finish(turn, tokens, deltas, forced, guessed)


def _next_token(model, rest, cut):
    if not rest:
        return model.ending
    first = model.tokenize(rest[:80].decode(errors="ignore"))[:1]
    if first and rest.startswith(model.piece(first[0])) and (not cut or model.is_marker(first[0])):
        return first[0]
    return model.single_bytes[rest[:1]]


def babble(model, request, seed, limit=1500):
    """A model that takes any token that the mask allows."""
    turn, chance = model.speaker.begin(request, ROOM), random.Random(seed)
    tokens, deltas = [], []
    while not turn.done and len(tokens) < limit:
        due = turn.forced()
        if not due:
            mask = turn.mask()
            possible = np.flatnonzero(np.unpackbits(mask, bitorder="little")) if mask is not None else range(300)
            due = [int(chance.choice(possible))]
            guess = turn.guess()
            assert turn.allowed(guess) == len(guess) or mask is None
        assert turn.allowed(due[:1]) == 1
        tokens.append(due[0])
        deltas += turn.accept(due[0])
    return _finish(turn, tokens, deltas, 0, 0)


def _finish(turn, tokens, deltas, forced, guessed):
    last, reply = turn.finish()
    shown, thought = ("".join(d.text for d in deltas + last if d.reasoning == kind) for kind in (False, True))
    assert (shown, thought) == (reply.message.content, reply.message.reasoning)
    assert Reply.model_validate_json(reply.model_dump_json()) == reply
    return Played(list(turn.prompt), tokens, forced, guessed, shown, thought, reply)
