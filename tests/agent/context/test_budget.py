import itertools
import re

import pytest

from tests.scripted import Raw, call, prompt_tokens, shell


def assert_calls_have_results(messages):
    calls = [one["id"] for message in messages for one in message.get("tool_calls", ())]
    assert calls == [message["tool_call_id"] for message in messages if message["role"] == "tool"]


@pytest.mark.slow
def test_150_steps_at_8k_never_overflow_mostly_extend_and_keep_the_exact_facts(box):
    box.write({"data.txt": "".join(f"row {n} holds the value {n * 37}\n" for n in range(3000))})
    steps = [call("note", text="the meter read 48213"), shell("echo x > made.txt")]
    steps += [call("read_file", path="data.txt", offset=15 * n, limit=60 if n < 12 else 9) for n in range(148)]
    run = box.run(*steps, "Done.", task="Audit the ledger.", keep=["Amounts are in francs."], max_steps=200)
    assert (run.status, run.steps) == ("done", 151)
    prompts = [request["messages"] for request in box.model.requests]
    for request in box.model.requests + box.model.side_requests:
        assert prompt_tokens(request) + request["max_tokens"] <= 8192
        assert_calls_have_results(request["messages"])
    extended = sum(later[: len(earlier)] == earlier for earlier, later in itertools.pairwise(prompts))
    assert extended / 150 >= 0.85
    cuts = box.events(run, "trimmed")
    longest, recaps = max(map(prompt_tokens, box.model.requests)), sum(bool(cut.dropped) for cut in cuts)
    print(f"{extended} of 150 extend, the longest has {longest} tokens, {len(cuts)} cuts, {recaps} with a recap")
    assert cuts[0].cleared and not cuts[0].dropped and any(cut.dropped for cut in cuts)
    for fact in ("Audit the ledger.", "in francs", "48213", "added made.txt", "A summary of the work."):
        assert fact in str(prompts[-1])
    assert len(box.events(run, "tool_finished")) == 150
    spent = box.events(run, "replied")[-1].context
    assert min(spent.instructions, spent.tools, spent.history, spent.results) > 0


def test_long_output_goes_to_a_file_that_can_be_paged_and_searched(box):
    def search(body):
        return call("grep", pattern="^31337$", path=re.search(r"is in (\S+):", body["messages"][-1]["content"])[1])

    run = box.run(shell("seq 100000"), search, "Done.")
    clipped, found = box.model.results()
    assert len(clipped) < 8000 and clipped.startswith("1\n2\n") and clipped.endswith("100000")
    assert found.endswith(":31337:31337") and run.changes == ()


def test_many_long_results_at_once_still_fit(box):
    box.configure(context=4096)
    assert box.run([shell(f"seq {n} 9000") for n in range(12)], "Done.").status == "done"
    assert all(prompt_tokens(request) < 4096 for request in box.model.requests)
    assert len(box.model.results()) == 12 and all("result-" in result for result in box.model.results())


def test_beside_long_instructions_the_model_still_sees_the_beginning_of_a_result(box):
    box.configure(context=4096)
    box.write({"AGENTS.md": "Mind the cat. " * 300})
    assert box.run(shell("seq 9000"), "Done.", profile="plain").status == "done"
    assert box.model.results()[0].startswith("1\n2\n3\n")


def test_a_task_that_cannot_fit_is_refused_with_the_counts(box):
    run = box.run(task="word " * 20_000)
    assert run.status == "failed" and re.search(r"takes \d{5} tokens.* 8192", run.reason)
    assert not box.model.requests
    assert box.run("Done.", task="Less, then.", continues=run.id).status == "done"


def test_a_server_that_finds_the_prompt_too_long_gets_a_shorter_one(box):
    too_long = Raw({"error": "the request exceeds the available context size"}, status=400)
    run = box.run(shell("seq 500"), shell("seq 501"), too_long, "Done.")
    assert run.status == "done"
    assert prompt_tokens(box.model.requests[-1]) < prompt_tokens(box.model.requests[-2])


def test_a_server_whose_window_is_smaller_than_configured_is_found_out(box):
    too_long = Raw({"error": "This model's maximum context length is 3000 tokens"}, status=400)
    box.model.always(lambda body: too_long if prompt_tokens(body) + body["max_tokens"] > 3000 else "Done.")
    assert box.run().status == "done"
    box.model.always(too_long)
    assert "maximum context length" in box.run().reason


def test_a_summary_that_fails_does_not_fail_the_cut(box):
    run = box.run(shell("seq 400"), "Done.")
    box.model.side_reply = Raw({"error": "no tool_choice here"}, status=400)
    box.client.compact(run.id)
    assert "seq 400 -> exit 0" in box.events(run, "trimmed")[0].recap


def test_compact_puts_a_recap_in_place_of_the_messages(box):
    run = box.run(shell("seq 400"), shell("seq 401"), "Done.")
    assert box.client.compact(run.id).context.prompt < run.context.prompt
    box.run("Yes.", continues=run.id)
    assert not box.model.results() and "seq 400 -> exit 0" in str(box.model.requests[-1])


@pytest.mark.slow
def test_what_the_person_said_outlasts_a_cut(box):
    box.configure(context=4096)
    run = box.run("Gladly.", task="Plan the garden.")
    for task in ("The budget is 340 pounds. " + "So be thrifty. " * 30 + "No roses.", "Beans?", "Peas?", "Kale?"):
        box.run(" ".join(f"Sow row {n}." for n in range(200)), task=task, continues=run.id)
    prompt = str(box.model.requests[-1]["messages"])
    assert "Message: The budget" not in prompt and "- The budget is 340 pounds." in prompt
    whole = call("grep", pattern="No roses", path=re.search(r"all in ([^)]+)\)", prompt)[1])
    box.run(whole, "None.", task="Which flowers?", continues=run.id)
    assert "No roses." in box.model.results()[-1]
