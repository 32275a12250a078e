"""Install bundle.tar into an empty home, where the only network is loopback, and use the box under strace.

With a file named `real` beside the bundle, its own model and embedder answer. Otherwise a scripted model does.
"""

import json
import os
import re
import subprocess
import sys
import tarfile
import urllib.request
from pathlib import Path

from PIL import Image, ImageDraw

from tests.box import until
from tests.isolated import run_scenario, sh
from tests.scripted import ScriptedModel

TRACE = "strace -f --seccomp-bpf -qq -A -o calls -e trace=connect,sendto,sendmsg,sendmmsg -e signal=none"


def outward(calls):
    """Every address that is not loopback, and every way of asking for a name."""
    places = re.findall(r"sa_family=AF_(?:INET|UNIX)[^}]*", calls)
    return [
        place
        for place in places
        if re.search(r"htons\(53\)|resolve|avahi", place)
        or ("INET" in place and not re.search(r'"(127\.|::1")', place))
    ]


def main(folder):
    (home := folder / "empty").mkdir()
    os.chdir(home)
    os.environ["HOME"] = str(home)
    with tarfile.open(folder / "bundle.tar") as archive:
        Path("install.py").write_bytes(archive.extractfile("install.py").read())
    sh(f"{TRACE} {os.path.realpath(sys.executable)} -I -S install.py ../bundle.tar")
    appliance, config = f"{TRACE} {home}/.local/bin/appliance", home / ".config/appliance"
    real = (folder / "real").exists()
    if not real:
        (model := ScriptedModel()).always('"The stopcock is under the stairs" [1]')
        settings = (config / "config.toml").read_text()
        (config / "config.toml").write_text(
            f'default_model = "scripted"\n{settings}\n[models.scripted]\nurl = "{model.url}"\n'
        )
    (home / "papers").mkdir()
    (home / "papers/water.md").write_text("The stopcock is under the stairs.\n")
    scan = Image.new("RGB", (900, 200), "white")
    ImageDraw.Draw(scan).text((40, 60), "Boiler warranty 48213", "black", font_size=56)
    scan.save(home / "papers/scan.pdf", resolution=150)
    (config / "tasks").mkdir()
    task = f'prompt = "Where is the stopcock?"\non_calendar = "daily"\nworkspace = "{home}/papers"\nenv = "own"\n'
    (config / "tasks/look.toml").write_text(
        task + "check = \"grep -qi stairs $APPLIANCE_ANSWER && python -c 'import carried'\""
    )

    subprocess.Popen([*appliance.split(), "serve"])
    until(lambda: (announced := home / ".local/share/appliance/daemon.json").exists() and announced.read_text())
    sh(f"{appliance} index add papers papers")
    sh(f"{appliance} index sync")
    (hit,) = [
        each for each in json.loads(sh(f"{appliance} search warranty --json"))["results"] if "48213" in each["text"]
    ]
    assert hit["source"] == "scan.pdf"
    asked = json.loads(sh(f"{appliance} ask 'Where is the stopcock?' --json"))
    assert "stairs" in asked["answer"] and asked["sources"][0]["checked"], asked
    assert json.loads(sh(f"{appliance} tasks run look --json"))["outcome"] == "passed"
    page = urllib.request.urlopen("http://127.0.0.1:8700/").read().decode()
    parts = re.findall(r'"(/page/.*?)"', page)
    assert "/page/app.js" in parts and all(urllib.request.urlopen(f"http://127.0.0.1:8700{at}").read() for at in parts)
    if real:
        print(asked["answer"], sh(f"{appliance} index status"))
    else:
        assert sh(f"{appliance} judge Well? --model tiny --json; true").count("probabilities") == 1
    sh(f"{appliance} service install --dir units")
    assert "index" in sh(f"env _APPLIANCE_COMPLETE=complete_bash COMP_WORDS='appliance in' COMP_CWORD=1 {appliance}")

    calls = Path("calls").read_text()
    assert "htons(8700)" in calls and outward(calls) == [], outward(calls)
    sh(f"{TRACE} {sys.executable} -S -c \"import socket; socket.socket().connect_ex(('192.0.2.1', 9))\"")
    assert outward(Path("calls").read_text()), "the record should show an attempt when there is one"


if __name__ == "__main__":
    run_scenario(main)
