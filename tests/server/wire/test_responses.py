import json

import pytest

from appliance.core.errors import NotFoundError
from appliance.core.keys import Key
from appliance.server.wire.stored_responses import StoredResponses
from tests.scripted import call
from tests.server.wire.requests import HI, LIGHT, RESPONSES, post

FUNCTION = {"type": "function"} | LIGHT
KEY = Key(name="phone", scopes=("chat",), created=1)


def namespace(name):
    return {"type": "namespace", "name": name, "tools": [FUNCTION]}


def last_turns(box):
    return [(message["role"], message["content"]) for message in box.model.requests[-1]["messages"]]


def test_a_call_to_a_tool_in_a_namespace_comes_back_with_its_namespace(daemon):
    daemon.model.says(call("light", on=True))
    (item,) = post(daemon, RESPONSES, tools=[namespace("hall")]).json()["output"]
    assert (item["namespace"], item["name"]) == ("hall", "light")


def test_tools_of_one_name_in_two_namespaces_stay_apart_there_and_back(daemon):
    tools = [namespace("hall"), namespace("porch")]
    daemon.model.says(call("porch__light", on=True))
    (item,) = post(daemon, RESPONSES, tools=tools).json()["output"]
    assert (item["namespace"], item["name"]) == ("porch", "light")
    post(daemon, RESPONSES, tools=tools, input=[*HI, item])
    assert daemon.model.requests[-1]["messages"][1]["tool_calls"][0]["function"]["name"] == "porch__light"


def test_a_custom_tool_gets_its_free_text_there_and_back(daemon):
    tools = [{"type": "custom", "name": "patch"}]
    daemon.model.says(call("patch", input="*** Begin"))
    (item,) = post(daemon, RESPONSES, tools=tools).json()["output"]
    assert (item["type"], item["input"]) == ("custom_tool_call", "*** Begin")
    result = {"type": "custom_tool_call_output", "call_id": item["call_id"], "output": "Patched."}
    post(daemon, RESPONSES, tools=tools, input=[*HI, item, result])
    assert last_turns(daemon)[-1] == ("tool", "Patched.")


def test_a_response_continues_the_ones_before_it_without_their_instructions(daemon):
    daemon.model.says("One.", "Two.")
    first = post(daemon, RESPONSES, instructions="Be terse.").json()
    streamed = post(daemon, RESPONSES, input="More.", previous_response_id=first["id"], stream=True).text
    second = json.loads(streamed.rpartition("data: ")[2])["response"]
    post(daemon, RESPONSES, input="Again.", previous_response_id=second["id"])
    assert [text for _, text in last_turns(daemon)] == ["Hi.", "One.", "More.", "Two.", "Again."]


def test_an_item_of_a_stored_response_can_be_sent_by_its_id(daemon):
    daemon.model.says("One.")
    (item,) = post(daemon, RESPONSES).json()["output"]
    post(daemon, RESPONSES, input=[*HI, {"type": "item_reference", "id": item["id"]}, *HI])
    assert last_turns(daemon)[1] == ("assistant", "One.")


def test_another_key_can_neither_read_nor_continue_nor_delete_a_response(daemon):
    stored, other = post(daemon, RESPONSES).json(), daemon.key("chat")
    path = f"{RESPONSES}/{stored['id']}"
    assert daemon.http("GET", path, other).status_code == 404
    assert daemon.http("DELETE", path, other).status_code == 404
    assert post(daemon, RESPONSES, other, previous_response_id=stored["id"]).status_code == 400
    assert daemon.http("GET", path).json() == stored


def test_a_deleted_response_is_gone(daemon):
    path = f"{RESPONSES}/{post(daemon, RESPONSES).json()['id']}"
    assert daemon.http("DELETE", path).json()["deleted"]
    assert daemon.http("GET", path).status_code == 404


def test_a_response_is_not_stored_against_the_clients_wish(daemon):
    unstored = post(daemon, RESPONSES, store=False).json()
    assert daemon.http("GET", f"{RESPONSES}/{unstored['id']}").status_code == 404


def test_the_oldest_response_makes_room_for_a_new_one():
    stored = StoredResponses(most_bytes=250_000)
    for name in "abc":
        stored.keep(KEY, [], {"id": name, "output": [], "instructions": "x" * 100_000})
    assert stored.response(KEY, "b")["id"] == "b"
    with pytest.raises(NotFoundError):
        stored.response(KEY, "a")


def test_a_response_expires():
    stored = StoredResponses(seconds=0)
    stored.keep(KEY, [], {"id": "a", "output": []})
    with pytest.raises(NotFoundError):
        stored.response(KEY, "a")
