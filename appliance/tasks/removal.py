"""Deleting tasks, with what is kept about them."""

from appliance.core.config.home import Home
from appliance.tasks import state
from appliance.tasks.push.outbox import Outbox
from appliance.tasks.task_file import person_of, task_files


def delete_tasks_of(home: Home, person: str) -> None:
    """With their messages."""
    for name, file in task_files(home).items():
        if person_of(home, name) == person:
            file.unlink()
            state.forget(home, name)
    Outbox(home).forget(person)
