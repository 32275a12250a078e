"""Whether a search found anything at all. Its scores cannot tell, since the best is always 1. Pure."""

from collections.abc import Sequence

from appliance.core.knowledge import Passage
from appliance.knowledge.keywords import words

UNRELATED = (
    "The meeting was moved to the following afternoon.",
    "Several kinds of moss grow on the northern slope.",
    "He tuned the violin and began the second movement.",
    "The proof proceeds by induction on the length.",
    "Le gardien a arrêté le ballon à la dernière minute.",
    "Die Fähre legt bei Nebel nicht ab.",
    "El museo exhibe cerámica de la edad del bronce.",
    "Knit two rows, then cast off loosely.",
)
"""How like these a query is shows what its embedder gives to text that has nothing to do with it."""

_SMALL_WORDS = """
    a about after all am an and any are as at be been but by can could did do does for from had has have how i if in is
    it its many me much my no not of on or our s should so that the their there these they this to was we were what
    when where which who whom whose why will with would you your
    au aux avec ce ces cette combien comment dans de des du elle en est et etait il ils je la le les ma mes mon ne nous
    ont ou par pas pour pourquoi quand que quel quelle quelles quels qui quoi sa se ses sont sur t un une vous y
    auf aus bei das dem den der die ein eine einen einer es fur habe hat ich im ist mein meine mit nicht sind und viel
    vom von wann warum welche welcher wer wie wir wird wo zu zum zur
    como con cual cuando cuanto del donde el las lo los mi para por quien su una
    che chi come cosa da dei della di dove e gli mio per qual quale quando quanto
    as com em foi meu minha na nao o onde os quem um uma
    dat een het hoe hoeveel ik met mijn niet op van voor waar wanneer wat zijn
"""
_TELL_NOTHING = frozenset(_SMALL_WORDS.split())
_STEM = 4
_UNLIKE, _LITTLE_ALIKE = 0.18, 0.32
_FEW_WORDS, _FEW_OF_THE_WORDS = 3, 0.45


def likeness(best: float, unrelated: float) -> float:
    """From 0, for a passage no more like the query than unrelated text is, to 1."""
    return (best - unrelated) / max(1 - unrelated, 1e-6)


def telling(query: str) -> list[str]:
    """Its words without those such as `the` and `when`, unless it has no others."""
    every = words(query)
    return [word for word in every if word not in _TELL_NOTHING] or every


def is_unlike(alike: float | None) -> bool:
    """Whether meaning gives no reason to show anything. `alike` is None where it was not used."""
    return alike is None or alike < _UNLIKE


def is_weak(query: str, passages: Sequence[Passage], alike: float | None) -> bool:
    """The nearest passage is little like the query, and none holds much of its wording."""
    if alike is None or alike >= _LITTLE_ALIKE:
        return False
    stems = {word[:_STEM] for word in telling(query)}
    texts = (f"{passage.source} {passage.heading or ''} {passage.text}" for passage in passages)
    enough = min(_FEW_WORDS, _FEW_OF_THE_WORDS * len(stems))
    return all(len(stems & {word[:_STEM] for word in words(text)}) < enough for text in texts)
