"""The words for a list of changes."""

from appliance.core.account import phrases, summary_of
from appliance.core.stage import Change


def test_what_was_undone_is_not_told_as_if_it_had_been_done():
    changes = [
        Change(path="new", kind="added"),
        Change(path="gone", kind="deleted"),
        Change(path="edited", kind="modified"),
        Change(path="far", kind="added", moved_from="near"),
        Change(path="near", kind="deleted"),
        Change(path="old", kind="modified", moved_from="other"),
    ]
    assert phrases(summary_of(changes), undone=True) == [
        "the deletion of gone",
        "the replacement of old with other",
        "the move of near to far",
        "the change to edited",
        "the addition of new",
    ]
