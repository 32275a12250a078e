"""Whatever the model picks, a finished call or JSON answer fits its schema."""

import itertools
import json

import jsonschema
import pytest

from appliance.core.chat import ToolSpec
from tests.inference.dialects.models import each
from tests.inference.dialects.playing import ROOM, TOOLS, as_template_writes, ask, babble, call, made, play
from tests.inference.dialects.test_prompts import answer

DIGIT = {"type": "integer", "minimum": 0, "maximum": 9}
BOUNDED = {
    "type": "object",
    "properties": {
        "word": {"type": "string", "minLength": 1, "maxLength": 5},
        "code": {"type": "string", "pattern": "^[A-C]{2}/[0-9]$"},
        "a:b c": {"enum": ["x", "xy", 3, None]},
        "flag": {"type": ["boolean", "null"]},
        "list": {"type": "array", "items": {"$ref": "#/$defs/point"}, "minItems": 1, "maxItems": 2},
        "pair": {"type": "array", "prefixItems": [DIGIT, {"const": {"k": "v"}}], "items": False},
        "either": {"anyOf": [DIGIT, {"allOf": [{"$ref": "#/$defs/point"}]}]},
    },
    "required": ["word", "list", "code"],
    "$defs": {"point": {"type": "object", "properties": {"x": DIGIT, "y": DIGIT}, "required": ["y"]}},
}


def tool(**properties):
    return ToolSpec(name="write", parameters={"type": "object", "properties": properties})


def round_trip(model, spec, arguments):
    text = as_template_writes(model, call(arguments=arguments), tools=(spec,))
    return play(model, ask(tools=(spec,)), text).reply


@each(but=("lfm2",))
def test_a_random_model_can_only_make_valid_calls(model):
    request = ask(tools=(ToolSpec(name="t", parameters=BOUNDED),), tool_choice="required", parallel_calls=False)
    orders = set()
    for seed in range(5):
        reply = babble(model, request, seed).reply
        assert (reply.finish, reply.malformed) == ("calls", None)
        jsonschema.validate(reply.message.calls[0].arguments, BOUNDED)
        orders.add(tuple(reply.message.calls[0].arguments))
    assert len(orders) > 2


@each()
def test_a_random_model_can_only_give_a_valid_json_answer(model):
    played = babble(model, ask(json_schema=BOUNDED), seed=0)
    jsonschema.validate(json.loads(played.shown), BOUNDED)
    assert (played.reply.finish, played.reply.malformed) == ("stop", None)


@each("hermes")
def test_an_answer_whose_keys_are_all_required_has_them_in_the_schemas_order(model):
    schema = {"type": "object", "properties": dict.fromkeys("zay", DIGIT), "required": [*"ayz"]}
    orders = {tuple(json.loads(babble(model, ask(json_schema=schema), seed).shown)) for seed in range(5)}
    assert orders == {tuple("zay")}


@each()
def test_with_a_schema_and_tools_the_model_may_answer_or_call(model):
    request = ask(tools=TOOLS, json_schema={"type": "object", "properties": {"name": {"type": "string"}}})
    text = '{"name": "a <tool_call"}'
    assert play(model, request, answer(model, text), cut=True).shown == text
    assert len(made(play(model, request, as_template_writes(model, call())).reply)) == 1


@each("hermes", "qwen-xml")
def test_arguments_come_in_every_order(model):
    spec = tool(a=DIGIT, b=DIGIT, c=DIGIT)
    for keys in itertools.chain.from_iterable(itertools.permutations("abc", size) for size in range(4)):
        assert list(round_trip(model, spec, dict.fromkeys(keys, 1)).message.calls[0].arguments) == list(keys)


@each("hermes", "qwen-xml", "gemma4")
def test_a_tool_may_have_a_hundred_arguments(model):
    arguments = {f"key{number}": 1 for number in reversed(range(100))}
    spec = ToolSpec(name="write", parameters={"properties": dict.fromkeys(arguments, DIGIT), "required": [*arguments]})
    assert made(round_trip(model, spec, arguments)) == [("write", arguments)]


@each("hermes", "qwen-xml", "gemma4", "glm")
def test_open_and_recursive_schemas_take_what_they_allow(model):
    tree = {"type": "object", "properties": {"kids": {"type": "array", "items": {"$ref": "#/properties/tree"}}}}
    properties = {"tree": tree, "free": {"type": "object"}, "any": {}, "maybe": {"type": ["string", "null"]}}
    spec = ToolSpec(name="write", parameters={"properties": properties, "additionalProperties": DIGIT})
    arguments = {"tree": {"kids": [{"kids": [{}]}]}, "trees": 1, "free": {"a": [1, "b"]}, "any": [2], "maybe": "7"}
    assert made(round_trip(model, spec, arguments)) == [("write", arguments)]


@each("hermes", "qwen-xml", "gemma4")
def test_a_limit_too_hard_for_the_grammar_is_checked_afterwards(model):
    spec = tool(
        long={"type": "string", "maxLength": 10**9},
        many={"type": "array", "items": DIGIT, "maxItems": 10**9},
        odd={"type": "string", "pattern": "^(?!no)"},
    )
    good = {"long": "a", "many": [1], "odd": "yes"}
    assert made(round_trip(model, spec, good)) == [("write", good)]
    reply = round_trip(model, spec, {"odd": "no"})
    assert made(reply) == [] and "`odd`" in reply.malformed and reply.message.verbatim is None


@each("hermes")
def test_one_hard_schema_does_not_loosen_the_others(model):
    hard = ToolSpec(name="hard", parameters={"properties": {"odd": {"type": "string", "pattern": "(?!no)"}}})
    tokens = model.tokenize(as_template_writes(model, call(arguments={"a": 10})))
    turn = model.speaker.begin(ask(tools=(hard, tool(a=DIGIT)), tool_choice="required"), ROOM)
    assert model.text(tokens[: turn.allowed(tokens)]).endswith('"a": 1')


@each("hermes")
def test_an_answer_that_breaks_what_no_grammar_holds_is_reported(model):
    reply = play(model, ask(json_schema={"type": "array", "uniqueItems": True}), "[1, 1]").reply
    assert "non-unique" in reply.malformed


@each("hermes")
@pytest.mark.parametrize("sloppy", [{"type": "integer", "enum": ["1"]}, {"type": "integer", "required": True}])
def test_a_slip_in_a_tools_schema_does_not_stop_its_calls(model, sloppy):
    assert made(round_trip(model, tool(a=sloppy), {"a": 1})) == [("write", {"a": 1})]


@each("hermes")
def test_text_in_a_schema_stays_text_in_the_grammar(model):
    odd = 'a <[1]> <think> " \\ / \x7f\n🙂'
    played = babble(model, ask(json_schema={"const": odd}), seed=0)
    assert json.loads(played.shown) == odd and not any(map(model.is_marker, played.tokens))


@each("hermes")
def test_a_number_that_json_cannot_carry_is_no_call(model):
    text = '<tool_call>\n{"name": "write", "arguments": {"a": 1e999}}\n</tool_call>'
    reply = play(model, ask(tools=(tool(a={"type": "number"}),)), text).reply
    assert made(reply) == [] and reply.malformed
