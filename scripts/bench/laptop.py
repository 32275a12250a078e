"""`run --here` over a real WireGuard tunnel with a delay, and kills of the client while it applies.

    python -m scripts.bench.laptop [--files 10000] [--delay-ms 30] [--kills 10]

The box and the laptop are network namespaces of this machine, and the model is scripted.
"""

import argparse
import asyncio
import json
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

from tests.box import Box, tree, until
from tests.isolated import in_namespaces, run_scenario, sh
from tests.sandbox.box import git
from tests.scripted import shell
from tests.server.tunnel_scenario import LAPTOP, URL, laptop_reaches, raise_tunnel

ROUNDS = 7
EDITED = 300


class Relay(asyncio.DatagramProtocol):
    """Holds each of the tunnel's packets back, since not every kernel has netem."""

    def __init__(self, seconds):
        self.seconds = seconds

    def connection_made(self, transport):
        self.transport = transport

    def datagram_received(self, data, sender):
        other = "192.168.9.1" if sender[0] == "192.168.9.2" else "192.168.9.2"
        asyncio.get_running_loop().call_later(self.seconds, self.transport.sendto, data, (other, 5000))


def raise_delayed_tunnel(folder, delay_ms):
    async def relay():
        await asyncio.get_running_loop().create_datagram_endpoint(lambda: Relay(delay_ms / 2000), ("192.168.9.1", 5001))
        await asyncio.Event().wait()

    sh("ip netns add laptop && ip link add lan type veth peer name lan netns laptop")
    for prefix, number in (("", 1), (LAPTOP, 2)):
        sh(f"{prefix}ip address add 192.168.9.{number}/24 dev lan && {prefix}ip link set lan up")
        sh(f"umask 077; wg genkey > {folder / str(number)}")
    threading.Thread(target=asyncio.run, args=(relay(),), daemon=True).start()
    for prefix, name, own, peer in (("", "wg0", 1, 2), (LAPTOP, "wg1", 2, 1)):
        raise_tunnel(prefix, name, own, peer, folder, endpoint="192.168.9.1:5001")


def make_repository(project, count):
    words = random.Random(1)
    for number in range(count):
        (file := project / f"package{number // 500}/module{number // 25}/file{number}.py").parent.mkdir(
            parents=True, exist_ok=True
        )
        file.write_text("".join(f"value_{words.getrandbits(32):x} = {line}\n" for line in range(100)))
    (project / ".gitignore").write_text("__pycache__/\n*.py[cod]\nbuild/\ndist/\n*.egg-info/\n.venv\n*.log\n")
    for command in ("init -q", "add .", "-c gc.auto=0 commit -qm First", "gc -q"):
        git(project, *command.split())


def measure(folder):
    wanted = json.loads((folder / "wanted.json").read_text())
    raise_delayed_tunnel(folder, wanted["delay_ms"])
    make_repository(project := folder / "project", wanted["files"])
    box = Box(folder)
    box.configure(server='listen = ["wg0:8700"]')
    box.spawn()
    until(lambda: laptop_reaches("10.8.0.1"))
    variables = {
        "APPLIANCE_HOME": str(folder / "laptop"),
        "APPLIANCE_URL": URL,
        "APPLIANCE_KEY": box.key("run", "approve"),
    }

    def on_laptop(*arguments):
        command = [*LAPTOP.split(), sys.executable, "-m", "appliance", *arguments]
        return subprocess.Popen(
            command, cwd=project, env=os.environ | variables, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )

    def sent():
        return int(sh(f"{LAPTOP}wg show wg1 transfer").split()[2])

    def start(*replies):
        box.model.says(*replies, "Done.")
        before, began = sent(), time.time()
        assert on_laptop("run", "--here", "Look around.").wait() in (0, 3)
        run = box.client.runs()[0]
        assert run.created > began
        return run.id, {"seconds": round(run.created - began, 3), "bytes_sent": sent() - before}

    results = {"first": start()[1]}
    rounds = [start()[1] for _ in range(ROUNDS)]
    results["second"] = rounds[0]
    results["unchanged, median"] = {name: statistics.median(each[name] for each in rounds) for name in rounds[0]}
    (project / "package0/module0/file0.py").write_text("edited = True\n")
    results["one file edited"] = start()[1]

    edited, outcomes = project / "package0", {"as before": 0, "applied": 0, "killed half way": 0}
    for number in range(wanted["kills"]):
        script = f"find package0 -name '*.py' | sort | head -{EDITED} | xargs sed -i '1i # {number}'"
        run_id, before = start(shell(script))[0], tree(edited)
        client = on_laptop("runs", "apply", run_id)
        # Each is killed a little later after its journal appears.
        mark = ("journal.json", "journal.built")[number % 2]
        until(lambda: any((folder / "laptop").glob(f"laptop/*/runs/{run_id}/{mark}")) or client.poll() is not None)  # noqa: B023
        time.sleep(0.02 * number)
        client.kill()
        client.wait()
        outcomes["killed half way"] += any((folder / "laptop").glob(f"laptop/*/runs/{run_id}/journal.json"))
        assert on_laptop("mirrors", "list").wait() == 0
        changed = [path for path, content in tree(edited).items() if content != before.get(path)]
        assert len(changed) in (0, EDITED) and tree(edited).keys() == before.keys(), len(changed)
        assert (box.client.get(run_id).status == "done") == bool(changed)
        outcomes["applied" if changed else "as before"] += 1
        assert on_laptop("runs", "list").wait() == 0 and box.client.get(run_id).status == "done"
    (folder / "results.json").write_text(json.dumps(results | {"kills": outcomes}, indent=1))
    box.stop()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=10_000)
    parser.add_argument("--delay-ms", type=float, default=30, help="added to each round trip")
    parser.add_argument("--kills", type=int, default=10)
    folder = Path(tempfile.mkdtemp())
    try:
        (folder / "wanted.json").write_text(json.dumps(vars(parser.parse_args())))
        in_namespaces("scripts.bench.laptop", folder, seconds=1800)
        print((folder / "results.json").read_text())
    finally:
        shutil.rmtree(folder)


if __name__ == "__main__":
    run_scenario(measure) if sys.argv[1:] and Path(sys.argv[1], "wanted.json").exists() else main()
