"""The patch, and names that are awkward in one."""

import json
import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from appliance.changes.edits import Edit, Entry
from appliance.changes.names import escaped, unescaped
from appliance.changes.patch import patch
from tests.sandbox.box import as_git_sees, git, patched_copy, write_files

ODD_NAMES = ["a b", "tab\there", "new\nline", '"quoted"', "back\\slash", "é", os.fsdecode(b"caf\xe9"), "-rf", "end "]


def test_git_applies_the_diff_of_every_kind_of_change(either):
    box = either.write({f"odd/{name}": name.encode(errors="replace") for name in ODD_NAMES})
    box.write({"text": "".join(f"{n}\n" for n in range(40)), "crlf": "a\r\nb\rc", "binary": b"\0\1" * 99, "tool": "x"})
    box.write({"to-folder": "1", "to-file/inner": "2", "to-link": "3", "moved": "same", "dead": b"\0", "private": "p"})
    (box.workspace / "link").symlink_to("text")
    box.open().do(
        r"""for file in odd/*; do echo more >> "$file"; done; sed -i '3d; 30s/.*/new/' text; printf '\r\n' >> crlf
        printf '\377' >> binary; chmod +x tool; chmod 600 private; rm -r to-* dead; mkdir to-folder empty
        echo 4 | tee to-folder/inner to-file; ln -s x to-link; ln -sf crlf link; mv moved 'moved on'; touch blank"""
    )
    diff = box.call("diff", binary=True)
    patched = patched_copy(box.workspace, box.root / "patched", diff)
    box.call("apply")
    assert as_git_sees(patched) == as_git_sees(box.tree())
    assert b"# mode 644 -> 600: private\n" in diff and b"# empty folder added: empty\n" in diff
    assert b"rename to moved on\n" in diff and b"@@ -1,6 +1,5 @@\n 0\n 1\n-2\n 3\n" in diff
    assert box.call("diff", binary=True) == diff


def test_odd_names_cross_json_and_come_back(box):
    box.write(dict.fromkeys(ODD_NAMES, "1")).open().do('for file in ./*; do echo 2 > "$file"; done')
    names = [json.loads(change.model_dump_json())["path"] for change in box.call("changes")]
    assert '"caf\\351"' in names and "new\nline" in names
    for name in names:
        assert box.call("read", name) == b"2\n" and box.call("diff", [name]).count(b"diff --git") == 1
    box.call("apply", names)
    assert {path: content for path, (_, content) in box.tree().items()} == dict.fromkeys(ODD_NAMES, b"2\n")


@settings(derandomize=True, database=None, deadline=None)
@given(st.binary(min_size=1).filter(lambda name: b"/" not in name))
def test_any_name_has_one_text_form(name):
    assert os.fsencode(unescaped(escaped(os.fsdecode(name)).encode().decode())) == name


def test_new_files_that_git_ignores_wait_and_are_shown(box):
    box.write(
        {".gitignore": "\ufeff*.log\r\n!keep.log\r\nbuild/\r\nbad\\\r\n", "sub/.gitignore": "/local\n", "old.log": ""}
    )
    git(box.workspace, "init", "-q")
    box.write({".git/info/exclude": "mine\n"})
    names = "new.log keep.log old.log build/out build/keep.log sub/local local mine"
    diff = box.open().do(f"mkdir build; echo 1 | tee {names}").call("diff").decode()
    shown = {line.removeprefix("+++ b/") for line in diff.splitlines() if line.startswith("+++")}
    ignored = set(box.see("git ls-files --others --ignored --exclude-standard").split()) - {"old.log"}
    (reason,) = box.call("holds")
    assert shown == set(names.split())
    assert set(reason.partition(": ")[2].split(", ")) == ignored


def test_the_rules_above_the_workspace_and_the_users_own_count_as_they_do_for_git(box, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(box.root / "config"))
    write_files(box.root, {".gitignore": "*.log\n/workspace/out/*\n!out/\n", "config/git/ignore": "*.swp\n"})
    git(box.root, "init", "-q")
    box.write({".gitignore": "!keep.log\n!docs/\n"}).open()
    box.do("mkdir out docs; touch a.log keep.log a.swp plain out/a docs/b.log")
    assert box.call("holds")[0].endswith(": a.log, a.swp, docs/b.log, out/a")
    write_files(box.root, {".gitignore": "workspace/\n"})
    assert box.call("holds") == []


def test_a_folder_that_was_sent_cannot_have_the_boxs_files_read_as_its_rules(box):
    write_files(box.root, {"private": "plain\n"})
    box.workspace = box.home.scratch / "run"
    box.write({".git/config": f"[core]\nexcludesFile = {box.root}/private\n", ".git/info/exclude": "mine\n"})
    assert box.open().do("touch plain mine").call("holds")[0].endswith(": mine")


def test_a_file_that_is_hard_to_compare_still_gets_a_right_patch(tmp_path):
    contents = {"old": b"".join(b"%d\n" % (n % 150) for n in range(30_000))}
    contents["new"] = b"".join(b"%d\n" % (n * 7 % 151) for n in range(30_000))
    (tmp_path / "file").write_bytes(contents["old"])
    edit = Edit(Entry("file", 0o644, "old"), Entry("file", 0o644, "new"))
    git(tmp_path, "apply", stdin=patch({"file": edit}, contents.__getitem__))
    assert (tmp_path / "file").read_bytes() == contents["new"]


def test_a_run_cannot_free_its_files_by_changing_what_git_ignores(box):
    box.write({".gitignore": "planted\n"}).open().do(": > .gitignore").call("apply")
    assert box.do("echo 1 > planted").call("holds")


def test_an_output_that_the_owner_named_does_not_wait_for_being_ignored(box):
    box.write({".gitignore": "reports/\n"}).open(outputs=("reports",)).do("mkdir reports; echo 1 > reports/today")
    assert box.call("holds") == []


def test_a_binary_file_takes_one_line_and_the_rest_still_applies(box):
    diff = box.open().do("head -c 20000 /dev/urandom > photo; printf '\\0' >> photo; echo 1 > text").call("diff")
    assert [line for line in diff.splitlines() if b"photo" in line] == [b"# binary file added: photo (20,001 bytes)"]
    assert patched_copy(box.workspace, box.root / "patched", diff).keys() == {"text"}


def added(content):
    return patch({"file": Edit(None, Entry("file", 0o644, "new", len(content)))}, lambda _: content)


@pytest.mark.parametrize("codec", ["utf-16", "utf-16-le", "utf-16-be"])
def test_utf_16_text_is_readable(codec):
    assert "# +Grüße\r\n".encode() in added("Grüße\r\nfrom home\r\n".encode(codec))


def test_a_huge_file_takes_one_line_and_is_not_read():
    edits = {"film": Edit(None, Entry("file", 0o644, "film", 2**32)), "a": Edit(None, Entry("file", 0o644, "a", 2))}
    diff = patch(edits, {"a": b"1\n"}.__getitem__)
    assert b"# too large to show, added: film (4.0 GB" in diff and b"+1\n" in diff
