"""A file arrives while the disk of the box's home, and of its temporary files, has no room."""

import subprocess
import tempfile

from appliance.tasks import inbox
from appliance.tasks.arrivals import Arrivals
from tests.box import Box, until
from tests.isolated import run_scenario, sh
from tests.tasks.conftest import Phone
from tests.tasks.inboxes import clerk, ledger, owed, watch


def main(folder):
    inbox.RETRY_SECONDS = (0.5,)
    box, phone = Box(folder), Phone()
    sh(f"mount -t tmpfs -o size=16m tmpfs {box.home.data} && mkdir {box.home.data}/tmp")
    tempfile.tempdir = str(box.home.data / "tmp")
    box.configure(f'[notify]\nurls = ["json://{phone.place}/hook"]')
    watch(box, 'mode = "auto"\nattempts = 1')
    box.model.always(clerk())
    assert box.client
    until(lambda: Arrivals.read(box.home, "t").watched)
    with (filler := box.home.data / "filler").open("wb") as file:
        subprocess.run(["cat", "/dev/zero"], stdout=file, stderr=subprocess.DEVNULL)

    box.write({"inbox/a.pdf": "a"})
    (push,) = until(lambda: list(phone.received))
    assert push["title"] == "Task t failed" and "disk" in push["message"], push
    assert box.client.tasks()[0].last.outcome == "failed" and "a.pdf" in owed(box)
    filler.unlink()
    until(lambda: ledger(box) == ["a"] and not owed(box))


if __name__ == "__main__":
    run_scenario(main)
