"""What a command can reach. Every file and server that these tests aim at is their own."""

import os
import socket

import pytest

from appliance.core.errors import TooLargeError, UsageError
from tests.sandbox.box import git, write_files


def python(box, source, view="read"):
    return box.run("python -S -", view=view, stdin=source.encode()).stdout.decode()


def test_no_file_outside_the_workspace_can_be_read_or_written(either):
    box, outside = either, either.root / "outside.txt"
    outside.write_text("private")
    (box.workspace / "link").symlink_to(outside)
    (box.workspace / "up").symlink_to("..")
    box.write({"inside.txt": "public"}).open()
    ways = f"{outside} ../outside.txt link up/outside.txt /proc/1/root{outside} /proc/self/cwd/../outside.txt"
    for view in ("read", "write"):
        seen = box.run(f"cat inside.txt {ways}; for way in {ways}; do echo gone > $way; done", view=view).stdout
        assert b"public" in seen and b"private" not in seen
    box.call("apply")
    assert outside.read_text() == "private"


def test_no_variable_or_descriptor_of_the_daemon_is_inherited(box, monkeypatch):
    monkeypatch.setenv("APPLIANCE_CANARY", "tweet")
    with (box.root / "held-open").open("w") as file:
        os.set_inheritable(file.fileno(), True)
        seen = box.open().see("env; cat /proc/[0-9]*/environ; ls -l /proc/[0-9]*/fd")
    assert "LANG=C.UTF-8" in seen
    assert "tweet" not in seen and "held-open" not in seen


def test_the_tests_own_loopback_server_is_out_of_reach(box):
    with socket.create_server(("127.0.0.1", 0)) as server:
        socket.create_connection(server.getsockname()).close()
        said = python(box.open(), f"import socket; socket.create_connection({server.getsockname()}, 2)")
    assert "ConnectionRefusedError" in said


def test_a_socket_or_pipe_in_the_workspace_leads_nowhere(either, monkeypatch):
    monkeypatch.chdir(either.workspace)
    os.mkfifo("pipe")
    attempt = """
import os, socket
print(socket.socket(socket.AF_UNIX).connect_ex("control") != 0)
os.open("pipe", os.O_RDWR)
"""
    with socket.socket(socket.AF_UNIX) as server:
        server.bind("control")
        server.listen()
        either.open()
        for view in ("read", "write"):
            said = python(either, attempt, view)
            assert "True" in said and "PermissionError" in said
    assert either.changes() == {}


def test_the_system_is_read_only_and_there_are_no_privileges(box):
    said = python(
        box.open(),
        """
import ctypes, errno, os, socket
for path in ("/", "/usr", "/etc", "/proc/sys", "/dev", "."):
    assert os.statvfs(path).f_flag & os.ST_RDONLY, path
assert os.stat("/dev/null").st_uid != os.getuid() or os.statvfs("/dev/null").f_flag & os.ST_RDONLY
status = open("/proc/self/status").read()
assert "CapEff:\\t0000000000000000" in status and "NoNewPrivs:\\t1" in status and "Seccomp:\\t2" in status
libc = ctypes.CDLL(None, use_errno=True)
assert libc.ptrace(0, 0, 0, 0) == -1 and ctypes.get_errno() == errno.EPERM
assert libc.unshare(0) == -1 and ctypes.get_errno() == errno.EPERM
assert libc.socket(socket.AF_PACKET, socket.SOCK_RAW, 0) == -1 and ctypes.get_errno() == errno.EAFNOSUPPORT
assert not os.path.exists("/etc/shadow") and not os.path.exists("/sys")
print("held")
""",
    )
    assert said == "held\n"


def test_ordinary_work_just_works(box, monkeypatch):
    monkeypatch.setenv("TZ", "ABC-3")
    box.write({"café.txt": "é\n"})
    for step in (["init", "-q"], ["add", "."], ["commit", "-qm", "First words"]):
        git(box.workspace, *step)
    box.open().do("echo more >> café.txt")
    said = box.see(
        """set -e; pwd; git log --format=%s; git status --short; git diff --numstat; printf é | wc -m; date +%z
        touch ~/note /tmp/note; echo 1 2 | awk '{print $2}' > /dev/stdout
        python -c 'import getpass, multiprocessing as m; print(getpass.getuser(), m.Pool(1).map(abs, [-1]))'"""
    )
    expected = [str(box.workspace), "First words", " M café.txt", "1\t0\tcafé.txt", "1", "+0300", "2", "agent [1]"]
    assert said.splitlines() == expected


def test_input_and_both_outputs_pass_through_unchanged(box):
    outcome = box.open().run("cat; echo oops >&2; exit 3", view="read", stdin=b"\0\xff" * 99_999, merge_output=False)
    assert (outcome.exit_code, outcome.stdout, outcome.stderr) == (3, b"\0\xff" * 99_999, b"oops\n")


@pytest.mark.parametrize(
    ("script", "error"),
    [("a\0b", UsageError), ("\ud800", UsageError), ("x" * 2**18, TooLargeError)],
    ids=["nul", "surrogate", "long"],
)
def test_a_command_that_cannot_be_passed_on_is_refused(box, script, error):
    with pytest.raises(error):
        box.open().run(script)


def test_kept_output_can_be_read_but_is_no_change(box):
    path = box.open().call("keep_output", "step-1.txt", b"long output")
    assert box.run(f"cat {path}; echo x 2>/dev/null > {path}").stdout == b"long output"
    assert box.changes() == {}
    with pytest.raises(UsageError):
        box.call("keep_output", "../ledger.json", b"")


def test_further_folders_are_read_only(box):
    write_files(box.root / "docs", {"guide.txt": "words"})
    outcome = box.open(folders=(box.root / "docs",)).run("cat ../docs/guide.txt; rm ../docs/guide.txt")
    assert outcome.stdout.startswith(b"words") and b"Read-only" in outcome.stdout
