"""A task as a small model sees it, in the same form as its worked examples. Pure."""

from collections.abc import Mapping, Sequence

from appliance.agent.context.word_overlap import stems, terms
from appliance.agent.harness.profile import Example
from appliance.agent.prompts.phrases import phrase
from appliance.core.chat import Message

_MOST_LISTED = 30


def opening(task: str, listing: Sequence[str], files: Mapping[str, str], absent: Sequence[str]) -> str:
    parts = [phrase("guided_listing", paths=", ".join(listing))] if listing else []
    parts += [phrase("guided_file", path=path, text=text.strip("\n")) for path, text in files.items()]
    parts += [phrase("guided_absent", words=", ".join(absent))] if absent else []
    return "\n\n".join([*parts, phrase("guided_task", task=task)])


def worked(example: Example) -> list[Message]:
    text = opening(example.task, example.listing, example.files, example.absent)
    messages = [Message(role="user", content=text)]
    for written, result in example.steps:
        messages.append(Message(role="assistant", content=written.strip()))
        if result:
            messages.append(Message(role="user", content=phrase("guided_result", result=result, task=example.task)))
    return messages + ([Message(role="assistant", content=example.answer)] if example.answer else [])


def short_listing(listing: list[str], task: str) -> list[str]:
    """Files, and the folders that hold none; if there are many, those that share words with the task."""
    paths = [
        path for path in listing if not (path.endswith("/") and any(o != path and o.startswith(path) for o in listing))
    ]
    wanted = stems(task)
    best = set(sorted(paths, key=lambda path: (-len(stems(path) & wanted), path.count("/")))[:_MOST_LISTED])
    return [path for path in paths if path in best] + ["..."] * (len(paths) > _MOST_LISTED)


def absent_words(task: str, files: Mapping[str, str]) -> list[str]:
    text = " ".join([*files, *files.values()])
    present = stems(text) | stems(text.replace("-", ""))
    return [term for term in terms(task) if term.isalpha() and not stems(term) <= present]
