"""The environment of runs that name none, and the example that files an inbox."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from appliance.sandbox.mounts import environments
from tests.box import tree
from tests.scripted import shell

EXAMPLES = Path(__file__).parents[1] / "examples"
WRITE_EACH_KIND = """python - <<'END'
import docx, matplotlib.pyplot, openpyxl, reportlab.pdfgen.canvas
openpyxl.Workbook().save("a.xlsx")
docx.Document().save("a.docx")
reportlab.pdfgen.canvas.Canvas("a.pdf").save()
matplotlib.pyplot.bar(["a"], [1])
matplotlib.pyplot.savefig("a.png")
END"""


def make(home, name, *packages):
    """As `environments.add` leaves it, without the seconds that pip takes."""
    folder = home.envs / name
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    environments.fs.save(folder / environments.RECORD, {"packages": list(packages)})
    return folder


def test_with_no_set_up_a_script_writes_documents_and_doctext_reads_them(box):
    script = """python3 - <<'END'
import docx, PIL.Image, pypdf, reportlab.pdfgen.canvas, openpyxl
letter, page = docx.Document(), reportlab.pdfgen.canvas.Canvas("a.pdf")
letter.add_paragraph("Dear Åsa")
letter.save("a.docx")
page.drawString(99, 99, "Total 12.50")
page.save()
END
doctext a.docx a.pdf"""
    box.run(shell(script), shell("doctext gone.pdf"), "Done.")
    assert box.model.results()[0] == "Dear Åsa\nTotal 12.50"
    assert "doctext: gone.pdf: No such file or directory\n[Exit code 1]" in box.model.results()[1]


def test_a_run_that_names_no_environment_gets_the_workbench(box):
    folder = make(box.home, environments.WORKBENCH)
    box.run(shell("python -c 'import sys; print(sys.prefix)'"), "Done.")
    assert str(folder) in box.model.results()[0]


def test_a_named_environment_and_a_project_s_own_come_before_the_workbench(box):
    make(box.home, environments.WORKBENCH)
    named = make(box.home, "data")
    assert environments.for_run(box.home, "data", box.workspace) == named
    box.write({".venv/pyvenv.cfg": ""})
    assert environments.for_run(box.home, None, box.workspace) is None


def test_one_line_says_what_python_holds(box):
    assert "openpyxl" in environments.describe(box.home, None, box.workspace)
    make(box.home, environments.WORKBENCH, "python-docx", "NumPy>=2", "/wheels/odf_tools-1.0-py3-none-any.whl")
    assert environments.describe(box.home, None, box.workspace) == (
        "`python` has python-docx (import docx), numpy, odf_tools. Nothing can be installed."
    )


@pytest.mark.slow
def test_one_command_lets_a_run_write_spreadsheets_word_files_pdfs_and_charts(box):
    assert box.cli("env", "workbench").returncode == 0
    box.run(shell(WRITE_EACH_KIND), "Done.")
    starts = {name: content[:4] for name, content in tree(box.workspace).items()}
    assert starts == {"a.xlsx": b"PK\3\4", "a.docx": b"PK\3\4", "a.pdf": b"%PDF", "a.png": b"\x89PNG"}


def test_the_example_files_an_inbox_and_overwrites_nothing(box):
    box.write({"workflows/inbox.toml": (EXAMPLES / "workflows/inbox.toml").read_text()}, box.home.config)
    older = "papers/bill/2026-02-12 Valley Water - c.txt"
    box.write({"inbox/a.txt": "12 Feb 2026", "inbox/b.txt": "Blurred.", "inbox/c.txt": "2026-02-12", older: "Older."})
    box.model.always(json.dumps({"sender": "../Valley Water", "date": "2026-02-12", "kind": "bill"}))
    box.run(workflow="inbox")
    assert tree(box.workspace) == {
        "papers/bill/2026-02-12 Valley Water - a.txt": b"12 Feb 2026",
        "inbox/b.txt": b"Blurred.",
        "inbox/c.txt": b"2026-02-12",
        older: b"Older.",
    }
