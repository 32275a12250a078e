"""The steps that need root. The package managers and sudo here are scripts that only write down their arguments."""

import os

import pytest

from scripts.setup import bubblewrap, packages
from scripts.setup.bubblewrap import Finding, offers
from scripts.setup.console import YES, SetupError, agrees


@pytest.fixture
def programs(tmp_path, monkeypatch):
    """Leaves only the named programs on PATH, for an ordinary user, and returns a reader of their calls."""
    log = tmp_path / "calls"
    log.touch()
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("CI", "true")
    monkeypatch.setattr(os, "geteuid", lambda: 1000)

    def put(*names, exit_code=0):
        for name in names:
            (tmp_path / name).write_text(f'#!/bin/sh\necho "{name} $*" >> "{log}"\nexit {exit_code}\n')
            (tmp_path / name).chmod(0o755)
        return lambda: log.read_text().splitlines()

    return put


@pytest.mark.parametrize(
    ("tool", "ending"),
    [
        ("apt-get", "--no-install-recommends bubblewrap build-essential"),
        ("dnf", "dnf install -y bubblewrap gcc gcc-c++ make"),
        ("pacman", "--noconfirm bubblewrap gcc make"),
        ("zypper", "--non-interactive install bubblewrap gcc gcc-c++ make"),
        ("apk", "apk add bubblewrap build-base linux-headers"),
    ],
)
def test_only_what_is_missing_is_installed_and_sudo_is_announced(programs, capfd, tool, ending):
    calls = programs(tool, "sudo", "git")
    packages.ensure("bubblewrap", "git", "compiler")
    assert calls()[-1].startswith("sudo -n ")
    assert calls()[-1].endswith(ending)
    printed = capfd.readouterr()
    assert printed.err.count("using sudo to run") == len(calls())
    assert not printed.out


def test_with_nothing_missing_nothing_runs(programs):
    calls = programs("dnf", "sudo", "bwrap")
    packages.ensure("bubblewrap")
    assert calls() == []


@pytest.mark.parametrize("names", [["dnf"], ["dnf", "sudo"]])
def test_without_root_the_command_is_handed_to_the_user(programs, names):
    programs(*names, exit_code=1)
    with pytest.raises(SetupError, match=r"as root, then try again: dnf install -y bubblewrap$"):
        packages.ensure("bubblewrap")


@pytest.mark.parametrize(
    ("works", "overlays", "recent", "restricted", "expected"),
    [
        pytest.param(True, True, True, True, [], id="all well"),
        pytest.param(False, False, False, True, ["build", "profile"], id="Ubuntu 24.04"),
        pytest.param(False, False, True, True, ["profile"], id="only AppArmor"),
        pytest.param(True, False, False, False, ["build"], id="only old"),
        pytest.param(True, False, True, False, [], id="the kernel has no overlays"),
    ],
)
def test_only_a_remedy_that_would_help_is_offered(works, overlays, recent, restricted, expected):
    assert offers(Finding(works, overlays), recent, restricted) == expected


def test_an_offer_is_declined_when_nobody_is_there_unless_agreed_in_advance(programs, monkeypatch, capfd):
    monkeypatch.delenv(YES, raising=False)
    assert not agrees("Load it?")
    assert f"{YES}=1" in capfd.readouterr().err
    monkeypatch.setenv(YES, "1")
    assert agrees("Load it?")


def test_source_with_another_checksum_is_never_unpacked(tmp_path):
    (tmp_path / "other.tar.xz").write_text("something else")
    (tmp_path / "scratch").mkdir()
    with pytest.raises(SetupError, match="checksum"):
        bubblewrap.build(tmp_path / "scratch", (tmp_path / "other.tar.xz").as_uri())
    assert not list((tmp_path / "scratch").iterdir())
