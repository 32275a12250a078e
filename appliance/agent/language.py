"""What can be told from the words of a task or a reply, in the languages of prompts/languages.toml. Pure.

In any other language every question here is answered with no, and English stands in for its name.
"""

import re
import tomllib
from collections.abc import Iterable
from functools import cache
from importlib.resources import files

from appliance.core.value import JsonObject

_MOST_READ = 4000
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|[\n。\uff01\uff1f]")


@cache
def _languages() -> dict[str, JsonObject]:
    return tomllib.loads((files("appliance.agent.prompts") / "languages.toml").read_text(encoding="utf-8"))


@cache
def _patterns(kind: str) -> dict[str, re.Pattern[str]]:
    """By language."""
    patterns = {}
    for name, words in _languages().items():
        if kind not in words:
            continue
        pattern = f"(?:{words[kind].replace('{changed}', words['changed'])})"
        spaces = words.get("spaces", True)
        if kind == "orders":
            pattern = (
                rf"(?:^|[,:;] ?|\b(?:{words['openings']}) ){pattern}"
                if spaces
                else rf"(?:{words['openings']}).*{pattern}"
            )
        patterns[name] = re.compile(rf"(?<![\w.-]){pattern}(?![\w-]|\.\w)" if spaces else pattern, re.IGNORECASE)
    return patterns


def _sentences(text: str) -> list[str]:
    return [sentence.strip(" *-") for sentence in _SENTENCE_END.split(text[:_MOST_READ])]


def language_of(text: str) -> str:
    counts = {name: len(pattern.findall(text[:_MOST_READ])) for name, pattern in _patterns("common").items()}
    return max(counts, key=counts.__getitem__)


def name_of(text: str) -> str:
    """The English name of its language."""
    return str(_languages()[language_of(text)]["name"])


def word_for_answer(text: str) -> str:
    return str(_languages()[language_of(text)]["answer"])


def _holds(kind: str, text: str, language: str) -> bool:
    """English is tried too, since short texts are hard to place and models slip into it."""
    patterns = _patterns(kind)
    return any(patterns[name].search(text) for name in {language, "en"} if name in patterns)


def _holds_in_any(kind: str, text: str) -> bool:
    return any(pattern.search(text) for pattern in _patterns(kind).values())


def is_question(task: str) -> bool:
    return "?" in task or "\uff1f" in task


def orders_change(task: str) -> bool:
    """Whether a sentence of the task tells someone to change something."""
    language = language_of(task)
    sentences = (each for each in _sentences(task) if not _holds("negations", each.partition(",")[0], language))
    return any(_holds("orders", sentence, language) for sentence in sentences)


def only_asks(task: str) -> bool:
    return is_question(task) and not orders_change(task)


def has_exception(task: str) -> bool:
    """Whether the task may leave some things out, as in "all but the last"."""
    return _holds("exceptions", task[:_MOST_READ], language_of(task))


def has_condition(task: str) -> bool:
    return _holds("conditions", task[:_MOST_READ], language_of(task))


def asks_to_delete(task: str) -> bool:
    return _holds_in_any("deletions", task[:_MOST_READ])


def speaks_of_reminding(task: str) -> bool:
    return _holds_in_any("reminders", task[:_MOST_READ])


def is_for_later(task: str, texts: Iterable[str]) -> bool:
    """Whether the task may be for another time, as in "every morning". `texts` are the files that it is about.

    Where it orders a change to a file that has such words itself, as a rota does, they are only the new text.
    """
    if any(pattern.match(task) for pattern in _patterns("later").values()):
        return True
    if not _holds_in_any("later", task[:_MOST_READ]):
        return False
    return not (orders_change(task) and any(_holds_in_any("later", text[:_MOST_READ]) for text in texts))


def speaks_of_memory(task: str) -> bool:
    return _holds_in_any("memory", task[:_MOST_READ])


def speaks_of_repair(task: str) -> bool:
    return _holds_in_any("repairs", task[:_MOST_READ])


def speaks_of_moving(task: str) -> bool:
    return _holds_in_any("moves", task[:_MOST_READ])


def speaks_of_adding(task: str) -> bool:
    return _holds_in_any("additions", task[:_MOST_READ])


def speaks_of_everywhere(task: str) -> bool:
    return _holds_in_any("everywhere", task[:_MOST_READ])


def speaks_of_copying(text: str) -> bool:
    return _holds_in_any("copies", text[:_MOST_READ])


def speaks_of_inside(task: str, name: str) -> bool:
    """Whether the task says "from NAME" or "in NAME", and so is about the text in that file."""
    before = re.split(rf"(?:[\w.-]+/)*{re.escape(name)}", task[:_MOST_READ], maxsplit=1, flags=re.IGNORECASE)
    if len(before) < 2:
        return False
    lead = before[0].rstrip(" `'\"")
    return any(found.end() == len(lead) for pattern in _patterns("inside").values() for found in pattern.finditer(lead))


def has_negation(reply: str) -> bool:
    return _holds("negations", reply[:_MOST_READ], language_of(reply))


def claims_change(reply: str, also_passive: bool) -> bool:
    """Whether the reply says "I have updated" or, with `also_passive`, "it has been updated"."""
    language = language_of(reply)
    patterns = [*_patterns("claims").values(), *(_patterns("passive").values() if also_passive else ())]
    for sentence in _sentences(reply):
        for found in filter(None, (pattern.search(sentence) for pattern in patterns)):
            # A negation further on, as in "I marked them as no", is about something else.
            verb_and_object = sentence[: found.end()] + " " + " ".join(sentence[found.end() :].split()[:1])
            if not _holds("negations", verb_and_object, language):
                return True
    return False
