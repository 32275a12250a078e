"""Background jobs, the run's own /tmp, and the time that a command asks for."""

import socket

import psutil
import pytest

from appliance.core.errors import UsageError
from appliance.core.stage import Command
from appliance.sandbox import jobs, lasting_tmp

SERVE = "echo serving; exec python -u -m http.server 8000"
FETCH = """until python -c 'import urllib.request as r; print(r.urlopen("http://localhost:8000/a").read().decode())'
do sleep 0.05; done 2>/dev/null"""
INTERFACES = "tail -n +3 /proc/net/dev | cut -d: -f1 | grep -v -E 'sit|tunl|gre|erspan|vti|ip6'"


@pytest.fixture(autouse=True)
def unhurried(box, monkeypatch):
    monkeypatch.setattr(jobs, "FIRST_SECONDS", 0)
    yield
    if hasattr(box, "stage"):
        box.call("release")


def shell(box, script, **options):
    return box.run(script, keeps_tmp=True, **options).stdout.decode().strip()


def start(box, script):
    return box.call("start_job", Command(["sh", "-c", script], view="write", keeps_tmp=True))


def running(marker):
    return [each for each in psutil.Process().children(recursive=True) if marker in " ".join(each.cmdline())]


def test_later_commands_reach_a_server_and_read_its_output_until_the_run_rests(either):
    box = either.open().do("printf staged > a")
    job = start(box, SERVE)
    assert shell(box, FETCH) == "staged" and shell(box, f"head -1 {job.log}") == "serving"
    box.do("printf newer > a")
    start(box, SERVE)
    assert shell(box, FETCH) == "newer" and "was stopped" in shell(box, f"tail -1 {job.log}")
    box.call("release")
    assert not running("http.server")


def test_the_shared_loopback_is_neither_the_boxs_nor_another_runs_nor_a_checks(box):
    def reaches(port, **options):
        return not box.run(f"bash -c ': < /dev/tcp/127.0.0.1/{port}'", keeps_tmp=True, **options).exit_code

    start(box.write({"a": ""}).open(), SERVE)
    shell(box, FETCH)
    with socket.create_server(("127.0.0.1", 0)) as own:
        assert reaches(8000) and not reaches(own.getsockname()[1]) and not reaches(8000, view="throwaway")
    assert shell(box, f"{INTERFACES}; grep CapEff /proc/self/status").split() == ["lo", "CapEff:", "0" * 16]
    first = box.stage
    assert box.open("another") and not reaches(8000)
    box.stage = first


def test_a_job_that_keeps_writing_never_reaches_a_snapshot(either):
    box = either.write({"a": "0"}).open()
    start(box, "while :; do echo job > a; echo job > junk; touch /tmp/wrote; sleep 0.01; done")
    assert shell(box, "until [ -e /tmp/wrote ]; do sleep 0.01; done; cat a; echo 1 > b") == "0"
    assert box.changes() == {"b": "added"} and box.text("a") == "0"


def test_a_job_says_how_it_ended_can_be_stopped_and_there_are_only_so_many(box, monkeypatch):
    monkeypatch.setattr(jobs, "MOST_JOBS", 1)
    job = start(box.open(), "sleep 987")
    with pytest.raises(UsageError, match="running already"):
        start(box, "sleep 986")
    shell(box, f"rm {job.switch}")
    monkeypatch.setattr(jobs, "FIRST_SECONDS", 60)
    failed = start(box, "echo no; exit 3")
    assert (failed.outcome.exit_code, failed.outcome.stdout) == (3, b"no\n") and not running("sleep 987")
    assert shell(box, f"cat {failed.log}") == "no\n\n[The job ended with exit code 3.]"


def test_tmp_outlasts_a_rest_and_a_restart_and_belongs_to_one_run(box, monkeypatch):
    shell(box.open(), "echo kept > /tmp/note")
    box.call("release")
    assert box.open().see("cat /tmp/note") == "kept\n" and box.changes() == {}
    assert box.run("cat /tmp/note", view="throwaway").exit_code and "kept" not in shell(box.open("other"), "cat /tmp/*")
    monkeypatch.setattr(lasting_tmp, "KEPT_DAYS", -1)
    assert box.open().see("cat /tmp/note 2>/dev/null") == ""


def test_a_link_left_in_tmp_cannot_move_a_mount(box):
    shell(box.write({"a": "1"}).open(), ":")
    (place,) = (box.home.stages / "run/tmp").iterdir()
    place.rmdir()
    place.symlink_to("/var/tmp")
    assert shell(box, "cat a; pwd -P; ls /var/tmp") == f"1{box.workspace}"


def test_a_full_tmp_is_emptied_so_that_the_run_can_go_on(box):
    box.open(config={"tmp_mb": 1})
    for script in ("head -c 2M /dev/zero > /tmp/a", "head -c 2M /dev/zero > /tmp/a; sleep 20"):
        assert box.run(script, keeps_tmp=True).limit == "tmp" and shell(box, "ls /tmp/a 2>/dev/null; echo on") == "on"


def test_a_command_gets_the_time_that_it_asks_for_up_to_the_owners_limit(box):
    box.open(config={"seconds": 0.01, "max_seconds": 0.3})
    assert [box.run("sleep 20", asked_seconds=asked).seconds for asked in (None, 0.1, 99)] == [0.01, 0.1, 0.3]
    assert box.run("sleep 20", asked_seconds=99).limit == "time"
