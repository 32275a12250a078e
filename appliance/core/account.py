"""The program's own account of what changed, which does not rest on the model's words. Pure."""

from collections.abc import Sequence

from appliance.core.stage import Change

_MOST_NAMED = 20


def list_changes(changes: Sequence[Change]) -> str:
    """As in "modified a.txt; moved b.txt to old/b.txt"."""
    sources = {change.moved_from for change in changes}
    parts = []
    for change in changes:
        if change.moved_from:
            parts.append(f"moved {change.moved_from} to {change.path}")
        elif not (change.kind == "deleted" and change.path in sources):
            parts.append(f"{change.kind} {change.path}")
    if len(parts) > _MOST_NAMED:
        parts[_MOST_NAMED:] = [f"and {len(parts) - _MOST_NAMED} more"]
    return "; ".join(parts)


def account(applied: Sequence[Change], staged: Sequence[Change]) -> str:
    sentences = []
    if applied:
        sentences.append(f"Applied: {list_changes(applied)}.")
    if staged:
        sentences.append(f"Staged, and not applied: {list_changes(staged)}.")
    return " ".join(sentences) or "No file was changed."
