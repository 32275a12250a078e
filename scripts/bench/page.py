"""What the page costs a browser: its first load, and scrolling a long history and a long conversation.

    python -m scripts.bench.page

It gives the CPU time of the page's main thread, which other work on the machine changes little.
"""

import sqlite3
import statistics
import tempfile
import time
from contextlib import closing
from pathlib import Path

from playwright.sync_api import sync_playwright

from tests.box import Box
from tests.page.device import Device, launch, new_page

RUNS, TURNS, FRAMES = 5000, 300, 200
ANSWER = "A **short** answer.\n\n- One\n- Two\n\n| a | b |\n|---|---|\n| 1 | 2 |\n\n```python\nprint(1)\n```"
NEXT_FRAME = """step => new Promise(done => {
    document.querySelector(".scroller").scrollTop += step;
    requestAnimationFrame(() => setTimeout(done));
})"""


def copy_run(box, run_id):
    """The history reads only the summaries."""
    query = """
        INSERT INTO runs (id, created, status, summary, updated) SELECT :id, :at, status,
            json_set(summary, '$.id', :id, '$.task', 'Task ' || :id, '$.updated', :at), :at FROM runs WHERE id = :run
    """
    with closing(sqlite3.connect(box.home.database)) as db, db:
        db.executemany(query, ({"id": f"z{n:011}", "at": 1.7e9 + 600 * n, "run": run_id} for n in range(RUNS - 1)))


def measure(phone, run_id):
    page = phone.page
    devtools = page.context.new_cdp_session(page)
    devtools.send("Performance.enable", {"timeDomain": "threadTicks"})

    def spent():
        metrics = devtools.send("Performance.getMetrics")["metrics"]
        return 1000 * next(each["value"] for each in metrics if each["name"] == "TaskDuration")

    def scroll(what, step):
        frames = []
        for _ in range(FRAMES):
            before = spent()
            page.evaluate(NEXT_FRAME, step)
            frames.append(spent() - before)
        slow = statistics.quantiles(frames, n=20)[-1]
        print(f"{what}: {statistics.median(frames):.1f} ms a frame, and {slow:.1f} at the 95th percentile")

    sizes = (
        "performance.getEntries().filter(each => !each.name.includes('/v1/')).map(each => each.encodedBodySize ?? 0)"
    )
    print(f"first load: {sum(page.evaluate(sizes)) / 1000:.0f} kB")
    before = spent()
    phone.open(f"chat/{run_id}")
    while page.evaluate("document.querySelectorAll('.turn').length") < TURNS:
        page.wait_for_timeout(200)
    print(f"opening {TURNS} turns: {spent() - before:.0f} ms")
    scroll(f"scrolling {TURNS} turns", -120)
    phone.open("history")
    oldest = page.locator("a[href='#chat/z00000000000']")
    while not oldest.count():
        page.evaluate(NEXT_FRAME, 10**6)
        page.wait_for_timeout(200)
    scroll(f"scrolling {RUNS} runs", -120)


def main():
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        box = Box(Path(folder))
        try:
            box.model.always(ANSWER)
            run = box.run(task="The first question.")
            for number in range(TURNS - 1):
                box.client.start(f"Question {number}.", continues=run.id)
                while box.client.get(run.id).status == "running":
                    time.sleep(0.02)
            copy_run(box, run.id)
            with closing(launch(playwright)) as browser:
                phone = Device(new_page(browser, "phone"), box)
                measure(phone, run.id)
            phone.link.close()
        finally:
            box.stop()
            box.model.close()


if __name__ == "__main__":
    main()
