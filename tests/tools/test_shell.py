import psutil

from tests.scripted import call, shell


def test_a_background_job_serves_the_run_and_ends_with_it(box):
    box.configure("[sandbox]\nmax_seconds = 0.2\nseconds = 0.1")
    job = call("shell", command="echo up; echo 1 > /tmp/n; exec sleep 9876", run_in_background=True)
    run = box.run(job, call("shell", command="sleep 20", seconds=60), "Done.")
    started, stopped = box.model.told()
    assert started.startswith("up\n") and "job-1.log" in started and "limit of 0.2 seconds" in stopped
    assert not [each for each in psutil.Process().children(recursive=True) if "9876" in " ".join(each.cmdline())]
    box.run(call("read_file", path="/tmp/n"), shell(":"), "Done.", continues=run.id)
    assert box.model.results()[2] == "1"
