from appliance.knowledge.reading.walking import Filter, Walk


def test_the_old_versions_that_a_sync_program_keeps_are_not_listed(tmp_path):
    for path in ("lease.txt", ".stversions/lease~20260101-120000.txt", ".syncthing.lease.txt.tmp"):
        (tmp_path / path).parent.mkdir(exist_ok=True)
        (tmp_path / path).touch()
    assert [path for path, _ in filter(None, Walk(Filter(str(tmp_path), [], [], [], [])))] == ["lease.txt"]


def test_a_mail_programs_bookkeeping_is_no_document(tmp_path):
    kept = ["cur/1772528400.M1.box:2,S", "dovecot.conf"]
    others = [".uidvalidity", ".mbsyncstate.journal", "dovecot-uidlist", "dovecot.index.log", ".notmuch/xapian/iam"]
    for name in kept + others:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("1")
    assert sorted(found[0] for found in Walk(Filter(str(tmp_path), (), (), (), ())) if found) == kept
