"""Boxes on which the sandbox works in part, or not at all."""

import os
import sys

import pytest

from appliance.core.errors import SandboxError
from appliance.sandbox.process import cgroup
from appliance.sandbox.process.launcher import find_bubblewrap
from appliance.sandbox.process.probe import probe, remedy_for
from tests.sandbox.box import write_files


@pytest.fixture
def bubblewrap(box, monkeypatch):
    """Puts a script where set-up would put a newer build."""

    def install(script):
        write_files(box.root, {"prefix/bin/bwrap": f"#!/bin/sh\n{script}\n"})
        (box.root / "prefix/bin/bwrap").chmod(0o755)
        monkeypatch.setattr(sys, "prefix", str(box.root / "prefix"))

    return install


def test_the_sandbox_works_here():
    found = probe()
    assert (found.works, found.overlays, found.problem) == (True, True, None) and found.version


def test_without_bubblewrap_nothing_runs_and_the_remedy_is_named(box, monkeypatch):
    box.open().do("touch staged")
    monkeypatch.setenv("PATH", str(box.root))
    monkeypatch.setattr(sys, "prefix", str(box.root))
    with pytest.raises(SandboxError, match="apt install bubblewrap"):
        box.open().run(f"touch {box.root}/ran")
    assert box.changes() == {"staged": "added"} and not (box.root / "ran").exists()


def test_a_blocked_bubblewrap_is_reported_in_its_own_words(box, bubblewrap):
    bubblewrap("echo 'bwrap: setting up uid map: Permission denied' >&2; exit 1")
    with pytest.raises(SandboxError, match="setting up uid map"):
        box.open().see("true")
    assert not probe().works


def test_without_overlays_auto_stages_by_copy(box, bubblewrap):
    refusal = "echo 'bwrap: Unknown option --overlay-src' >&2; exit 1"
    bubblewrap(f'if /bin/grep -qa overlay-src /proc/self/fd/$2; then {refusal}; fi; exec {find_bubblewrap()} "$@"')
    found = probe()
    assert found.works and not found.overlays and "0.11" in found.remedy
    with pytest.raises(SandboxError, match=r"sandbox\.staging"):
        box.open().run("true")
    box.staging = "auto"
    assert box.write({"a": "1\n"}).open().do("echo 2 >> a").see("cat a") == "1\n2\n"


def test_apparmors_restriction_gets_the_narrow_remedy(tmp_path):
    write_files(tmp_path, {"kernel/apparmor_restrict_unprivileged_userns": "1\n"})
    remedy = remedy_for(SandboxError("Permission denied"), tmp_path)
    assert "apparmor_parser" in remedy and "sysctl" not in remedy
    assert os.path.isfile(remedy.partition("sudo cp ")[2].split()[0])


def test_only_a_delegated_cgroup_is_used(tmp_path):
    """On a stand-in for the cgroup tree: this shows what is written, and not what the kernel makes of it."""
    service = tmp_path / "appliance.service"
    write_files(service, {"cgroup.controllers": "cpu memory pids\n", "cgroup.procs": "7\n"})
    write_files(tmp_path, {"self": "0::/appliance.service\n"})
    assert cgroup.delegated(tmp_path, tmp_path / "self") is None
    os.setxattr(service, "user.delegate", b"1")
    assert cgroup.delegated(tmp_path, tmp_path / "self") == service

    cgroup.claim(service)
    group = cgroup.Group(service / "command-1")
    group.confine(8, 2**20, 5)
    files = ("daemon/cgroup.procs", "command-1/cgroup.procs", "command-1/memory.max", "command-1/pids.max")
    assert [(service / file).read_text() for file in files] == ["7", "8", "1048576", "5"]
    assert group.limit_hit() is None
    write_files(group.folder, {"memory.events": "max 9\noom_kill 1\n"})
    assert group.limit_hit() == "memory"
