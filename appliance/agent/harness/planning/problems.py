"""Which tasks are short enough for a plan, and which files the model is shown for them."""

import re
from collections import Counter
from collections.abc import Sequence
from posixpath import basename, dirname, splitext

from appliance.agent import language
from appliance.agent.context.survey import Lines, Look, Survey, show, spell
from appliance.agent.context.word_overlap import names, names_a_file, stems
from appliance.agent.harness.planning.judging import Problem
from appliance.agent.harness.planning.plans import Plan, Verb
from appliance.core.events import Briefed

_MOST_FILES = 40
_MOST_SHOWN = 10
_LONGEST_TASK = 600
_LONGEST_FILE = 900
"""Characters. To change a longer file, the model would spend minutes on writing it out."""
_MOST_TABLE_LINES = 11
"""More rows than this are for a query."""
_ROOM = 1800
_TEXT_ENDINGS = re.compile(r"(?i)(?:|\.(?:txt|md|[ct]sv|json|ya?ml|toml|ini|conf|cfg|log|py|sh|js|html?|list))")
_MEDIA = re.compile(r"(?i)\.(?:jpe?g|png|gif|heic|tiff?|webp|pdf|mp[34]|m4a|wav|flac|mov|mkv|avi)\Z")
_FEWEST_WORDS = 3
_NAME = re.compile(r"(?<=\w )[A-ZÀ-Þ]\w+")
"""A capitalised word inside a sentence, which another file may say more about."""
_TEST = re.compile(r"(?i)(?:test|check)(?:[_-].*)?\.(?:py|sh)|.*[_-]test\.(?:py|sh)")


async def show_neighbours(found: Survey, task: str, look: Look) -> None:
    """Add the short files that a second step may need. Any other would only mislead a small model."""
    sizes = found.listing.sizes
    short = [path for path, size in sizes.items() if 0 < size <= _LONGEST_FILE and path not in found.shown]
    others = Survey(found.listing)
    for path in short if len(sizes) <= _MOST_FILES else ():
        if _TEXT_ENDINGS.fullmatch(splitext(path)[1]):
            await show(others, task, look, [path], _LONGEST_FILE)
    asked = _telling(task)
    read = " ".join(map(spell, found.shown.values()))
    led_to = asked | _telling(read)
    sought = asked | _telling(" ".join(_NAME.findall(read)))
    fitting = [
        path
        for path, lines in others.shown.items()
        if _telling(splitext(path)[0], least=3) & (led_to | stems(task)) or _telling(spell(lines)) & sought
    ]
    if not fitting and not found.shown:
        fitting = list(others.shown)
    together = [*found.shown, *fitting]
    if len(together) <= _MOST_SHOWN and sum(sizes.get(path, 0) for path in together) <= _ROOM:
        found.shown |= {path: others.shown[path] for path in fitting}
        found.seen |= {path: digest for path, digest in others.seen.items() if path in fitting}


def _telling(text: str, least: int = 4) -> set[str]:
    return {word for word in stems(text) if len(word) >= least or not word.isascii()}


def short_problem(task: str, brief: Briefed) -> Problem | None:
    """None if the task needs more than a look at a few short files."""
    files = [path for path in brief.listing if not path.endswith("/")]
    if not 0 < len(files) <= _MOST_FILES or len(task) > _LONGEST_TASK or any("\n" in path for path in files):
        return None
    texts = {path: "".join(f"{line}\n" for line in lines.values()) for path, lines in brief.shown.items()}
    if (
        language.is_for_later(task, texts.values())
        or language.speaks_of_reminding(task)
        or language.speaks_of_memory(task)
    ):
        return None
    for path, lines in brief.shown.items():
        is_long = 0 in lines or len(texts[path]) > _LONGEST_FILE or is_long_table(path, lines)
        if is_long or re.search("(?m)^`", texts[path]):
            return None
    # A photo with next to no text in it is known by its name alone.
    texts = {path: text for path, text in texts.items() if len(stems(text)) >= _FEWEST_WORDS or not _MEDIA.search(path)}
    is_about_files = bool(_telling(task) & stems(" ".join([*brief.listing, *texts.values()])))
    is_about_files |= names_a_file(task, brief.listing) or language.asks_to_delete(task)
    if not is_about_files or sum(map(len, texts.values())) > 2 * _ROOM:
        return None
    # A question may be about every paper in a folder, and a few of them would give a wrong total.
    kinds = Counter(_kind(path) for path in texts if dirname(path))
    if language.only_asks(task) and any(kinds[_kind(path)] > 1 for path in files if path not in texts):
        return None
    return Problem(task, brief.listing, texts)


def _kind(path: str) -> tuple[str, str]:
    return dirname(path), splitext(path)[1]


def in_dispute(plans: Sequence[Plan], problem: Problem) -> list[str]:
    """The files or lines that these plans were about. The next plan is made to go over them one by one.

    For a question about a table, so are the first plans, which would otherwise both stop at one fitting row.
    """
    actions = [action for plan in plans for action in plan.actions if problem.has(action.path)]
    folders = {dirname(action.path) for action in actions if action.verb != "WRITE"}
    edited = {action.path for action in actions if action.verb == "WRITE"} & problem.texts.keys()
    is_question = not actions if plans else language.only_asks(problem.task)
    tables = [path for path in problem.texts if is_table(path)] if is_question else []
    items = [path for path in problem.listing if dirname(path) in folders and not path.endswith("/")]
    if not items and len(paths := [*edited, *tables]) == 1:
        items = [line for line in problem.texts[paths[0]].splitlines()[is_table(paths[0]) :] if line.strip()]
    return items if len(items) <= _MOST_TABLE_LINES else []


def mistaken_verbs(plans: Sequence[Plan], problem: Problem) -> set[Verb]:
    """The forms that these plans took for others. The next plan is made to do without them."""
    mistaken: set[Verb] = set()
    for action in (action for plan in plans for action in plan.actions):
        if action.verb == "DELETE" and not problem.has(action.path):
            mistaken.add("DELETE")  # It meant to remove a line.
        elif action.verb == "MOVE" and {action.path, action.destination} <= problem.texts.keys():
            mistaken |= {"MOVE", "COPY"}  # It meant to move a line.
        elif action.verb == "WRITE" and _MEDIA.search(action.path):
            mistaken.add("WRITE")  # It meant to rename the file.
            if not language.speaks_of_copying(problem.task):
                mistaken.add("COPY")
    return mistaken


def is_table(path: str) -> bool:
    return path.lower().endswith((".csv", ".tsv"))


def is_long_table(path: str, lines: Lines) -> bool:
    return is_table(path) and (0 in lines or len(lines) > _MOST_TABLE_LINES)


def failing_test(problem: Problem) -> tuple[list[str], list[str]] | None:
    """For a task that asks for a repair against one test: its command, and the files that may be at fault."""
    tests = [path for path in problem.texts if _TEST.fullmatch(basename(path))]
    tests = [path for path in tests if names(problem.task, path)] or tests
    if len(tests) != 1 or not language.speaks_of_repair(problem.task) or language.only_asks(problem.task):
        return None
    test, text = tests[0], problem.texts[tests[0]]
    sources = [path for path in problem.texts if path != test and path.endswith((".py", ".sh"))]
    sources = [path for path in sources if splitext(basename(path))[0] in text]
    if not sources:
        return None
    if test.endswith(".sh"):
        return ["bash", "--", test], sources
    if "unittest" in text:
        return ["python", "-B", "-m", "unittest", test], sources
    # Functions that are written for pytest would not be called by running their file.
    functions = "; ".join(f"names[{name!r}]()" for name in re.findall(r"(?m)^def (test\w*)\(\)", text))
    if functions:
        opening = f"import runpy, sys; sys.path.insert(0, {dirname(test)!r}); names = runpy.run_path({test!r})"
        return ["python", "-B", "-c", f"{opening}; {functions}"], sources
    return ["python", "-B", "--", test], sources
