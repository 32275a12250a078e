"""This namespace is the box, and another the laptop. A veth pair is their LAN, and WireGuard runs over it."""

import socket
import subprocess
import sys
import threading

import pytest

from appliance.core.errors import UsageError
from appliance.server.listeners import Listeners
from tests.box import Box, until
from tests.isolated import run_scenario, sh
from tests.scripted import shell

LAPTOP = "ip netns exec laptop "
URL = "http://10.8.0.1:8700"
FOLLOW = f"""
import sys
from appliance.client import Client
client = Client({URL!r}, sys.argv[1])
for event in client.events(client.start("Count.", workspace="files").id):
    if event.type != "delta":
        print(event.seq, event.type, flush=True)
"""


def raise_tunnel(prefix, name, own, peer, keys, endpoint=None):
    if subprocess.run(f"{prefix}ip link add {name} type wireguard", shell=True, capture_output=True).returncode:
        sh(f"{prefix}wireguard-go {name} >/dev/null 2>&1")
    public = sh(f"wg pubkey < {keys / str(peer)}")
    sh(f"{prefix}wg set {name} listen-port 5000 private-key {keys / str(own)}")
    endpoint = endpoint or f"192.168.9.{peer}:5000"
    where = f"allowed-ips 10.8.0.{peer} endpoint {endpoint} persistent-keepalive 1"
    sh(f"{prefix}wg set {name} peer {public} {where}")
    sh(f"{prefix}ip address add 10.8.0.{own}/24 dev {name} && {prefix}ip link set {name} up")


def laptop_reaches(address, port=8700):
    probe = f"import socket; socket.create_connection(({address!r}, {port}), 1)"
    return not subprocess.run([*LAPTOP.split(), sys.executable, "-S", "-c", probe], capture_output=True).returncode


def main(folder):
    sh("ip netns add laptop && ip link add lan type veth peer name lan netns laptop")
    for prefix, number in (("", 1), (LAPTOP, 2)):
        sh(f"{prefix}ip address add 192.168.9.{number}/24 dev lan && {prefix}ip link set lan up")
        sh(f"umask 077; wg genkey > {folder / str(number)}")
    sh("ip link add wan type veth peer name other && ip address add 203.0.113.5/24 dev wan")

    with pytest.raises(UsageError, match=r"203\.0\.113\.5 is public"):
        Listeners(("wan:8700",), None).bind()

    box = Box(folder)
    box.configure(server='listen = ["wg0:8700", "10.8.0.1:8701"]')
    box.start()
    assert [row["url"] for row in box.client.status()["listening"] if row["entry"] == "wg0:8700"] == [None]

    # A neighbour on the LAN that routes the VPN's address straight at the box.
    sh(f"{LAPTOP}ip route add 10.8.0.1 via 192.168.9.1")
    raise_tunnel("", "wg0", 1, 2, folder)
    until(lambda: all(row["url"] for row in box.client.status()["listening"]))
    with socket.create_server(("10.8.0.1", 8702)):
        assert laptop_reaches("10.8.0.1", 8702), "the route should work for a listener that is not tied to the tunnel"
    assert not (laptop_reaches("10.8.0.1") or laptop_reaches("10.8.0.1", 8701) or laptop_reaches("192.168.9.1"))
    sh(f"{LAPTOP}ip route delete 10.8.0.1")
    raise_tunnel(LAPTOP, "wg1", 2, 1, folder)
    until(lambda: laptop_reaches("10.8.0.1") and laptop_reaches("10.8.0.1", 8701))
    checks = {check["name"]: check["detail"] for check in box.http("GET", "/v1/doctor").json()["checks"]}
    assert checks["listens on wg0:8700"] == f"{URL}, only through wg0"

    dropped = threading.Event()
    box.model.says(shell("echo 1 >> n"), lambda _: dropped.wait() and shell("echo 2 >> n"), "Counted.")
    command = [*LAPTOP.split(), sys.executable, "-c", FOLLOW, box.key("run")]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as laptop:
        seen = [laptop.stdout.readline()]
        while "tool_finished" not in seen[-1]:
            seen.append(laptop.stdout.readline())
            assert seen[-1]
        sh("ip link delete wg0")
        dropped.set()
        run = box.client.wait(box.client.runs()[0].id)
        assert run.answer == "Counted." and laptop.poll() is None
        raise_tunnel("", "wg0", 1, 2, folder)
        seen += laptop.stdout.readlines()
    assert laptop.returncode == 0 and box.client.file(run.id, "n") == b"1\n2\n"
    assert seen == [f"{event.seq} {event.type}\n" for event in box.events(run)]
    box.stop()


if __name__ == "__main__":
    run_scenario(main)
