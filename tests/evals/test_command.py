"""A check command sees the finished workspace and the answer, and nothing else."""

from appliance.evals.command import command_fault


def test_the_command_gets_the_files_and_the_answer(tmp_path):
    (tmp_path / "pin").write_text("4410")
    assert command_fault("grep -qf pin", tmp_path, "It is 4410.") is None
    fault = command_fault("grep -qf pin || { echo wrong pin >&2; exit 3; }", tmp_path, "It is 8827.")
    assert fault == "the check command exited with 3: wrong pin"


def test_what_the_model_wrote_runs_in_the_sandbox_and_changes_nothing(tmp_path):
    workspace = tmp_path / "files"
    workspace.mkdir()
    (tmp_path / "outside").write_text("mine")
    (workspace / "job.sh").write_text("rm job.sh && test ! -e ../outside")
    assert command_fault("sh job.sh", workspace, "") is None
    assert (workspace / "job.sh").exists()
