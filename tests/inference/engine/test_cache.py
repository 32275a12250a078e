"""Each test runs on a plain, a sliding-window and a hybrid model, and `start` compares all logits with cold ones."""

import os
import shutil

import pytest

from tests.inference.engine.rig import BareTurn, quickly_on, text
from tests.inference.engine.tiny import write_tiny

HEAD = text(200, "head")


def question(seed, head=HEAD, length=40):
    return BareTurn([*head, 257, *text(length, seed)], [len(head)])


def files(tmp_path):
    return sorted((tmp_path / "cache").glob("*/*"))


def stored_bytes(tmp_path):
    return sum(path.stat().st_size for path in files(tmp_path))


def test_the_comparison_with_a_cold_run_notices_one_wrong_token_far_back(start):
    rig = start()
    rig.ask(BareTurn(text(60, 1)), tokens=1)
    assert rig.worst_error() < rig.rounding
    rig.sampled_from.pop()
    rig.ask(BareTurn(text(60, 1)), tokens=1)
    rig.sampled_from[0][0][20] ^= 1
    assert rig.worst_error() > rig.rounding
    rig.sampled_from.clear()


def test_a_conversation_computes_only_what_is_new(start):
    rig, first = start(draft=False), question(1)
    assert rig.ask(first).effort.cache_miss == "no cached prompt begins like this one"
    before = rig.computed
    reply = rig.ask(BareTurn(first.prompt + first.tokens + text(30, 2), [200]), tokens=1)
    assert reply.usage.cached_tokens == len(first.prompt) + 7
    assert rig.computed - before == 31
    assert (reply.effort.cache_source, reply.effort.cache_miss) == ("memory", None)


def test_a_new_conversation_shares_the_head_and_leaves_the_old_one_whole(start):
    rig, first = start(draft=False), question(1)
    rig.ask(first)
    reply = rig.ask(question(2))
    assert reply.usage.cached_tokens >= 200
    assert "at token 201, after its head of 200" in reply.effort.cache_miss
    assert rig.ask(BareTurn(first.prompt + first.tokens + text(9, 3))).usage.cached_tokens == len(first.prompt) + 7


def test_a_reply_that_the_client_renders_differently_costs_only_that_reply(start):
    rig, first = start(), question(1)
    rig.ask(first, tokens=60)
    assert rig.ask(BareTurn(first.prompt[:-2] + text(50, 2))).usage.cached_tokens >= len(first.prompt) - 3


def test_the_same_prompt_again_gives_the_same_reply_from_the_cache(start):
    rig, first, again = start(), question(1), question(1)
    rig.ask(first)
    assert rig.ask(again).usage.cached_tokens >= len(first.prompt) - 3
    assert rig.agrees(again, first)


def test_a_head_that_changes_is_named_and_its_fixed_part_is_then_kept(start, kind):
    rig = start()
    heads = [[*HEAD[:150], clock, *HEAD[150:]] for clock in (1, 2, 3)]
    rig.ask(question(1, heads[0]))
    reason = rig.ask(question(1, heads[1])).effort.cache_miss
    assert ("at token 150, inside its head of 201" if kind == "plain" else "150 tokens match, but") in reason
    assert rig.ask(question(1, heads[2])).usage.cached_tokens == 150


def test_requests_that_come_together_compute_their_head_once(start):
    rig = start(draft=False)
    ids = [rig.submit(question(seed), tokens=1) for seed in range(4)]
    rig.run()
    assert sorted(rig.pieces[id_][-1].usage.cached_tokens >= 200 for id_ in ids) == [False, True, True, True]
    assert rig.computed <= 200 + 4 * 41


def test_a_person_finds_only_their_own_prompts_in_memory_and_on_disk(start):
    rig = start(draft=False)
    together = [rig.submit(question(1), tokens=1, person=person) for person in (None, "guest")]
    rig.run()
    assert [rig.pieces[id_][-1].usage.cached_tokens for id_ in together] == [0, 0]
    assert rig.ask(question(1), tokens=1, person="child").effort.cache_miss == "no cached prompt begins like this one"
    assert rig.ask(question(1), tokens=1, person="guest").usage.cached_tokens >= 200
    rig.cache.save_all()
    later = start(draft=False)
    sources = [later.ask(question(1), tokens=1, person=person).effort.cache_source for person in ("lodger", "guest")]
    assert sources == ["none", "disk"]


def test_a_restart_finds_the_conversation_on_disk(start):
    rig, first = start(draft=False), question(1)
    rig.ask(first, tokens=50)
    rig.cache.save_all()
    later = start(draft=False)
    reply = later.ask(BareTurn(first.prompt + first.tokens + text(20, 2)), tokens=1)
    assert (reply.usage.cached_tokens, reply.effort.cache_source) == (len(first.prompt) + 49, "disk")
    assert later.computed == 21


@quickly_on("hybrid")
def test_heads_with_worked_examples_outlive_a_crash_and_many_short_runs(start):
    system = text(50, "system")
    heads = [system + text(150, seed) for seed in "ab"] + [text(200, "c")]

    def run(rig, head, seed):
        return rig.ask(BareTurn([*head, 257, *text(30, seed)], [50, 200]), tokens=2).usage.cached_tokens

    rig = start(context=512)
    cached = [run(rig, head, seed) for seed in range(12) for head in heads]
    assert min(cached[3:]) >= 200
    rig.rest()
    later = start(context=512)
    assert min(run(later, head, "new") for head in heads) >= 200


@quickly_on("hybrid")
def test_short_runs_add_nothing_to_the_disk(start, tmp_path):
    rig = start(context=512)
    rig.ask(question(0))
    rig.rest()
    head_alone = files(tmp_path)
    for seed in range(1, 40):
        rig.ask(question(seed), tokens=2)
        rig.rest()
    assert head_alone
    assert files(tmp_path) == head_alone


def test_a_sequence_pushed_out_of_memory_comes_back_from_disk(start):
    rig, first = start(context=512, draft=False), BareTurn(text(300, 1))
    rig.ask(first)
    rig.ask(BareTurn(text(400, 2)))
    reply = rig.ask(BareTurn(first.prompt + first.tokens + text(20, 3)))
    assert reply.usage.cached_tokens >= 297
    assert reply.effort.cache_source == "disk"


def flip(at):
    return lambda content: content[:at] + bytes([content[at] ^ 1]) + content[at:][1:]


DAMAGE = {
    "state": flip(-100),
    "tokens": flip(40),
    "version": flip(7),
    "length": flip(31),
    "cut short": lambda content: content[: len(content) // 2],
    "empty": lambda content: b"",
}


@pytest.mark.parametrize("damage", DAMAGE)
@quickly_on("plain")
def test_a_damaged_entry_is_never_used_and_is_replaced(start, tmp_path, damage):
    rig = start()
    rig.ask(question(1))
    rig.rest()
    for path in files(tmp_path):
        path.write_bytes(DAMAGE[damage](path.read_bytes()))
    later = start()
    reply = later.ask(question(2))
    assert reply.usage.cached_tokens == 0
    if damage in ("state", "cut short"):
        assert "damaged" in reply.effort.cache_miss
    later.rest()
    assert start().ask(question(3)).usage.cached_tokens >= 200


def test_a_cache_folder_that_is_deleted_under_a_running_engine_fills_again(start, tmp_path):
    rig = start()
    rig.ask(question(1))
    rig.rest()
    shutil.rmtree(tmp_path / "cache")
    rig.cache.save_all()
    assert start().ask(question(2)).usage.cached_tokens >= 200


@quickly_on("plain")
def test_entries_are_tied_to_the_weights_and_the_settings(start, kind, tmp_path):
    path = write_tiny(tmp_path / "model.gguf", kind)
    rig = start(path)
    rig.ask(question(1))
    rig.cache.save_all()
    assert start(path, context=2048).ask(question(1)).usage.cached_tokens == 0
    stat = path.stat()
    write_tiny(tmp_path / "other.gguf", kind, seed=1).replace(path)
    os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert start(path).ask(question(1)).usage.cached_tokens == 0


@quickly_on("plain")
def test_the_disk_stays_within_its_limit_by_dropping_the_least_recently_used(start, tmp_path):
    rig = start()
    rig.ask(question(0))
    rig.rest()
    limit = int(2.5 * stored_bytes(tmp_path))
    heads = [text(200, seed) for seed in range(5)]
    for head in heads:
        for one in (HEAD, head):
            rig = start(disk_bytes=limit)
            rig.ask(question(1, one))
            rig.rest()
            assert stored_bytes(tmp_path) <= limit
    assert [start().ask(question(2, one)).usage.cached_tokens for one in (HEAD, heads[-1], heads[0])] == [200, 200, 0]


def test_entries_are_for_the_owner_alone_and_a_limit_of_zero_keeps_none(start, tmp_path):
    rig = start()
    rig.ask(question(1))
    rig.cache.save_all()
    assert {path.stat().st_mode & 0o077 for path in [tmp_path / "cache", *files(tmp_path)]} == {0}
    rig = start(disk_bytes=0)
    rig.ask(question(1))
    rig.cache.save_all()
    assert files(tmp_path) == []


def test_a_disk_that_cannot_be_written_is_reported_and_stops_nothing(start, tmp_path):
    (tmp_path / "cache").write_text("in the way")
    rig = start()
    rig.ask(question(1))
    rig.rest()
    assert "cannot write the prompt cache" in rig.disk.problem
    assert rig.ask(question(2)).usage.cached_tokens >= 200


def test_a_new_turn_that_drops_the_last_ones_thoughts_resumes_where_that_turn_began(start):
    rig, question = start(context=2048), text(300, 1)
    rig.ask(turn := BareTurn(question, [50]), 2)
    for step in range(10):
        prompt = turn.prompt + turn.tokens + text(20, step)
        rig.ask(turn := BareTurn(prompt, [50, len(prompt) - 20]), 2)
    assert rig.ask(BareTurn(question[:-2] + text(200, 2), [50]), 1).usage.cached_tokens >= 297
