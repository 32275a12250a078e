"""`Idempotency-Key`: a request that is sent twice is carried out once."""

import pytest

from appliance.core.errors import UsageError


def test_a_repeat_gives_the_same_run_also_after_a_restart(box):
    first = box.client.wait(box.client.start("Count.", idempotency_key="one").id)
    box.stop()
    assert box.client.start("Count.", idempotency_key="one").id == first.id
    assert (len(box.client.runs()), len(box.model.requests)) == (1, 1)
    with pytest.raises(UsageError, match="another request"):
        box.client.start("Count again.", idempotency_key="one")


def test_a_repeated_message_is_added_to_its_conversation_once(box):
    run = box.run("Done.")
    for _ in range(2):
        box.client.wait(box.client.start("More.", continues=run.id, idempotency_key="two").id)
    assert [event.task for event in box.events(run, "asked")] == ["Do the work.", "More."]
