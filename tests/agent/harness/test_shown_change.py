import pytest

from appliance.agent.harness.shown_change import shown_change

LISTING = ("pets.txt", "old/vet.txt")
SHOWN = {"pets.txt": {1: "cat", 2: "dog", 3: "hen", 4: "newt"}}


def recovered(prose, text, task="Swap the dog for a goat", shown=SHOWN):
    return shown_change(f"{prose}\n```\n{text}```\nThat is all.", task, LISTING, shown)


@pytest.mark.parametrize("text", ["cat\ngoat\nhen\nnewt\n", "cat\nhen\nnewt\n", "cat\ndog\nhen\nnewt\ngoat\n"])
def test_the_whole_new_text_of_a_file_is_recovered(text):
    assert recovered("I have updated the list:", text) == ("pets.txt", text)


def test_a_new_file_that_the_task_names_gets_the_text():
    found = recovered("I have copied the birds of pets.txt to birds.txt.", "hen\n", "Put the birds in birds.txt")
    assert found == ("birds.txt", "hen\n")


@pytest.mark.parametrize("text", ["goat\n", "cat\ngoat\nhen\n", "cat\ngoat\n...\nnewt\n", "cat\ndog\nhen\nnewt\n"])
def test_an_excerpt_or_the_same_text_is_not_written(text):
    assert recovered("I have updated the list:", text) is None


def test_nothing_is_written_without_a_claim_for_a_question_or_over_a_file_that_was_not_shown_whole():
    text = "cat\ngoat\nhen\nnewt\n"
    assert recovered("It would look like this:", text) is None
    assert recovered("I have updated the list:", text, "How would it look with a goat?") is None
    assert recovered("I have updated the list:", text, shown={"pets.txt": SHOWN["pets.txt"] | {0: ""}}) is None
    assert recovered("I have updated vet.txt:", "goat\n", "Put the goat in vet.txt") is None
