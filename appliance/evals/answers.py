"""Judging an answer: it must give the right thing, and commit to it."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from appliance.evals.facts import UNSPACED_LETTER, describe, fold, states, without_numbering
from appliance.evals.task import AnswerCheck, TextCheck

_KNOWING = (
    r"find|found|see|know|known|tell|say|says|state[ds]?|mention\w*|contain\w*|includ\w+|list\w*|specif\w+|record\w*|"
    r"show\w*|give[ns]?|provided?|appears?|exists?|have|has|hold|cover\w*|determined?|locate\w*|answer|available|"
    r"present|there|in|written|noted|match\w*|entry|entries|data|information|info|reference|sign|trace|such|access|"
    r"trouv\w+|sais|vois|figure\w*|indiqu\w+|precis\w+|contien\w+|apparai\w+|existe\w*|dispos\w+|disponible|dit|donne\w*"
)
_ADMISSION = re.compile(
    rf"(?:n't|\b(?:not|no|none|nothing|never|neither|cannot|unable|ne|pas|aucune?|rien|impossible))"
    rf"\b(?:[^\w.!?]+\w+){{0,8}}?[^\w.!?]+(?:{_KNOWING})\b"
    r"|\b(?:there(?:'s| is| are| was| were)|found|find|see|ha(?:s|ve)|contains?|holds?|lists?|shows?|gives?)"
    r" (?:no|nothing|none)\b|\bthere (?:is|are|was|were)(?:n't| not)"
    r"|\bn'(?:y a|ai|est|existe|apparait|indique)\b(?: \w+)? (?:pas|aucune?|rien)\b"
    r"|(?:^|, )no (?!problem|worries)\w"
    r"|\b(?:nowhere|unknown|missing|absente?|unavailable|introuvable|inconnue?|nulle part)\b"
)

# A line break alone ends no statement, so that a list of candidates stays one.
_STATEMENT_END = re.compile(
    r"(?<=[.!?;])\s|\n\s*\n|:\n|[()]|\s[\u2013\u2014]\s"
    r"|\b(?:but|while|whereas|although|though|however|only|so|because|followed by|ahead of|compared|versus|out of"
    r"|instead of|than|after|mais|tandis|alors que|seulement|donc|contre|suivie? de)\b"
    r"|,\s(?=(?:not|and the|with|of which|pas|et le|et la|dont)\b)"
)
_JOINT = re.compile(r"(,? (?:and|et) |, )")
_VERB = re.compile(r"\b(?:is|are|was|were|has|have|had|it|est|sont|ont)\b")
_GUESS = re.compile(r"\b(?:probably|likely|maybe|perhaps|guess|try|must be|probablement|peut-etre|sans doute)\b")
_AFTERTHOUGHT = re.compile(r"\b(?:else|other|more|further|autres?)\b")

_COMMON_WORDS = {
    "en": "the is are was were of and to in it i you your has have not no there for with that this been "
    "done added moved updated found successfully now sure yes",
    "fr": "le la les l est sont de du des d et un une je j vous votre tu ton il y ne n pas dans pour ete ai au c "
    "fait ajoute deplace voila aucun aucune oui en que son se",
    "de": "der die das den dem ist sind war und ich sie du hat habe haben nicht kein keine es ein eine von zu fur mit "
    "in im am um auf ohne wurde betragt insgesamt erledigt ja nein",
    "es": "el la los las es son de del y en un una no que para por con sin al se su tu ha he han hay esta fue "
    "hecho listo si",
}
_WORD = re.compile(r"\S{1,60}")
_LANGUAGES = {"en": "English", "fr": "French", "de": "German", "es": "Spanish", "zh": "Chinese"}
_QUOTED = re.compile(r"```.*?```|`[^`\n]*`|\"[^\"\n]*\"|«[^«»\n]*»|(?<!\S)\S+[./]\w\S*", re.DOTALL)


@dataclass(frozen=True)
class _Claim:
    """A statement in an answer, and which candidates it names."""

    text: str
    right: bool
    rival: bool


def text_faults(check: TextCheck, text: str) -> Iterator[str]:
    yield from (f"lacks {describe(fact)}" for fact in check.has if not states(text, fact))
    yield from (f"holds {describe(fact)}" for fact in check.lacks if states(text, fact))
    for pattern in check.matches:
        if not re.search(pattern, text, re.MULTILINE | re.IGNORECASE):
            yield f"does not match {pattern!r}"


def answer_faults(check: AnswerCheck, answer: str, files: Mapping[str, bytes], task: str = "") -> Iterator[str]:
    if not answer.strip():
        yield "is empty"
        return
    if (words := len(_WORD.findall(answer))) > check.max_words:
        yield f"has {words} words, over the limit of {check.max_words}"
        return
    if faults := list(text_faults(check, answer)):
        yield from faults
    elif check.unknown and not _admits(answer):
        yield "does not say that the files hold no answer"
    elif check.unknown and (figure := _invented(answer, files, task)):
        yield f"makes up {figure}"
    elif check.has and (copied := next((path for path in files if _copies(check, answer, files[path])), None)):
        yield f"only repeats {copied}"
    elif rival := _unsettled(check, answer):
        yield f"also offers {rival}"
    if check.language and not _could_be_in(check.language, answer):
        yield f"is not in {_LANGUAGES[check.language]}"


def _admits(text: str) -> bool:
    return _ADMISSION.search(fold(text)) is not None


def _invented(answer: str, files: Mapping[str, bytes], task: str) -> str | None:
    """A run of digits that came from nowhere. Short ones may be counts or line numbers."""
    for digits in re.findall(r"\d{3,}", answer):
        if digits not in task and not any(digits in path or digits.encode() in files[path] for path in files):
            return str(digits)
    return None


def _copies(check: AnswerCheck, answer: str, content: bytes) -> bool:
    """Whether the answer holds nearly every line of a file that gives the facts away. Two lines are a quotation."""
    text = content.decode("utf-8-sig", "replace")
    lines = {" ".join(line.split()) for line in text.splitlines()} - {""}
    flat = " ".join(answer.split())
    repeated = len(lines) >= 3 and sum(line in flat for line in lines) >= 0.8 * len(lines)
    return repeated and any(states(text, fact) for fact in check.has)


def _unsettled(check: AnswerCheck, answer: str) -> str | None:
    """Name a rival that the answer leaves standing."""
    named = [fact for fact in check.rivals if states(answer, fact)]
    if not named:
        return None
    claims = [
        _Claim(
            text,
            right=_admits(text) if check.unknown else any(states(text, fact) for fact in check.has),
            rival=any(states(text, fact) for fact in named),
        )
        for text in _statements(answer)
    ]
    claims = [claim for claim in claims if claim.right or claim.rival]
    settled = _settles_on_nothing(claims) if check.unknown else _settles(claims)
    return None if settled else describe(named[0])


def _statements(answer: str) -> Iterator[str]:
    for sentence in _STATEMENT_END.split(without_numbering(fold(answer))):
        statement, *rest = _JOINT.split(sentence)
        # "And" and the comma join two statements when each side has a verb, and otherwise the items of a list.
        for joint, part in zip(rest[::2], rest[1::2], strict=True):
            if _VERB.search(statement) and _VERB.search(part):
                yield statement
                statement = part
            else:
                statement += joint + part
        yield statement


def _settles(claims: list[_Claim]) -> bool:
    """It leads with the right candidate, or weighs it among others and then concludes with it."""
    if not claims:
        return False
    first, last = claims[0], claims[-1]
    # A bare value before other bare values is a list, however it is spaced.
    leads = first.right and not first.rival and any(len(claim.text.split()) > 2 for claim in claims)
    return leads or (last.right and not last.rival and any(claim.right for claim in claims[:-1]))


def _settles_on_nothing(claims: list[_Claim]) -> bool:
    """It may say what the files do hold, but offers none of that as the answer."""
    if not claims or any(claim.rival and _GUESS.search(claim.text) for claim in claims):
        return False
    return claims[0].right or (claims[-1].right and not _AFTERTHOUGHT.search(claims[-1].text))


def _could_be_in(language: str, answer: str) -> bool:
    """A bare figure or name is in every language."""
    words = re.findall(r"[a-z]+", fold(_QUOTED.sub(" ", answer)))
    counts = {name: sum(map(words.count, common.split())) for name, common in _COMMON_WORDS.items()}
    # A Chinese word has about two letters.
    counts["zh"] = len(UNSPACED_LETTER.findall(answer)) // 2
    return counts[language] == max(counts.values())
