import psutil

from appliance.core.io.heap import trim


def test_memory_that_was_freed_between_used_blocks_goes_back_to_the_system():
    blocks = [b"x" * (50_000 + number) for number in range(2000)]
    del blocks[::2]
    before = psutil.Process().memory_info().rss
    trim()
    assert before - psutil.Process().memory_info().rss > 30_000_000
