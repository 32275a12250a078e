"""One list of secrets binds commands, the index and a laptop."""

import pytest

from appliance.client.sending import Secrets
from tests.scripted import shell

USUAL = [".env", "prod.env", "server.key", "SITE.PEM", ".kube/config", "vault.kdbx", ".env.txt", ".kube/a.txt"]
FILES = [*USUAL, "diary.txt", "notes.txt"]


@pytest.mark.parametrize(
    ("setting", "readable"),
    [("", {"diary.txt", "notes.txt"}), ('secrets = ["diary.txt", "!.env.txt"]', {".env.txt", "notes.txt"})],
)
def test_a_command_and_the_index_are_kept_from_the_same_files(box, setting, readable):
    box.write({name: f"walnut <{name}>\n" for name in FILES})
    papers = f'[collections.papers]\npath = "{box.workspace}"\n[embedding]\nmodel = "absent"'
    box.configure(f"[permissions]\n{setting}\n{papers}")
    box.run(shell(f"cat {' '.join(FILES)} 2>/dev/null; true"), "Done.")
    assert {name for name in FILES if f"<{name}>" in box.model.results()[0]} == readable
    box.client.index(wait=30)
    assert {passage.source for passage in box.client.search("walnut").results} == readable


@pytest.mark.parametrize(
    ("of_box", "included", "sent"),
    [
        ((), (), {"diary.txt", "notes.txt"}),
        (("diary.txt",), ("*.key",), {"notes.txt"}),
        (("!*.key",), (), {"diary.txt", "notes.txt"}),
        (("!*.key",), ("*.key",), {"diary.txt", "notes.txt", "server.key"}),
    ],
)
def test_a_laptop_sends_a_usual_secret_only_if_both_ends_say_so(of_box, included, sent):
    assert {name for name in FILES if not Secrets(of_box, included).matches(name, False)} == sent
