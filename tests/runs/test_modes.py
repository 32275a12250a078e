import subprocess

import pytest

from appliance.core.errors import ConflictError
from tests.box import tree
from tests.scripted import call, shell

EDIT = call("edit_file", path="app.conf", old="8000", new="9000")


@pytest.fixture(autouse=True)
def files(box):
    box.write({"app.conf": "port = 8000\n", "notes.txt": "wifi: tulip-42\n"})


def changes(run):
    return [(change.path, change.kind) for change in run.changes]


def test_a_question_is_answered_and_never_waits_for_review(box):
    run = box.run(call("read_file", path="notes.txt"), "It is tulip-42.", mode="review")
    assert (run.status, run.answer, run.steps, run.changes) == ("done", "It is tulip-42.", 2, ())
    assert box.model.results() == ["wifi: tulip-42"]
    assert run.usage.completion_tokens == 20


def test_auto_applies_on_success_and_undo_reverses_it(box):
    before = tree(box.workspace)
    run = box.run(EDIT, shell("rm notes.txt; echo hi > new.txt"), "Done.")
    assert changes(run) == [("app.conf", "modified"), ("new.txt", "added"), ("notes.txt", "deleted")]
    assert tree(box.workspace) == {"app.conf": b"port = 9000\n", "new.txt": b"hi\n"}
    box.stop()
    assert box.client.undo(run.id).changes == ()
    assert tree(box.workspace) == before


def test_review_waits_with_a_patch_that_git_accepts(box):
    before = tree(box.workspace)
    run = box.run(EDIT, "Done.", mode="review")
    assert run.status == "waiting" and tree(box.workspace) == before
    subprocess.run(["git", "apply", "--check"], input=box.client.diff(run.id), cwd=box.workspace, check=True)
    assert box.client.file(run.id, "app.conf") == b"port = 9000\n"
    assert box.client.apply(run.id).status == "done"
    assert (box.workspace / "app.conf").read_text() == "port = 9000\n"


def test_a_discarded_run_leaves_nothing_and_cannot_be_applied(box):
    before = tree(box.workspace)
    run = box.run(EDIT, "Done.", mode="review")
    assert box.client.discard(run.id).status == "cancelled"
    with pytest.raises(ConflictError):
        box.client.apply(run.id, force=True)
    assert tree(box.workspace) == before


def test_plan_changes_nothing_and_can_be_continued_into_execution(box):
    before = tree(box.workspace)
    run = box.run(EDIT, shell("rm notes.txt"), "I would edit app.conf.", mode="plan")
    assert (run.status, run.changes, tree(box.workspace)) == ("done", (), before)
    assert "edit_file" not in [tool["function"]["name"] for tool in box.model.requests[0]["tools"]]
    run = box.run(EDIT, "Done.", task="Go ahead.", continues=run.id, mode="auto")
    assert changes(run) == [("app.conf", "modified")]
    assert "I would edit app.conf." in str(box.model.requests[-1])


def test_the_owner_applies_chosen_files_and_discards_the_rest(box):
    run = box.run(shell("echo 1 > a; echo 2 > b"), "Done.", mode="review")
    assert box.client.apply(run.id, ["a"]).status == "waiting"
    run = box.client.discard(run.id)
    assert (run.status, changes(run)) == ("done", [("a", "added")])
    assert not (box.workspace / "b").exists()


def test_a_comment_goes_back_onto_the_same_stage(box):
    reviewed = box.run(EDIT, "Done.", mode="review")
    run = box.run(call("edit_file", path="app.conf", old="9000", new="9001"), "Ok.", task="9001", continues=reviewed.id)
    with pytest.raises(ConflictError, match="since it was reviewed"):
        box.client.apply(run.id, snapshot=reviewed.snapshot)
    box.client.apply(run.id, snapshot=run.snapshot)
    assert (box.workspace / "app.conf").read_text() == "port = 9001\n"


def test_an_owners_edit_during_an_auto_run_stops_the_whole_apply(box):
    def owner_edits(_):
        box.write({"app.conf": "port = 1\n"})
        return "Done."

    run = box.run(EDIT, shell("touch other"), owner_edits)
    assert run.status == "waiting" and "app.conf" in run.reason
    assert tree(box.workspace) == {"app.conf": b"port = 1\n", "notes.txt": b"wifi: tulip-42\n"}


def test_a_failed_run_keeps_its_stage_to_be_continued(box):
    before = tree(box.workspace)
    run = box.run(EDIT, shell("true"), max_steps=2)
    assert run.status == "failed" and tree(box.workspace) == before
    with pytest.raises(ConflictError, match="did not finish"):
        box.client.apply(run.id)
    assert box.run("Done.", continues=run.id).status == "done"
    assert (box.workspace / "app.conf").read_text() == "port = 9000\n"


@pytest.mark.parametrize(("conversation", "files"), [(True, True), (True, False), (False, True)])
def test_rewind_returns_the_conversation_the_files_or_both(box, conversation, files):
    run = box.run(shell("touch first"), shell("touch second"), "Made both.", mode="review")
    run = box.client.rewind(run.id, 1, conversation, files)
    assert [change.path for change in run.staged] == (["first"] if files else ["first", "second"])
    box.run("Fine.", continues=run.id)
    assert ("touch second" in str(box.model.requests[-1])) != conversation


def test_a_run_with_no_workspace_gets_an_empty_one(box):
    run = box.run(shell("ls -A | wc -l; echo x > out.txt"), "Done.", workspace=None)
    assert box.model.results() == ["0"]
    assert box.client.file(run.id, "out.txt") == b"x\n"


def test_instructions_come_from_the_home_the_agent_and_the_workspace(box):
    agent = "\ufeff---\r\nDescription: tidy\r\ntools: read_file, grep\r\nmode: plan\r\n---\r\nFrom the agent.\r\n"
    box.write({"AGENTS.md": "From the home.", "CLAUDE.md": "Unused.", "agents/tidy.md": agent}, box.home.config)
    box.write({"CLAUDE.md": "From the workspace."})
    run = box.run("Done.", agent="tidy", mode=None)
    request = box.model.requests[0]
    system = request["messages"][0]["content"]
    assert all(f"From the {place}." in system for place in ("home", "agent", "workspace")) and "Unused" not in system
    assert [tool["function"]["name"] for tool in request["tools"]] == ["read_file", "grep"]
    assert run.mode == "plan"


def test_workspace_instructions_cannot_be_a_link_to_a_file_outside(box):
    (box.workspace.parent / "private").write_text("outside-secret")
    (box.workspace / "AGENTS.md").symlink_to(box.workspace.parent / "private")
    assert box.run("Done.").status == "done"
    assert "outside-secret" not in str(box.model.requests)


@pytest.mark.parametrize(
    ("change", "edited"),
    [(shell("echo model > a"), "a"), (shell("rm -r d"), "d/new")],
)
def test_an_edit_by_the_owner_between_two_calls_is_not_overwritten(box, change, edited):
    def meanwhile(_):
        box.write({edited: "mine"})
        return change

    box.write({"a": "old", "d/x": "old"})
    run = box.run(shell("cat a; ls d"), meanwhile, "Done.")
    assert run.status == "waiting" and f"{edited} was changed" in run.reason
    assert tree(box.workspace).items() >= {"a": b"old", "d/x": b"old", edited: b"mine"}.items()


def test_an_edit_between_two_messages_is_told_to_the_model_and_an_undo_gives_it_back(box):
    run = box.run(shell("cat a; echo old > a"), "Done.")
    box.write({"a": "mine\n"})
    run = box.run(shell("echo model > a"), "Done.", continues=run.id)
    assert "read them afresh: a]" in box.events(run, "briefed")[-1].opening
    box.client.undo(run.id)
    assert (box.workspace / "a").read_text() == "mine\n"


def test_a_new_date_between_two_messages_is_no_edit(box):
    run = box.run(shell("cat app.conf"), "Done.")
    (box.workspace / "app.conf").touch()
    assert box.run(shell("echo new > app.conf"), "Done.", continues=run.id).status == "done"


def test_applying_a_rewound_run_ends_its_wait(box):
    run = box.run(shell("echo 1 > a"), shell("echo 2 > a"), "Done.", mode="review")
    box.client.rewind(run.id, 1, True, True)
    assert box.client.apply(run.id).status == "done" and tree(box.workspace)["a"] == b"1\n"
