import shutil

import pytest

from tests.box import Box


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    box = Box(tmp_path_factory.mktemp("assistant"))
    yield box
    box.stop()
    box.model.close()


@pytest.fixture
def box(running):
    """A module's tests share one daemon. Each begins with no memory, no runs and an empty workspace."""
    running.configure('[embedding]\nmodel = "absent"\n[people.guest]')
    for folder in (running.home.memory, running.home.people, running.workspace):
        shutil.rmtree(folder, ignore_errors=True)
    running.workspace.mkdir()
    for run in running.client.runs():
        running.client.delete(run.id, force=True)
    return running
