"""What happened to the files while the model was not looking. Pure."""

from appliance.agent.prompts.phrases import phrase
from appliance.agent.state import RunState
from appliance.core.folder_map import Listing, quoted

_MOST_NAMED = 12


def of_review(state: RunState) -> list[str]:
    """Each apply, discard, undo and restore since the last message, and whether changes still wait."""
    lines = [*state.conversation.news, *([phrase("still_staged")] if state.staged else [])]
    return ["\n".join(lines)] if lines else []


def of_others(state: RunState, listing: Listing) -> list[str]:
    """The files that were saved or removed since the last message, and not by this run."""
    conversation = state.conversation
    if conversation.brief is None:
        return []
    last, staged = conversation.brief.at, {change.path for change in state.staged}
    saved = [
        path
        for path, at in listing.modified.items()
        if path not in staged and max(last, state.installed.get(path, 0)) < at <= state.asked.at
    ]
    lines = [phrase("saved_by_others", paths=_named(saved))] if saved else []
    # Where the run's own apply or undo took a file away, the model has been told so.
    removed = state.installed.keys() - {change.path for change in state.applied if change.kind != "deleted"}
    missing = conversation.seen.keys() - removed - staged - {*listing.paths}
    if gone := sorted(filter(listing.would_hold, missing)):
        lines.append(phrase("gone", paths=_named(gone)))
    return [line for line in lines if saved or not conversation.has_told(line)]


def _named(paths: list[str]) -> str:
    more = [phrase("and_more", count=len(paths) - _MOST_NAMED)] if len(paths) > _MOST_NAMED else []
    return ", ".join([*map(quoted, paths[:_MOST_NAMED]), *more])
