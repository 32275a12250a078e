"""The page's own routes, where no browser is needed."""

import math
from contextlib import closing

from appliance.store.database import open_database
from appliance.store.log import EventLog
from appliance.store.writer import Writer
from scripts import page_types
from tests.scripted import call, shell


def test_a_person_is_sent_only_their_own(box):
    box.configure("[people.guest]")
    run, key = box.run("A surprise.", task="The present"), box.key("run", "approve", person="guest")
    paths = (f"/v1/live?run={run.id}", "/v1/history?query=surprise", "/v1/usage", "/v1/devices", "/v1/doctor")
    for path, owners in zip(paths, ("A surprise.", run.id, "tokens", "owner", str(box.workspace)), strict=True):
        assert owners in box.http("GET", path).text
        assert owners not in box.http("GET", path, key).raise_for_status().text
    assert box.http("DELETE", "/v1/devices?name=owner", key).status_code == 404
    assert box.http("DELETE", "/v1/devices?name=owner", box.key("approve")).status_code == 403


def test_history_goes_by_the_latest_activity_a_page_at_a_time(box):
    first, second = box.run("One."), box.run("Two.")
    box.run("Three.", continues=first.id)
    page = box.http("GET", "/v1/history?limit=1").json()
    assert ([run["id"] for run in page["runs"]], page["more"]) == ([first.id], True)
    page = box.http("GET", "/v1/history", params={"before": page["runs"][0]["updated"]}).json()
    assert ([run["id"] for run in page["runs"]], page["more"]) == ([second.id], False)


def test_a_search_takes_its_words_from_a_given_title_and_from_what_was_said(box):
    named, other = box.run("Leek soup."), box.run("Tax on soup.")
    box.http("POST", f"/v1/runs/{named.id}/label", json={"title": "Müller (tax)"})
    for query, runs in {"mull": [named], "tax sou": [named, other], "muller leek": [named], "muller pie": []}.items():
        found = box.http("GET", "/v1/history", params={"query": query}).json()["runs"]
        assert [run["id"] for run in found] == [run.id for run in runs]


def test_usage_adds_up_the_messages_and_tokens_of_all_runs(box):
    first, second = box.run("One."), box.run("Two.")
    first = box.run("Three.", continues=first.id)
    days = box.http("GET", "/v1/usage").json()["days"]
    assert sum(day["messages"] for day in days) == 3
    assert sum(day["tokens"] for day in days) == first.usage.completion_tokens + second.usage.completion_tokens


def test_a_review_tells_what_a_patch_cannot(box):
    box.write({"a.txt": "a\n", "wide.txt": "one\n".encode("utf-16")})
    commands = "mv a.txt b.txt; chmod +x b.txt; printf '\\0\\1\\2' > c.bin; seq -f %0500g 2100 > d.txt"
    wide = "printf 'two\\n' | iconv -t UTF-16 > wide.txt"
    run = box.run(shell(f"{commands}; {wide}"), call("remember", name="bins", text="Friday"), "Done.", mode="review")
    fact, *items = box.http("GET", f"/v1/runs/{run.id}/review").json()["items"]
    assert not any(item["only_moved"] for item in items)

    def difference(path):
        return box.http("GET", f"/v1/runs/{run.id}/review/diff", params={"path": path}).json()

    assert "+Friday" in difference(fact["path"])["lines"]
    assert difference("wide.txt")["lines"][1:] == ["-one", "+two"]
    assert difference("c.bin")["notes"] == ["binary file added: c.bin (3 bytes)"]
    assert difference("d.txt")["too_long"]


def test_the_pages_types_are_those_of_the_schema(box):
    assert page_types.types_of(box) == page_types.TYPES.read_text(), "run `python -m scripts.page_types`"


def test_editing_a_message_drops_the_files_of_those_after_it(box, tmp_path):
    box.write({"first.txt": "1", "second.txt": "2"}, tmp_path)
    run = box.run("One.", workspace=None, files=[tmp_path / "first.txt"])
    box.run("Two.", continues=run.id, files=[tmp_path / "second.txt"])
    box.run(shell("ls"), "Listed.", continues=run.id, replaces=1)
    assert box.model.results()[0].split() == ["first.txt"]


def test_a_pinned_conversation_is_not_deleted_for_its_age(box):
    pinned, other = box.run("One."), box.run("Two.")
    box.http("POST", f"/v1/runs/{pinned.id}/label", json={"pinned": True})
    box.stop()
    with closing(open_database(box.home.database)) as db, closing(Writer(box.home.database)) as writer:
        assert EventLog(db, writer).stale(math.inf) == [other.id]


def test_a_title_given_to_a_run_under_another_is_deleted_with_that(box):
    box.write({"agents/scout.md": "---\ndescription: Looks.\n---\nLook."}, box.home.config)
    run = box.run(call("delegate", agent="scout", goal="Look."), "Seen.", "Done.")
    with closing(open_database(box.home.database)) as db:
        (child,) = db.execute("SELECT id FROM runs WHERE parent = ?", (run.id,)).fetchone()
        box.http("POST", f"/v1/runs/{child}/label", json={"title": "Private"}).raise_for_status()
        box.client.delete(run.id)
        assert db.table("labels").count == 0
