"""`doctor` and the page find the same faults."""

import shutil

import pytest

from appliance.diagnosis import Doctor
from tests.box import until
from tests.knowledge.shelf import Shelf
from tests.scripted import Raw


def faults(box):
    shown = {each["name"] for each in box.http("GET", "/v1/doctor?again=true").json()["checks"] if not each["ok"]}
    return shown - {"embedder"}


def test_a_lost_folder_a_failing_task_a_missing_model_and_a_broken_config_are_faults(box, tmp_path):
    shelf = Shelf(box, tmp_path / "docs")
    shelf.configure('[models.spare]\npath = "gone.gguf"')
    box.write({"brief.toml": 'prompt = "Hello."\non_calendar = "daily"\ntimer = "daemon"'}, box.home.tasks)
    assert faults(box) == {"model spare"}

    box.model.always(Raw(status=400))
    box.client.wait(box.client.run_task("brief").run)
    shutil.rmtree(shelf.folder)
    box.client.sync()
    until(lambda: box.client.index().collections[0].problem)
    assert faults(box) >= {"model spare", "task brief", "collection docs"}

    box.home.config_file.write_text("[")
    assert faults(box) >= {"config", "task brief", "collection docs"}
    assert faults(box) == {check.name for check in Doctor(box.home).examine() if not check.ok}


@pytest.mark.slow
def test_without_a_daemon_doctor_still_misses_a_collections_folder(box, tmp_path):
    Shelf(box, tmp_path / "docs").folder.rmdir()
    assert "FAIL  collection docs" in box.cli("doctor").stdout
