"""An edit to config.toml, as a running daemon takes it."""

import pytest

from tests.box import Box
from tests.scripted import call


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    box = Box(tmp_path_factory.mktemp("watched"))
    box.start()
    yield box
    box.stop()
    box.model.close()


@pytest.fixture
def box(running):
    running.configure()
    status(running)
    return running


def status(box, key=None):
    return box.http("GET", "/v1/status", key).json()


def test_the_very_next_request_meets_a_new_model(box):
    box.configure('[models.other]\nurl = "http://127.0.0.1:9/v1"\ncontext = 4321', top='default_model = "other"')
    report = status(box)
    assert (report["default_model"], report["models"][-1]["context"]) == ("other", 4321)


def test_a_changed_model_is_rebuilt(box):
    box.configure(context=5555)
    assert status(box)["models"][0]["context"] == 5555


def test_a_new_rule_holds_for_the_next_run(box):
    box.configure('[permissions]\ndeny = ["write_file"]')
    run = box.run(call("write_file", path="a.txt", content="a"), "Done.")
    assert not run.changes


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        ({"extra": "[engine]\nsequenses = 2"}, "sequenses"),
        ({"extra": "[engine"}, "config.toml"),
        ({"extra": '[permissions]\ndeny = ["shel"]'}, "names no tool"),
        ({"extra": '[models.gone]\npath = "gone.gguf"', "top": 'default_model = "gone"'}, "no model file"),
    ],
)
def test_a_bad_edit_is_shown_and_changes_nothing(box, edit, cause):
    box.configure(context=5555, **edit)
    report = status(box)
    assert cause in report["config"]["problem"]
    assert report["models"][0]["context"] == 8192


def test_an_emptied_file_changes_nothing(box):
    box.home.config_file.write_text("")
    assert "is empty" in status(box)["config"]["problem"]


def test_mending_the_file_clears_the_problem(box):
    box.configure("[engine")
    status(box)
    box.configure()
    assert status(box)["config"] == {"problem": None, "needs_restart": []}


def test_only_an_admin_key_is_told_what_is_wrong(box):
    key = box.key("chat")
    box.configure("[engine]\nsequenses = 2")
    assert "sequenses" not in status(box, key)["config"]["problem"]


def test_a_key_that_needs_a_restart_says_so_and_the_rest_of_the_edit_holds(box):
    box.configure(server='listen = ["127.0.0.1:0"]\nupload_mb = 1', context=5555)
    report = status(box)
    assert report["config"]["needs_restart"] == ["server.upload_mb"]
    assert report["models"][0]["context"] == 5555
