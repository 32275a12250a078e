"""Measure search and `ask` through a daemon, on a set in BEIR's layout (corpus.jsonl, queries.jsonl, qrels.tsv).

The daemon is the one of APPLIANCE_HOME. Each document becomes a Markdown file under --scratch, in a collection named
after the set, so a second run embeds nothing.
"""

import argparse
import csv
import json
import random
import re
import time
from collections import Counter
from pathlib import Path
from typing import Any

from appliance.cli.connect import connected
from appliance.client import Client
from appliance.evals.retrieval import measure
from appliance.knowledge.keywords import plain

_ARTICLES = {"le", "la", "les", "un", "une", "de", "des", "du", "en", "a", "au", "aux", "the", "an", "of", "in"}


def rows(file: Path) -> dict[str, Any]:
    return {row["_id"]: row for row in map(json.loads, file.read_text().splitlines())}


def relevant_files(data: Path) -> dict[str, set[str]]:
    found: dict[str, set[str]] = {}
    for row in csv.DictReader((data / "qrels.tsv").read_text().splitlines(), delimiter="\t"):
        if int(row["score"]) > 0:
            found.setdefault(row["query-id"], set()).add(f"{row['corpus-id']}.md")
    return found


def index(client: Client, data: Path, folder: Path, without: set[str]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for id_, document in rows(data / "corpus.jsonl").items():
        file = folder / f"{id_}.md"
        if file.name in without:
            file.unlink(missing_ok=True)
        elif not file.exists():
            file.write_text(f"# {document['title']}\n\n{document['text']}\n")
    began = time.monotonic()
    client.add_collection(folder.name, str(folder))
    while (status := client.index([folder.name], wait=30)).collections[0].working:
        if status.failure:
            raise SystemExit(status.failure)
    print(f"{status.collections[0].chunks} chunks, with {status.embedder}, after {time.monotonic() - began:.0f} s")


def rank(client: Client, data: Path, options: argparse.Namespace) -> None:
    index(client, data, options.scratch / data.name, set())
    queries, questions = rows(data / "queries.jsonl"), dict[str, set[str]]()
    for id_, files in list(relevant_files(data).items())[:: options.every]:
        questions.setdefault(queries[id_]["text"], set()).update(files)
    for method in options.methods:
        result = measure(client, questions, 10, [data.name], method)
        print(f"{method}: {result.questions} queries, nDCG@10 {result.ndcg:.4f}, recall@10 {result.recall:.4f}")


def agrees(said: str, labelled: str) -> bool:
    """Half or more of the words agree (F1), or the answer holds all of the label's."""
    ours, theirs = ({*re.findall(r"\w+", plain(text))} - _ARTICLES for text in (said, labelled))
    return bool(theirs) and (theirs <= ours or 4 * len(ours & theirs) >= len(ours) + len(theirs))


def ask(client: Client, data: Path, options: argparse.Namespace) -> None:
    queries, labels, relevant = rows(data / "queries.jsonl"), rows(data / "answers.jsonl"), relevant_files(data)
    order = random.Random(options.seed).sample(sorted(relevant), len(relevant))
    removed = {file for id_ in order[: options.removed] for file in relevant[id_]}
    answerable = [id_ for id_ in order[options.removed :] if not relevant[id_] & removed][: options.ask]
    folder = options.scratch / data.name
    index(client, data, folder, removed)
    counts, seconds = Counter[str](), []
    for id_ in (*answerable, *order[: options.removed]):
        run = client.wait(client.start(queries[id_]["text"], ask=True, collections=[data.name]).id)
        said, group = (run.answer or "").split("\n")[0], "present" if id_ in answerable else "removed"
        checked = [source for source in run.sources if source.checked]
        texts = {source: " ".join((folder / str(source.source)).read_text().split()) for source in checked}
        verdicts = {
            "questions": True,
            "right answer": any(agrees(said, label) for label in labels[id_]["answers"]),
            "right source": any(source.source in relevant[id_] for source in checked),
            "not found": said == "Not found.",
            "failed run": run.status != "done",
            "marked unverified": len(checked) < len(run.sources),
            "checked, yet not in the file": any((source.quote or "") not in texts[source] for source in checked),
        }
        counts.update({f"{group}: {name}": int(holds) for name, holds in verdicts.items()})
        seconds.append(run.seconds)
        print(json.dumps([group, queries[id_]["text"], said, labels[id_]["answers"]], ensure_ascii=False), flush=True)
    print(*(f"{name}: {count}" for name, count in counts.items()), sep="\n")
    print(f"median {sorted(seconds)[len(seconds) // 2]:.1f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--scratch", type=lambda text: Path(text).resolve(), required=True)
    parser.add_argument("--methods", nargs="*", default=["keywords", "meaning", "fused"])
    parser.add_argument("--every", type=int, default=1, help="take every Nth query")
    parser.add_argument("--ask", type=int, default=0, help="ask this many questions instead; needs answers.jsonl")
    parser.add_argument("--removed", type=int, default=30, help="and this many whose document is taken away")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with connected() as client:
        (ask if options.ask else rank)(client, options.data.resolve(), options)


if __name__ == "__main__":
    main()
