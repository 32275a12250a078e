import pytest

from tests.scripted import call

REPLY = call("reply")


@pytest.fixture
def choosing_box(box):
    profile = 'extends = "standard"\nchooses_steps = true\nleaves_out = ["todo", "grep.glob", "grep.pattern"]'
    box.write({"profiles/chooser.toml": profile}, box.home.config)
    box.configure('profile = "chooser"')
    box.write({"list.txt": "milk\n"})
    box.model.side_reply = "In words."
    return box


@pytest.fixture
def chooser(choosing_box, embedded):
    return choosing_box


def offered(request):
    return {tool["function"]["name"]: tool["function"]["parameters"] for tool in request["tools"]}


def test_a_step_must_be_a_call_and_reply_is_among_the_names(chooser):
    chooser.run(REPLY)
    (request,) = chooser.model.requests
    assert (request["tool_choice"], "reply" in offered(request)) == ("required", True)


def test_a_model_that_names_reply_is_asked_for_words_in_the_same_step(chooser):
    run = chooser.run(REPLY)
    assert (run.status, run.answer, run.steps) == ("done", "In words.", 1)


def test_the_choice_to_reply_is_logged_and_is_no_call(chooser):
    run = chooser.run(REPLY)
    kinds = [event.type for event in chooser.events(run)]
    assert ("consulted" in kinds, "tool_started" in kinds) == (True, False)


def test_a_plain_reply_from_a_server_still_ends_the_turn(choosing_box):
    assert choosing_box.run("Straight away.").answer == "Straight away."


def test_the_next_prompt_only_adds_to_the_one_that_gave_the_answer(chooser):
    first = chooser.run(REPLY)
    chooser.run(REPLY, continues=first.id)
    earlier, later = chooser.model.side_requests[0]["messages"], chooser.model.requests[-1]["messages"]
    assert later[: len(earlier) + 1] == [*earlier, {"role": "assistant", "content": "In words."}]


def test_no_file_can_be_edited_or_moved_before_a_look(chooser):
    chooser.run(call("read_file", path="list.txt"), REPLY)
    before, after = (set(offered(request)) for request in chooser.model.requests)
    assert after - before == {"edit_file", "move", "move_each"}


def test_a_file_that_the_opening_shows_counts_as_a_look(chooser):
    chooser.run(REPLY, task="Put tea in list.txt.")
    assert "edit_file" in offered(chooser.model.requests[0])


def test_a_model_that_repeats_itself_no_longer_has_to_call(chooser):
    chooser.run(call("list_files"), call("list_files"), "Enough.")
    assert [request.get("tool_choice") for request in chooser.model.requests] == ["required", "required", None]


def test_a_profile_leaves_out_tools_and_optional_arguments_but_no_required_one(chooser):
    chooser.run(REPLY)
    tools = offered(chooser.model.requests[0])
    assert ("todo" in tools, [*tools["grep"]["properties"]]) == (False, ["pattern", "path", "context", "names_only"])


def test_the_standard_profile_has_no_such_choice(box, embedded):
    box.run("Hello.")
    (request,) = box.model.requests
    assert ("tool_choice" in request, "reply" in offered(request)) == (False, False)


def test_ask_shows_its_own_examples_and_no_table_can_be_queried_before_one_is_made(box, embedded):
    box.configure(f'profile = "examples"\n[collections.papers]\npath = "{box.workspace}"')
    box.write({"boiler.txt": "The boiler is serviced in October."})
    box.client.index(["papers"], wait=30)
    box.model.says(REPLY)
    box.client.wait(box.client.start("When is the boiler serviced?", ask=True).id)
    (request,) = box.model.requests
    assert "Question: When does the ferry leave" in request["messages"][1]["content"]
    assert ("ask_each" in offered(request), "query_table" in offered(request)) == (True, False)
