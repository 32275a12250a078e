"""What a chat with no folder saved is the only copy."""

from tests.box import until
from tests.scripted import shell


def test_a_saved_file_outlasts_the_limits_on_runs_and_undo_data(box):
    saved = box.run(shell("echo Dear > letter.txt"), "Saved.", workspace=None)
    box.run("Hello.", workspace=None)
    box.run(shell("touch elsewhere"), "Done.")
    box.stop()
    box.configure("[sandbox]\nundo_days = 0", top="keep_days = 1e-9")
    until(lambda: len(box.client.runs()) <= 1 and (box.home.stages / saved.id / "pruned").exists())
    assert box.client.file(saved.id, "letter.txt") == b"Dear\n"
