import json
import os
import signal
import unicodedata

import psutil
import pytest

from appliance.core.errors import NotFoundError, UsageError
from tests.box import until
from tests.documents import samples


def readers():
    children = psutil.Process().children()
    return [child for child in children if child.status() != "zombie" and "reading.reader" in str(child.cmdline())]


def test_adds_edits_renames_and_deletes_show_by_themselves(box, shelf):
    shelf.sync({"a.txt": "walnut"})
    until(lambda: shelf.current().watched)
    shelf.write({"new/deep/b.md": "hazel", "a.txt": "pecan"})
    until(lambda: (shelf.sources("hazel"), shelf.sources("pecan")) == (["new/deep/b.md"], ["a.txt"]))
    assert shelf.sources("walnut") == []
    (shelf.folder / "new").rename(shelf.folder / "moved")
    (shelf.folder / "a.txt").unlink()
    until(lambda: shelf.sources("hazel pecan") == ["moved/deep/b.md"])
    shelf.write({"moved/.gitignore": "deep/"})
    until(lambda: shelf.sources("hazel") == [])


def test_changes_made_while_the_daemon_was_down_are_caught_even_with_the_old_size_and_date(box, shelf):
    shelf.sync({"a.txt": "walnut", "b.txt": "hazel"})
    box.stop()
    before = (shelf.folder / "a.txt").stat()
    shelf.write({"a.txt": "almond"})
    os.utime(shelf.folder / "a.txt", ns=(before.st_atime_ns, before.st_mtime_ns))
    (shelf.folder / "b.txt").unlink()
    shelf.current()
    assert (shelf.sources("almond"), shelf.sources("walnut hazel")) == (["a.txt"], [])


def test_a_folder_that_is_gone_or_unmounted_is_reported_and_keeps_its_index(box, shelf, tmp_path):
    shelf.sync({"a.txt": "walnut"})
    shelf.folder.rename(tmp_path / "away")
    assert "No such file" in shelf.sync().problem
    shelf.folder.mkdir()
    status = shelf.sync()
    assert status.state == "unavailable" and "mounted" in status.problem and shelf.sources("walnut") == ["a.txt"]
    assert box.cli("index", "sync").returncode == 1
    shelf.folder.rmdir()
    (tmp_path / "away").rename(shelf.folder)
    (shelf.folder / "a.txt").unlink()
    assert (shelf.sync().state, shelf.sources("walnut")) == ("current", [])


def test_a_hung_folder_is_reported_blocks_nothing_and_recovers(box, shelf):
    shelf.configure("[index]\nhung_seconds = 3")
    shelf.sync({"a.txt": "walnut"})
    until(lambda: shelf.current().watched)
    readers()[0].send_signal(signal.SIGSTOP)
    box.client.sync()
    assert shelf.sources("walnut") == ["a.txt"]
    assert "hung" in until(lambda: box.client.index().collections[0].problem)
    assert shelf.sync().state == "current" and shelf.sources("walnut") == ["a.txt"]


def test_only_what_should_be_is_indexed_and_failures_stop_nothing(box, shelf, tmp_path):
    rules = '[index]\nfile_mb = 1\n[permissions]\ndeny = ["read_file(private/**)"]'
    shelf.configure(rules, collection='exclude = ["*.LOG"]')
    (tmp_path / "outside.txt").write_text("walnut")
    (shelf.folder / "link.txt").symlink_to(tmp_path / "outside.txt")
    os.mkfifo(shelf.folder / "pipe.txt")
    left_out = [".env", "app/.ENV.local", ".ssh/config", "private/a.txt", "x.log", "build/a.txt", ".git/config"]
    kept = ["a.txt", "build.txt", "sub/keep.tmp.md", os.fsdecode(b"caf\xe9.txt")]
    others = {"film.MP4": "walnut", "scan.pdf": samples.pdf(""), "bad.docx": "walnut", "big.txt": "walnut " * 200_000}
    ignores = {".gitignore": "\ufeffbuild/\r\n*.tmp.md\r\n!\r\n", "sub/.ignore": "!keep.*", "sub/a.tmp.md": "walnut"}
    status = shelf.sync(dict.fromkeys(left_out + kept, "walnut") | others | ignores)
    assert sorted(shelf.sources("walnut")) == ["a.txt", "build.txt", "caf\\xe9.txt", "sub/keep.tmp.md"]
    causes = {failure.source: failure.cause.partition(":")[0] for failure in status.failures}
    assert (causes, status.unread) == ({"bad.docx": "damaged", "big.txt": "too large", "scan.pdf": "no text"}, 1)


def test_a_folder_that_holds_the_appliances_home_leaves_it_out(box, shelf, tmp_path):
    box.write({"memory/a.md": "walnut"}, box.home.config)
    shelf.write({"b.txt": "walnut"})
    shelf.folder = tmp_path
    shelf.configure()
    shelf.sync()
    assert shelf.sources("walnut listen") == ["docs/b.txt"]


def test_any_text_is_a_query_and_spelling_hides_no_match(shelf):
    decomposed = unicodedata.normalize("NFD", "L\u2019été, le cœur de l'hôtel")
    shelf.sync({"fr.txt": decomposed, "en.txt": "The Wi-Fi \ufb01lter", "zh.txt": "锅炉在地下室", "other.txt": "l d"})
    for query, source in [("ete", "fr"), ("d'HÔTEL", "fr"), ("coeur", "fr"), ("wifi", "en"), ("filters", "en")]:
        assert shelf.sources(query) == [f"{source}.txt"], query
    assert shelf.sources("锅炉") == ["zh.txt"]
    for query in ["", " ", '"', "NOT AND OR", "a:b*", "NEAR(", "\0", "\udc80", "-", "^ 🙂", "z " * 40_000]:
        assert shelf.sources(query) == [], query


def test_common_words_still_count_when_there_are_too_many_to_score_every_match(shelf, monkeypatch):
    monkeypatch.setattr("appliance.knowledge.lookup.MOST_SCORED", 5)
    files = {f"{n}.txt": "the pump" if n < 8 else "the tap" for n in range(20)}
    shelf.sync(files | {"a.txt": "the walnut tap", "b.txt": "the walnut pump"})
    assert shelf.sources("the walnut pump")[:2] == ["b.txt", "a.txt"]


def test_a_damaged_index_is_rebuilt(box, shelf):
    shelf.sync({"a.txt": "walnut"})
    box.stop()
    box.home.index.write_bytes(b"nonsense" * 1000)
    shelf.current()
    assert shelf.sources("walnut") == ["a.txt"] and box.home.index.stat().st_mode & 0o77 == 0


def test_collections_are_added_measured_and_removed_from_the_command_line(box, shelf, tmp_path):
    shelf.sync({"a.txt": "walnut"})
    box.write({"b.md": "walnut cake", "c.md": "cake tin", "d.txt": "walnut"}, tmp_path / "more")
    assert box.cli("index", "add", "more", tmp_path / "more", "--include", "*.md").returncode == 0
    assert box.cli("index", "sync").returncode == 0
    found = json.loads(box.cli("search", "walnut", "--collection", "more", "--json").stdout)["results"]
    assert [(each["source"], each["text"]) for each in found] == [("b.md", "walnut cake")]
    box.write({"q.csv": "\ufeffQuestion;Source\r\ncake tin;b.md\r\n\r\nrhubarb;c.md\r\n"})
    measured = json.loads(box.cli("index", "eval", "q.csv", "--json").stdout)
    assert (measured["recall"], round(measured["ndcg"], 3), measured["missed"]) == (0.5, 0.315, ["rhubarb"])
    for name, folder in (("none", tmp_path / "none"), ("home", box.home.config), ("docs", tmp_path), ("a/b", tmp_path)):
        with pytest.raises(UsageError):
            box.client.add_collection(name, str(folder))
    box.client.remove_collection("more")
    assert shelf.sources("walnut") == ["a.txt"] and "more" not in box.home.config_file.read_text()
    with pytest.raises(NotFoundError):
        shelf.sources("walnut", collections=["more"])


def test_past_runs_are_searched_by_those_who_may_see_them(box):
    run = box.run("The valve is in the cellar.", task="Where is the stopcock?")
    box.run("Nothing.")
    assert [each.source for each in box.client.search("stopcock cellar", runs=True).results] == [run.id]
    key = box.cli("keys", "add", "guest", "--scope", "run").stdout.strip()
    assert box.http("POST", "/v1/search", key, json={"query": "stopcock", "runs": True}).json()["results"] == []
    assert box.http("POST", "/v1/index", key, json={"name": "x", "path": "/srv"}).status_code == 403
