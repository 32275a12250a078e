"""Measuring search on questions whose sources are known."""

import unicodedata
from collections.abc import Mapping, Sequence
from math import log2
from pathlib import Path
from statistics import fmean

from appliance.client import Client
from appliance.core.errors import UsageError
from appliance.core.value import Value
from appliance.evals.records import read_records
from appliance.tables.table import read_rows

_MOST_RESULTS = 1000
_COLUMNS = (("question", "query"), ("source", "sources", "file", "path"))

Questions = Mapping[str, set[str]]
"""Each question, with the files that answer it."""


class Measured(Value):
    questions: int
    k: int
    recall: float
    ndcg: float
    missed: tuple[str, ...]
    """Questions with none of their sources among the first k."""
    notice: str | None


def read_questions(file: Path) -> Questions:
    questions: dict[str, set[str]] = {}
    for number, fields in read_records(file, lambda text: enumerate(read_rows(text), 1)):
        question, sources = (next(filter(None, map(fields.get, names)), None) for names in _COLUMNS)
        if not question or not sources:
            raise UsageError(f"{file}: row {number} needs a `question` and a `source`")
        named = sources if isinstance(sources, list) else [sources]
        questions.setdefault(str(question), set()).update(_plain(str(name)) for name in named)
    if not questions:
        raise UsageError(f"{file} holds no question")
    return questions


def _plain(path: str) -> str:
    """One spelling for a path, whether it was typed, or copied on Windows or a Mac."""
    return unicodedata.normalize("NFC", path.strip().replace("\\", "/")).removeprefix("./")


def measure(client: Client, questions: Questions, k: int, collections: Sequence[str], method: str) -> Measured:
    """A file counts once, at the rank of its best passage."""
    roots = {collection.name: collection.path for collection in client.index(collections).collections}
    recalls, gains, notice = {}, [], None
    for question, relevant in questions.items():
        found = client.search(question, max(k, min(3 * k, _MOST_RESULTS)), collections, method)
        files = list(dict.fromkeys((passage.collection, passage.source) for passage in found.results))[:k]
        hits, wanted, notice = [], set(relevant), notice or found.notice
        for name, source in files:
            spellings = {*map(_plain, (source, f"{name}/{source}", f"{roots[name]}/{source}"))} & wanted
            hits.append(bool(spellings))
            wanted -= spellings
        recalls[question] = sum(hits) / len(relevant)
        gains.append(_gain(hits) / _gain([True] * min(k, len(relevant))))
    missed = tuple(question for question, recall in recalls.items() if not recall)
    return Measured(
        questions=len(questions), k=k, recall=fmean(recalls.values()), ndcg=fmean(gains), missed=missed, notice=notice
    )


def _gain(hits: Sequence[bool]) -> float:
    return sum(hit / log2(rank + 1) for rank, hit in enumerate(hits, 1))
