import pytest

from appliance.core.chat import ChatRequest, Message
from appliance.inference.estimate import Estimator


def prompt(*texts):
    return ChatRequest(messages=tuple(Message(role="user", content=text) for text in texts))


@pytest.mark.parametrize(
    ("text", "tokens"),
    [(" 7 3" * 500, 2000), ("gattacacgt" * 300, 1600), ("电表读数是昨天下午记录的" * 50, 1200)],
    ids=["digits", "letters", "chinese"],
)
def test_dense_text_is_not_guessed_low(text, tokens):
    assert Estimator().text(text) >= tokens


def test_a_counted_beginning_is_taken_at_its_count_and_the_rest_is_still_guessed_high():
    estimator, russian, digits = Estimator(), "Проверьте сроки оплаты. " * 100, "7 3 " * 250
    assert estimator.request(prompt(russian)) > 4000
    estimator.correct(prompt(russian), 800)
    assert 1800 <= estimator.request(prompt(russian, digits)) < 2000


def test_a_count_of_a_template_or_of_the_uncached_part_teaches_nothing():
    estimator, long = Estimator(), prompt("Read the meter. " * 300)
    estimator.correct(prompt("hi"), 80)
    estimator.correct(long, 12)
    assert estimator.request(long) == Estimator().request(long)
