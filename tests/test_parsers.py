"""Whatever bytes a parser of ours is given, it returns a value or a clear refusal. And saving habits change nothing."""

from contextlib import suppress
from datetime import date
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from appliance.agent.gate import shell_parser
from appliance.agent.subagents.definitions import load_agent
from appliance.core.config.home import Home
from appliance.core.config.network import split_listen
from appliance.core.config.permission_rule import Rule
from appliance.core.errors import UsageError
from appliance.core.formats.text_encoding import SavedText
from appliance.core.io import host_inputs
from appliance.evals.calibration import read_cases
from appliance.knowledge.memory import fact_file
from appliance.knowledge.skills import read_skills
from appliance.runs import workflows
from appliance.runs.attachments import place_of
from appliance.store.config import load_config
from appliance.tables.table import read_rows
from appliance.tasks.task_file import load_task
from appliance.tools.declared import declared_tool

EXAMPLES = Path(__file__).parent.parent / "examples"
QUICK = settings(
    derandomize=True, database=None, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
CONFIG = '[server]\nlisten = ["wg0:1"]\n[models.a]\nurl = "http://10.0.0.1/v1"\n[routes.r]\npool = ["a"]\n'
FILES = {
    "config.toml": (CONFIG + '[permissions]\ndeny = ["shell(rm *)"]\n', load_config),
    "tasks/t.toml": ((EXAMPLES / "tasks/triage.toml").read_text(), lambda home: load_task(home, "t")[0]),
    "workflows/w.toml": (
        (EXAMPLES / "workflows/digest.toml").read_text(),
        lambda home: workflows.load_workflow(home.workflows, "w"),
    ),
    "tools/t.toml": (
        'description = "d"\ncommand = ["ls", "{a}"]\n[parameters.properties.a]\ntype = "string"\n',
        lambda home: declared_tool(home.tools / "t.toml").spec,
    ),
    "agents/a.md": (
        "---\ndescription: Café\ntools: [grep]\nmode: plan\n---\nOne.\n\nTwo.\n",
        lambda home: load_agent(home.agents, "a").model_dump(exclude={"digest"}),
    ),
    "skills/s/SKILL.md": (
        "---\nname: s\ndescription: Tidy: well\n---\nOne.\nTwo.\n",
        lambda home: read_skills(home.skills),
    ),
    "f.md": (
        "---\ndate: 2026-01-02\nsource: me\nexpires: 2027-03-04\n---\nOne.\nTwo.\n",
        lambda home: fact_file.read("f", (home.config / "f.md").read_bytes(), date.min),
    ),
    "cases.csv": ('question,label\n"A, b?",yes\nC?,no\n', lambda home: read_cases(home.config / "cases.csv", [])),
    "cases.jsonl": (
        '{"question": "A?", "label": "x", "options": ["x", "y"]}\n',
        lambda home: read_cases(home.config / "cases.jsonl", []),
    ),
}
SCRAPS = st.sampled_from([*"\n\0\"'[]{}=:,.-#*&!\\/~ ", "---\n", "1", "true", "[[", "9" * 30]) | st.text(max_size=6)


def reading(name, content, folder):
    (file := folder / name).parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(content)
    return FILES[name][1](Home(folder, folder))


@pytest.mark.parametrize("name", FILES)
def test_a_file_gives_the_same_result_however_it_is_saved(name, tmp_path):
    text = FILES[name][0]
    clean = reading(name, text.encode(), tmp_path)
    for saved in ("\ufeff" + text, text.replace("\n", "\r\n"), text.rstrip(), f"\n{text}\n\n"):
        assert reading(name, saved.encode(), tmp_path) == clean


@pytest.mark.parametrize("name", FILES)
@QUICK
@given(st.lists(st.tuples(st.floats(0, 1), st.integers(0, 8), SCRAPS), min_size=1, max_size=3))
def test_a_mangled_file_is_read_or_refused(name, tmp_path, edits):
    text = FILES[name][0]
    for share, dropped, scrap in edits:
        text = text[: (at := int(share * len(text)))] + scrap + text[at + dropped :]
    with suppress(UsageError):
        reading(name, text.encode(), tmp_path)


@QUICK
@given(st.lists(SCRAPS | st.sampled_from(["..", "wg0", "$(", "rm", ";", "(", ")"])).map("".join))
def test_any_text_is_read_or_refused(text):
    for parse in (Rule.parse, split_listen, read_rows):
        with suppress(ValueError):
            parse(text)
    assert all(command.text is not None for command in shell_parser.parse(text).commands)
    with suppress(UsageError):
        assert Path("/up") in place_of(Path("/up"), text).resolve().parents
    lines = text.encode().split(b"\n")
    assert sum(int(line.split()[0]) for line in host_inputs.grouped(lines).split(b"\n")[:-1]) == sum(
        bool(line.strip()) for line in lines
    )
    assert workflows._filled("<{input}>", {"input": text}) == f"<{text}>"
    saved = SavedText.decode(text.encode())
    assert saved is None or saved.encode() == text.encode()
