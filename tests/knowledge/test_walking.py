from appliance.knowledge.reading.walking import Filter, Walk


def test_the_old_versions_that_a_sync_program_keeps_are_not_listed(tmp_path):
    for path in ("lease.txt", ".stversions/lease~20260101-120000.txt", ".syncthing.lease.txt.tmp"):
        (tmp_path / path).parent.mkdir(exist_ok=True)
        (tmp_path / path).touch()
    assert [path for path, _ in filter(None, Walk(Filter(str(tmp_path), [], [], [], [])))] == ["lease.txt"]
