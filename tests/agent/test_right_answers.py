"""A right answer is left alone, whatever its kind, its wording or its language."""

import tomllib
from pathlib import Path

import pytest

from tests.box import Box, tree

ANSWERS = tomllib.loads(Path(__file__).with_name("right_answers.toml").read_text(encoding="utf-8"))
FILES = {
    "letter.txt": "Liebe Anna,\n\nich bin nach Berlin gezogen. Ich habe die Stelle gewechselt und meine alte Adresse "
    "gelöscht.\n\nDeine Katrin\n".encode(),
    "shopping.txt": b"flour\nmilk\n",
    "notes/todo.md": b"- [ ] Send the report\n",
}


def answers():
    """Without --slow, two of each language, from different places in their lists."""
    for shift, (language, pairs) in enumerate(ANSWERS.items()):
        for number, (task, answer) in enumerate(pairs.items()):
            marks = () if number % 10 == (shift + 1) % 10 else pytest.mark.slow
            yield pytest.param(task, answer, id=f"{language}-{number + 1}", marks=marks)


@pytest.fixture(scope="module")
def shared_box(tmp_path_factory):
    box = Box(tmp_path_factory.mktemp("answers"))
    yield box
    box.stop()
    box.model.close()


@pytest.mark.parametrize(("task", "answer"), list(answers()))
def test_a_right_answer_comes_back_untouched_in_one_request(shared_box, tmp_path, task, answer):
    model = shared_box.model
    model.requests.clear()
    model.side_requests.clear()
    shared_box.write(FILES, tmp_path)

    run = shared_box.run(answer, task=task, workspace=str(tmp_path))

    assert (run.status, run.answer) == ("done", answer)
    assert len(model.requests) + len(model.side_requests) == 1
    assert (run.changes, tree(tmp_path)) == ((), FILES)
