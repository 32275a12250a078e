import json

import pytest

from appliance.agent.citations import holds
from appliance.core.errors import UsageError
from tests.scripted import call

FILES = {
    "boiler.md": "# Boiler\n\nThe boiler is serviced every\nOctober. It costs 120 euros.",
    "bins.txt": "Boiler ash: Friday.",
}
SEARCH = call("search_docs", query="boiler serviced")


def ask(box, *replies, question="When is the boiler serviced?", **options):
    box.model.says(*replies)
    return box.client.wait(box.client.start(question, ask=True, **options).id)


def test_citations_are_checked_corrected_or_marked(box, shelf):
    shelf.sync(FILES)
    cases = {
        'In autumn: "serviced every October" [1].': ("[1].", [("boiler.md", True)]),
        "« Serviced every October. » [2]": ("» [1]", [("boiler.md", True)]),
        "In October [boiler.md].": ("October [1].", [("boiler.md", True)]),
        "In October, says boiler.md.": ("boiler.md.", [("boiler.md", True)]),
        '"serviced every March" [1]': ("[unverified: these words are not in boiler.md]", [("boiler.md", False)]),
        '"It costs 12" [1]': ("not in boiler.md]", [("boiler.md", False)]),
        "In March [7].": ("[unverified: passage 7 was not retrieved].", [(None, False)]),
        "In March [taxes.pdf].": ("[unverified: taxes.pdf was not retrieved].", [(None, False)]),
        'It says "the boiler is never serviced"': ("no passage that was retrieved]", [(None, False)]),
        "In March.": ("[unverified: no source is cited]", []),
        "Not found.": ("Not found.", []),
    }
    for said, (ending, sources) in cases.items():
        run = ask(box, said)
        assert run.answer.endswith(ending), run.answer
        assert [(source.source, source.checked) for source in run.sources] == sources, said


@pytest.mark.parametrize("now", ["The boiler was sold.", pytest.param(None, marks=pytest.mark.slow)])
def test_a_quote_must_be_in_the_file_as_it_is_now(box, shelf, now):
    def answer(_):
        shelf.write({"boiler.md": now}) if now else (shelf.folder / "boiler.md").unlink()
        return '"serviced every October" [1]'

    shelf.sync(FILES)
    run = box.run(SEARCH, answer)
    assert [source.checked for source in run.sources] == [False] and "[unverified" in run.answer


def test_an_agent_cites_what_it_searched_and_the_terminal_shows_the_verdict(box, shelf):
    shelf.sync(FILES)
    run = box.run(
        [SEARCH, call("search_docs", query="ash")], '"Boiler ash: Friday" [2], and `list[9]` is "Do the work."'
    )
    headings = {line for result in box.model.results() for line in result.split("\n") if line.startswith("[")}
    assert sorted(heading[:3] for heading in headings) == ["[1]", "[2]"]
    assert [(source.source, source.line, source.checked) for source in run.sources] == [("bins.txt", 1, True)]
    box.model.says('"every October" [1], "for free" [1]')
    shown = box.cli("ask", "When is the boiler serviced?").stdout
    assert "boiler.md, line 1, Boiler: checked" in shown and "UNVERIFIED, these words are not in boiler.md" in shown


def test_with_nothing_retrieved_the_answer_is_not_found_and_no_model_is_asked(box, shelf):
    shelf.sync(FILES)
    run = ask(box, question="Rhubarb?")
    assert (run.status, run.answer, run.sources, box.model.requests) == ("done", "Not found.", (), [])


def test_an_agent_is_limited_to_its_collections(box, shelf, tmp_path):
    box.write({"pay.txt": "boiler salary"}, tmp_path / "private")
    shelf.configure(f"[collections.private]\npath = {json.dumps(str(tmp_path / 'private'))}")
    box.write({"agents/house.md": "---\ncollections: docs\n---\nHelp."}, box.home.config)
    shelf.sync(FILES)
    box.run(call("search_docs", query="boiler salary"), "Done.", agent="house")
    assert "boiler.md" in box.model.results()[0] and "salary" not in box.model.results()[0]
    with pytest.raises(UsageError, match="may not search private"):
        box.run(agent="house", collections=["private"])


def test_a_rule_that_denies_searching_holds_for_ask_too(box, shelf):
    shelf.configure('[permissions]\ndeny = ["search_docs"]')
    shelf.sync(FILES)
    assert (ask(box).status, box.model.requests) == ("failed", [])


@pytest.mark.parametrize(
    ("quote", "found"),
    [
        ("it\u2019s  DUE", True),
        ("due ... 1,250.50", True),
        ("1,250", False),
        ("250.50", False),
        ("ue on", False),
        ("…", False),
    ],
)
def test_a_quote_may_differ_in_form_but_not_in_substance(quote, found):
    assert holds("It's **due** on\nFriday: 1,250.50.", quote) == found
