import re
from pathlib import Path

import pytest

from appliance.core.config import Config
from appliance.core.documents import parse_toml
from appliance.tools.declared import declared_tool
from scripts.reference import pages

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(language, first_line=""):
    found = (re.findall(rf"```{language}\n({first_line}.*?)```", page.read_text(), re.DOTALL) for page in PAGES)
    return [block for page in found for block in page]


def test_the_references_match_the_code():
    for page, text in pages().items():
        assert page.read_text() == text, "run scripts/reference.py"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text()):
        assert (page.parent / target).exists(), target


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
