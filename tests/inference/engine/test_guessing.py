"""The real runner on a device with made-up prices, and the fact about llama.cpp that those prices rest on."""

import random

import llama_cpp
import pytest

from appliance.inference.engine.drafts import Costs, Ledger
from appliance.inference.engine.llama_context import Span
from scripts.bench.guessing import CARDS, Prices, replay
from tests.inference.engine.rig import Rig, text


def prose(seed):
    """Short phrases that come again, each time in other company."""
    choices = random.Random(seed)
    phrases = [text(choices.randint(1, 4), number) for number in range(120)]
    return [token for _ in range(250) for token in choices.choice(phrases)]


def speed(prompt, reply, prices):
    plain, guessed = (replay([(prompt, reply)], prices, guessing=guessing) for guessing in (False, True))
    return plain["time"] / guessed["time"]


@pytest.mark.parametrize("prices", CARDS.values(), ids=str)
def test_guessing_costs_prose_next_to_nothing(prices):
    assert speed(prose(1), prose(2), prices) > 0.98


@pytest.mark.parametrize("prices", [Prices(1.5, (0, 0)), Prices(0.03, (4, 4))], ids=str)
def test_prices_far_from_the_first_guess_are_learned_within_one_reply(prices):
    replies = [(prose(1), prose(2)), (prose(3), prose(4))]
    first, both = (replay(replies[:count], prices, guessing=True)["time"] for count in (1, 2))
    assert replay(replies[1:], prices, guessing=False)["time"] / (both - first) > 0.98


def test_a_copy_is_still_drafted_where_a_change_of_size_is_dear():
    file = text(400, 1)
    assert speed(file, [*file[:150], 7, *file[151:]], CARDS["a dear change"]) > 4


def test_both_slow_steps_after_a_change_of_size_are_learned():
    costs = Costs(slope=0)
    for size in (1, 2) * 20:
        for seconds in (1.9, 1.7, 1, 1):
            costs.observe(size, seconds)
    assert (costs.of_change(1), costs.of_change(1, usual=2)) == pytest.approx((0.9, 0.9 + 0.9 + 0.7), rel=0.1)


def test_a_loss_that_the_costs_did_not_foresee_is_a_debt_which_plain_steps_repay():
    ledger = Ledger()
    ledger.note(1, 1, 0.01, plain=True)
    ledger.note(1, 1, 0.03, plain=False)
    assert ledger.debt == pytest.approx(2, abs=0.01)
    for _ in range(400):
        ledger.note(1, 1, 0.01, plain=True)
    assert ledger.debt == 0


def test_llama_cpp_builds_its_graph_anew_at_each_change_of_size(tiny, tmp_path):
    loaded, position, reused = Rig(tiny["plain"], tmp_path).loaded, 0, []
    for size in (2, 2, 1, 1, 3, 1):
        llama_cpp.llama_perf_context_reset(loaded.context.handle)
        loaded.context.compute([Span(0, position, [1] * size, size)])
        reused.append(llama_cpp.llama_perf_context(loaded.context.handle).n_reused)
        position += size
    loaded.resources.close()
    assert reused == [0, 1, 0, 1, 0, 0]
