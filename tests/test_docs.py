import json
import re
import shlex
import subprocess
from pathlib import Path

import pytest
import typer.main

from appliance.agent.subagents.definitions import load_agent
from appliance.cli.main import app
from appliance.cli.task_running import run_task
from appliance.core.config.schema import Config
from appliance.core.formats.parsing import parse_toml
from appliance.tools.declared import declared_tool
from appliance.tools.toolbox import tool_names, toolbox
from scripts.reference import pages
from scripts.reference_tables import described_tools
from tests.box import tree
from tests.scripted import call

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def blocks(language, first_line=""):
    found = (re.findall(rf"```{language}\n({first_line}.*?)```", page.read_text(), re.DOTALL) for page in PAGES)
    return [block for page in found for block in page]


def test_the_references_match_the_code():
    for page, text in pages().items():
        assert page.read_text() == text, "run scripts/reference.py"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, section in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if section:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text().lower())
            assert section in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings], (path, section)


def test_the_index_lists_every_guide_and_reference():
    index = (ROOT / "docs/README.md").read_text()
    listed = [str(page.relative_to(ROOT / "docs")) for page in PAGES if page.parent.name in ("guides", "reference")]
    assert [page for page in listed if f"({page})" not in index] == []


def test_the_reference_describes_every_tool(tmp_path):
    assert {tool.spec.name for tool in described_tools()} == set(tool_names(toolbox(tmp_path)))


def test_the_examples_of_config_and_tools_are_valid(tmp_path):
    configs, (tool,) = blocks("toml", "# config.toml"), blocks("toml", "# tools/")
    assert configs and all(parse_toml(Config, text.encode(), "example") != Config() for text in configs)
    (tmp_path / "example.toml").write_text(tool)
    assert declared_tool(tmp_path / "example.toml").reads_only


def test_the_python_example_runs(box, monkeypatch, capsys):
    box.home.config_file.write_text(box.home.config_file.read_text().replace("files =", "notes ="))
    box.start()
    monkeypatch.setenv("APPLIANCE_HOME", str(box.home.data))
    (example,) = blocks("python", "from appliance.client")
    exec(example, {})
    assert capsys.readouterr().out.endswith("Done.\n")


def test_every_command_in_the_docs_is_one_that_exists():
    lines = [line for block in blocks("sh") for line in block.splitlines() if line.startswith("appliance ")]
    assert len(lines) > 20
    for line in " && ".join(lines).split(" && "):
        command, words = typer.main.get_command(app), shlex.split(re.split(r" [|>] ", line)[0], comments=True)[1:]
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        command.make_context("appliance", words)


def test_the_readmes_commands_run(box, examples):
    box.configure('[embedding]\nmodel = "absent"')
    box.write({"inbox/bill.txt": "Brightline Mobile\n2025-03-08\nNow payable 181.89"}, folder := box.workspace / "heap")
    fields = {"sender": "Brightline Mobile", "date": "2025-03-08", "kind": "bill", "total": "181.89", "due_date": None}
    steps = [
        call("ask_each", files="inbox/*", fields={"sender": "Who sent it", "date": "Its day"}),
        call("move_each", table="/tmp/each.csv", destination="{sender}/{date} {name}"),
        "Filed.",
        call("query_docs", sql="select sum(total) from papers"),
        "181.89",
    ]
    box.model.always(lambda request: steps.pop(0) if "tools" in request else json.dumps(fields))
    environment, shown = box.environment | {"PATH": f"{ROOT / '.venv/bin'}:/usr/bin:/bin"}, ""
    for line in re.findall(r"(?m)^\$ (.*)", (ROOT / "README.md").read_text()):
        command = re.sub(r"(?<= )[0-9a-f]{12}$", lambda _: box.client.runs()[0].id, line)
        done = subprocess.run(["bash", "-ec", command], cwd=folder, env=environment, input=b"", capture_output=True)
        assert done.returncode in (0, 3), done.stderr
        shown += (done.stdout + done.stderr).decode()
    expected = ("to Brightline Mobile/2025-03-08 bill.txt", "Applied.", "Undone.", "papers: inbox/bill.txt, line")
    assert [text for text in expected if text not in shown] == []


@pytest.fixture
def examples(box):
    box.home.config_file.write_text(box.home.config_file.read_text().replace("files =", "reports ="))
    box.write(tree(ROOT / "examples/reports"))
    box.write({name: text for name, text in tree(ROOT / "examples").items() if name.endswith(".toml")}, box.home.config)
    box.start()


def stand_in(folder, monkeypatch, **programs):
    """For programs that read this machine's own logs and disks."""
    for name, script in programs.items():
        (folder / name).write_text(f"#!/bin/sh\n{script}\n")
        (folder / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}:/usr/bin:/bin:{ROOT / '.venv/bin'}")


def test_the_task_workflow_and_agent_in_the_docs_run(box, examples, tmp_path, monkeypatch):
    stand_in(tmp_path, monkeypatch, journalctl="echo backup finished")
    for block in (*blocks("toml", "# tasks/"), *blocks("toml", "# workflows/")):
        box.write({block.split()[1]: block}, box.home.config)
    box.write({"agents/a.md": blocks("markdown", "---\ndescription: Writes")[0]}, box.home.config)
    assert run_task(box.home, "backup")["outcome"] == "passed" and load_agent(box.home.agents, "a").max_steps == 20
    box.write({"notes/a.txt": "Pay the gas bill."})
    box.model.always("A bill is due.")
    assert [change.path for change in box.run(workflow="notes").changes] == ["gists.json"]


@pytest.mark.slow
def test_the_shipped_examples_run_and_their_checks_can_fail(box, examples, tmp_path, monkeypatch):
    monkeypatch.setenv("APPLIANCE_HOME", str(box.home.data))
    box.model.always("Groceries took 129.05.")
    assert [run_task(box.home, name)["outcome"] for name in ("spending", "memory-audit")] == ["passed"] * 2
    assert "| Total | 279.30 |" in (box.workspace / "spending.md").read_text()
    box.write({"spending.py": (box.workspace / "spending.py").read_text().replace("+=", "=")})
    assert run_task(box.home, "spending")["outcome"] == "failed"

    box.model.always("symptom")
    for passed, code, word, verdict in (
        ("true", 0, "late", "false alarm"),
        ("true", 0, "failed", "not enough evidence"),
        ("false", 8, "late", "cause found"),
        ("true", 2, "late", None),
    ):
        smart = f"""echo '{{"smart_status": {{"passed": {passed}}}}}'; exit {code}"""
        stand_in(tmp_path, monkeypatch, journalctl=f"seq -f 'cron[%g]: {word}' 9", sudo=smart, df="echo / 40%")
        assert run_task(box.home, "triage")["verdict"] == verdict

    box.model.always(lambda body: "today" if "To do" in body["messages"][-1]["content"] else '["Call the plumber."]')
    assert "- Call the" in box.run(workflow="digest").answer
