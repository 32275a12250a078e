"""What leaves the laptop. No box is needed."""

import os

import pytest

from appliance.core.errors import TooLargeError, UsageError
from appliance.laptop import folders
from tests.sandbox.box import git


def scan(laptop, folder=None, **record):
    found = folders.at(laptop.home, folder or laptop.folder)
    with found.taken():
        found.include(record.pop("include", ()))
        found.note(**record)
        return found.scan()


def files(found):
    return {path for path, row in found.listing.items() if row[0] != "folder" and ".git" not in path.split("/")}


def test_what_is_left_out_is_what_git_ignores(laptop, tmp_path):
    ignore = "*.log\n!keep.log\n/build\ncache/\ndocs/**/draft*\nout/*\n!out/kept\n\\#odd\nforced/\n"
    names = "a.log keep.log build/x src/build/x cache/y src/cache docs/a/b/draft1 docs/final out/kept out/gone #odd"
    laptop.write(dict.fromkeys([*names.split(), "src/t.tmp", "t.tmp", "src/a.log", "mine", "x.swp"], "x"))
    laptop.write({".gitignore": ignore, "src/.gitignore": "*.tmp\n!a.log\n", "forced/in": "", "forced/out": ""})
    laptop.box.write({".config/git/ignore": "*.swp\n"}, tmp_path / "laptop-user")
    git(laptop.folder, "init", "-q")
    git(laptop.folder, "add", "-f", "forced/in")
    laptop.write({".git/info/exclude": "mine\n"})
    by_git = git(laptop.folder, "ls-files", "-co", "--exclude-standard", "-x", "*.swp").decode().split()
    assert files(scan(laptop)) == set(by_git) and {"forced/in", "src/a.log"} < set(by_git)
    assert files(scan(laptop, laptop.folder / "docs")) == {"final"}


def test_an_exception_for_a_folder_does_not_free_what_another_file_ignores_in_it(laptop):
    laptop.write({".gitignore": "*.log\n", "a/.gitignore": "!docs/\n", "a/docs/b.log": "", "a/docs/b": ""})
    assert files(scan(laptop)) == {".gitignore", "a/.gitignore", "a/docs/b"}


@pytest.mark.parametrize("saved", [b"\xef\xbb\xbfa\r\nb\r\n", b"a  \n\nb", "a\r\nb\r\n".encode("utf-16")])
def test_an_ignore_file_holds_however_it_was_saved_and_without_git(laptop, saved):
    laptop.write({".gitignore": saved, "a": "", "b": "", "c": ""})
    assert files(scan(laptop)) == {".gitignore", "c"}


def test_letter_case_counts_in_an_ignore_file_only_where_it_does_for_git(laptop):
    laptop.write({".gitignore": "/Docs/private\n", "docs/Private/a": ""})
    git(laptop.folder, "init", "-q")
    assert "docs/Private/a" in files(scan(laptop))
    git(laptop.folder, "config", "core.ignorecase", "true")
    assert files(scan(laptop)) == {".gitignore"}


def test_include_adds_ignored_files_and_never_a_secret(laptop):
    laptop.write({".gitignore": "dist\n.env\n", "node_modules/p/i.js": "", "node_modules/p/.env": "", ".env": ""})
    laptop.write({"dist/a/x": "", "dist/b": "", "sub/.ENV.local": "", ".env.example": "", ".ssh/key": "", "k.cer": ""})
    usual = {".gitignore", ".env.example", "k.cer"}
    assert files(scan(laptop)) == usual
    assert files(scan(laptop, include=["node_modules", ".env", "dist/a"])) == usual | {
        "node_modules/p/i.js",
        "dist/a/x",
    }
    assert files(scan(laptop, secrets=("*.cer", "!.env"))) == usual - {"k.cer"}


def test_the_laptops_own_key_and_what_links_lead_to_stay_behind(laptop, tmp_path):
    laptop.box.write({"elsewhere/private": "x"}, tmp_path)
    laptop.home = type(laptop.home)(laptop.folder / "home", laptop.folder / "home")
    (laptop.folder / "link").symlink_to(tmp_path / "elsewhere")
    os.mkfifo(laptop.folder / "pipe")
    found = scan(laptop)
    assert list(found.listing) == ["link"] and found.left_out == {"home": "secret", "pipe": "unreadable"}


def test_an_edit_that_keeps_the_size_and_the_date_is_noticed(laptop):
    laptop.write({"a": "one"})
    os.utime(laptop.folder / "a", ns=(1, 1))
    before = scan(laptop).listing["a"]
    laptop.write({"a": "two"})
    os.utime(laptop.folder / "a", ns=(1, 1))
    assert scan(laptop).listing["a"][2] != before[2]


def test_too_large_a_folder_and_the_whole_home_are_refused(laptop, tmp_path):
    laptop.write({"a": "x" * 100})
    with pytest.raises(TooLargeError, match="upload_mb"):
        scan(laptop, most_bytes=99)
    with pytest.raises(UsageError, match="a folder inside it"):
        scan(laptop, tmp_path)
