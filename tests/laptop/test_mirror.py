"""The box's copy of a laptop's folder."""

import os
import time

import httpx2
import pytest

from appliance.changes import transfer
from appliance.client import ApplianceError
from appliance.runs import mirrors
from tests.sandbox.box import git, read_tree

NAME = "0" * 32


@pytest.fixture
def traffic(laptop, monkeypatch):
    """The body of each request. A function in `drops` loses an answer, by returning True."""
    bodies, drops, real = [], [], httpx2.Client.send

    def send(self, request, **options):
        bodies.append((request.url.path, request.read()))
        response = real(self, request, **options)
        if any(drop(request) for drop in drops):
            raise httpx2.ReadError("dropped")
        return response

    monkeypatch.setattr(httpx2.Client, "send", send)
    monkeypatch.setattr("appliance.client.link.time.sleep", lambda _: None)
    return bodies, drops


def contents(bodies):
    return [part for path, body in bodies if path.endswith("/contents") for _, part in transfer.unpack(body)]


def test_modes_links_history_and_instructions_come_along_and_credentials_do_not(box, laptop):
    laptop.write({"go.sh": "echo went", "AGENTS.md": "Be terse.", ".gitignore": "*.log\n", "a.log": "", ".env": "K=1"})
    (laptop.folder / "go.sh").chmod(0o755)
    (laptop.folder / "link").symlink_to("go.sh")
    git(laptop.folder, "init", "-q")
    git(laptop.folder, "remote", "add", "origin", "https://me:hunter2@example.org/r")
    git(laptop.folder, "add", "go.sh", "link", "AGENTS.md", ".gitignore")
    git(laptop.folder, "commit", "-qm", "First")
    laptop.run("./link; git log --format=%s; git status --short; touch .git/x")
    assert box.model.results()[0].startswith("went\nFirst\ntouch: ") and "Be terse." in str(box.model.requests[0])
    assert laptop.sent() == {"go.sh", "link", "AGENTS.md", ".gitignore"}
    assert not any(b"hunter2" in file.read_bytes() for file in box.home.mirrors.rglob("*") if file.is_file())
    assert "4 files" in laptop.said[0] and ".env" in laptop.said[0] and "a.log" in laptop.said[0]


def test_a_linked_worktree_arrives_with_its_history(box, laptop, tmp_path):
    box.write({"a": "1"}, main := tmp_path / "main")
    for command in ("init -q", "add a", "commit -qm First", f"worktree add -q -b side {laptop.folder}"):
        git(main, *command.split())
    laptop.run("git log --format=%s; git branch --show-current; git status --short")
    assert box.model.results() == ["First\nside"]


def test_only_what_changed_is_sent_and_the_mirror_follows_every_kind_of_change(laptop, traffic):
    odd = os.fsdecode(b"caf\xe9")
    laptop.write(
        {"same": "same", "edit": "old", "move": "moving", "d/e/gone": "g", "turns": "t", "empty": "", odd: "o"}
    )
    laptop.run()
    traffic[0].clear()
    laptop.run()
    assert [path.split("/")[-1] for path, _ in traffic[0] if "mirrors" in path] == ["compare"] and len(laptop.said) == 1
    script = "echo new > edit; mv move moved; cp same twin; rm -r d turns; mkdir turns; ln -s same d; chmod 444 same"
    assert os.system(f"cd {laptop.folder} && {script}") == 0
    laptop.run()
    assert contents(traffic[0]) == [b"new\n"] and read_tree(laptop.mirror()) == laptop.tree()


def test_a_dropped_link_and_a_killed_client_both_resume_within_a_file(laptop, traffic, monkeypatch):
    bodies, drops = traffic
    monkeypatch.setattr(transfer, "BATCH_BYTES", 1000)
    laptop.write({"large": os.urandom(5000)})

    def drop(request):
        if len(contents(bodies)) == 3:
            raise KeyboardInterrupt
        return request.method == "PUT" and len(contents(bodies)) == 1

    drops.append(drop)
    with pytest.raises(KeyboardInterrupt):
        laptop.run()
    drops.clear()
    laptop.run()
    assert len(contents(bodies)) == 6 and read_tree(laptop.mirror()) == laptop.tree()


def test_a_crash_of_the_box_during_an_update_is_mended_by_the_next(laptop):
    laptop.write({"a": "1", "b": "2"})
    laptop.run()
    (laptop.mirror().parent.parent / "listing.json").unlink()
    (laptop.mirror() / "a").rename(laptop.mirror() / "stray")
    laptop.run()
    assert read_tree(laptop.mirror()) == laptop.tree()


def test_an_unused_mirror_expires_and_its_conversation_can_still_go_on(box, laptop):
    laptop.write({"a": "1"})
    run = laptop.run("echo 2 > a", mode="auto")
    mirrors.drop_unused(box.home, 30, ())
    os.utime(laptop.mirror().parent.parent / "about.json", (0, time.time() - 31 * 86_400))
    mirrors.drop_unused(box.home, 30, ())
    assert laptop.client.mirrors() == []
    with pytest.raises(ApplianceError, match="from the laptop"):
        box.client.start("More.", continues=run.id)
    assert laptop.run("echo 3 >> a", continues=run.id).status == "done"
    assert (laptop.folder / "a").read_text() == "2\n3\n"


def test_mirrors_and_uploads_share_the_keys_quota(box, laptop):
    box.configure(server='listen = ["127.0.0.1:0"]\nupload_mb = 1')
    laptop.write({f"{number}/a": b"x" * 1_000_000 for number in range(5)})
    for number in range(4):
        laptop.run(here=laptop.folder / str(number))
    for refused in (lambda: laptop.run(here=laptop.folder / "4"), lambda: laptop.client.upload([laptop.folder / "4"])):
        with pytest.raises(ApplianceError, match="mirrors remove"):
            refused()
    laptop.client.remove_mirror(laptop.client.mirrors()[0].name)
    assert laptop.run(here=laptop.folder / "4").status == "done"


def test_the_box_takes_no_path_that_leaves_the_mirror_and_keys_do_not_share_one(box, laptop, tmp_path):
    def update(rows):
        return box.http("POST", f"/v1/mirrors/{NAME}", json={"folder": "/p", "rows": rows, "removed": []}).status_code

    folder, link = ["folder", 0o755, "", 0, 0], ["link", 0, str(box.workspace), 0, 0]
    assert [update({path: folder}) for path in ("../x", "/x", "a//b", "a/./b", "", "a\0", "x" * 300)] == [400] * 7
    assert [update({"l": link}), update({"l/x": folder}), update({"f": ["file", 0, "../x", 1, 0]})] == [200, 400, 400]
    assert box.http("POST", "/v1/runs", box.key("run"), json={"task": "Go.", "mirror": NAME}).status_code == 404
    assert box.http("PUT", f"/v1/mirrors/{NAME}/contents", content=b"x").status_code == 409
    assert list(box.workspace.iterdir()) == []
