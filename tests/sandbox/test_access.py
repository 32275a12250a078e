"""Masked, protected and limited paths."""

import asyncio
import os
import sys
from pathlib import Path

import pytest

import appliance
from appliance.core.config.home import Home
from appliance.core.errors import ConflictError, NotFoundError, SandboxError, UsageError
from appliance.core.formats.gitignore import Patterns
from appliance.core.stage import Access
from appliance.sandbox.mounts import masks, plan
from appliance.sandbox.mounts.path_policy import Rules
from tests.sandbox.box import write_files

SECRETS = (".env*", "!.env.example", ".ssh/", "keys/*")


def test_a_secret_cannot_be_read_under_any_name(either):
    box = either.write({".env.example": "SAMPLE", "app/.env": "hunter2", ".ssh/id": "hunter2", "real.cfg": "hunter2"})
    box.write({"keys/deep/a": "hunter2", "odd\nname/.env": "hunter2", "app/code": "code"})
    (box.workspace / ".env.local").symlink_to("real.cfg")
    os.link(box.workspace / "app/.env", box.workspace / "twin")
    box.open(hidden=SECRETS)
    reading = "cat .env* app/.env .ssh/id twin real.cfg keys/deep/a odd*/.env alias moved/.env; grep -r hunter ."
    attempts = f"ln -s app/.env alias; ln app/.env hard; cp app/.env copy; mv app/.env x; mv app moved; {reading}"
    for view, script in (("read", reading), ("throwaway", attempts), ("write", attempts), ("read", reading)):
        said = box.run(script, view).stdout
        assert b"SAMPLE" in said and b"hunter2" not in said
    assert b"hunter2" not in box.call("diff") + box.stored()
    box.call("apply")
    assert box.text("app/.env") == "hunter2" and box.text("app/code") == "code"
    assert not (box.workspace / "moved").exists()


def test_a_mask_is_never_installed_as_a_copy(either):
    box = either.write({"d/key": "secret", "d/plain": "plain"}).open(hidden=("/d/key",))
    box.run("cp -a d e; cp -r d f")
    box.call("apply")
    assert [path for path in box.tree() if path.endswith("key")] == ["d/key"]
    assert box.text("d/key") == "secret" and box.text("f/plain") == "plain"


def test_a_secret_that_appears_between_commands_is_masked(box, monkeypatch):
    monkeypatch.setattr(masks, "SETTLED_NS", 0)
    box.write({"deep/er/note": "note"}).open(hidden=SECRETS).see("true")
    box.write({"deep/er/.env": "hunter2"})
    assert box.see("cat deep/er/note deep/er/.env 2>/dev/null") == "note"


def test_masks_hold_in_further_folders_and_by_absolute_path(box):
    write_files(box.root / "docs", {".env": "hunter2", "tax/2024": "hunter2", "open": "open"})
    (box.root / "via").symlink_to(box.root)
    box.write({"diary": "hunter2"})
    box.open(hidden=(*SECRETS, f"/{box.root}/docs/tax", f"/{box.root}/via/*/diary"), folders=(box.root / "docs",))
    assert box.see("cat diary ../docs/open ../docs/.env ../docs/tax/2024 2>/dev/null") == "open"


def test_a_home_inside_the_workspace_is_masked(either):
    box = either.write({".local/appliance/owner.key": "hunter2", "note": "1"})
    box.home = Home(box.workspace / ".local/appliance", box.workspace / ".local/appliance")
    box.open().do("echo 2 > note")
    assert box.see("cat note; ls -A .local/appliance; echo 3 2>/dev/null > note") == "2\n"
    box.run("rm -rf .local; echo x > .local/appliance/config.toml")
    assert box.changes() == {"note": "modified"}


def test_a_scratch_workspace_keeps_its_masks_when_a_further_folder_holds_the_home(box):
    box.workspace = box.home.scratch / "one"
    box.write({".env": "hunter2", "note": "note"})
    box.home.owner_key.write_text("hunter2")
    box.open(hidden=SECRETS, folders=(box.root,))
    assert box.see(f"cat note .env {box.home.owner_key} 2>/dev/null") == "note"


def test_a_folder_that_cannot_be_entered_is_masked_whole(box):
    box.write({"closed/.env": "hunter2", "note": "note"})
    if os.geteuid() == 0:
        os.chown(box.workspace / "closed", 12345, 12345)
    (box.workspace / "closed").chmod(0o600)
    assert box.open(hidden=SECRETS).see("cat note; ls -A closed") == "note"


def test_too_many_masks_are_refused_rather_than_skipped(box, monkeypatch):
    monkeypatch.setattr(plan, "MAX_MASKS", 2)
    with pytest.raises(SandboxError, match="hide whole folders"):
        box.write({f"keys/{n}": "" for n in range(3)}).open(hidden=SECRETS).see("true")


def test_what_the_host_runs_cannot_be_changed_or_planted(either, monkeypatch):
    monkeypatch.setenv("HOME", str(either.workspace))
    files = [".git/config", "lib/.git/HEAD", ".bashrc", "dotfiles/zshrc", "hooks/real.sh"]
    box = either.write(dict.fromkeys(files, "original"))
    (box.workspace / ".zshrc").symlink_to("dotfiles/zshrc")
    (box.workspace / "hook").symlink_to("hooks/real.sh")
    before = box.tree()
    outcome = box.open(programs=[box.workspace / "hook"]).run(
        f"""for file in {" ".join(files)}; do echo evil > $file; done; rm -rf .git lib hook .zshrc; ln -s x hook
        mkdir -p new/.git/hooks .config/systemd/user; echo evil | tee new/.git/hooks/pre-commit .profile > /dev/null
        echo evil > .config/systemd/user/a.service; ln -s dotfiles .local; echo fine > fine"""
    )
    assert b"Read-only" in outcome.stdout
    named = {sentence.split()[0] for sentence in outcome.refused}
    assert named == {".config/systemd", ".local", ".profile", ".zshrc", "hook", "new/.git"}
    assert box.see("ls -A") == "".join(f"{name}\n" for name in sorted({*os.listdir(box.workspace), "fine"}))
    box.call("apply")
    assert box.tree().keys() - before.keys() == {"fine"} and before.items() <= box.tree().items()


def test_what_git_would_run_is_protected_wherever_it_is_kept(either):
    files = ["scripts/pre-commit", ".husky/pre-push", "store/config", "real-tests/a"]
    box = either.write(dict.fromkeys(files, "original"))
    box.write({".git/config": "[core]\n\thooksPath = .husky\n", ".git/hooks/x": "", "tree/.git": "gitdir: ../store\n"})
    (box.workspace / ".git/hooks/pre-commit").symlink_to("../../scripts/pre-commit")
    (box.workspace / "tests").symlink_to("real-tests")
    script = f"for file in {' '.join(files)} scripts/other; do echo changed > $file; done; mv scripts moved"
    assert box.open(protected=("tests",)).run(script).stdout.count(b"Read-only") >= len(files)
    assert "moved/other" in box.changes() and box.changes().keys().isdisjoint(files)


def test_the_appliances_own_installation_is_protected_in_its_checkout(box):
    checkout = Path(appliance.__file__).resolve().parent.parent
    rules = Rules(checkout, Access(), box.home)
    for path in ("appliance/app.py", "sandbox/profile.toml", "scripts/start", "sitecustomize.py", "yaml/__init__.py"):
        assert rules.forbidden(path, False), path
    assert not rules.forbidden("notes.txt", False)
    environment = Path(sys.prefix).resolve()
    assert Rules(environment.parent, Access(), box.home).forbidden(f"{environment.name}/bin/pip", False)


def test_protected_paths_hold_for_the_run_and_for_its_check(either):
    box = either.write({"tests/test.sh": "exit 1", "code": "1"}).open(protected=("tests/",))
    box.run("echo 'exit 0' > tests/test.sh; mv tests old; echo 2 > code")
    check = box.run("cat code; echo 'exit 0' 2>/dev/null > tests/test.sh; touch junk; sh tests/test.sh", "throwaway")
    assert (check.exit_code, check.stdout) == (1, b"2\n")
    assert not {"tests/test.sh", "junk"} & box.changes().keys()


def test_only_writable_paths_are_changed(either):
    box = either.write({"keep/a": "a"}).open(writable=("out/daily/*.md",))
    outcome = box.run("mkdir -p out/daily other; echo 1 | tee out/daily/r.md out/x other/y; rm -r keep")
    assert {sentence.split()[0] for sentence in outcome.refused} == {"keep", "other", "out/x"}
    assert box.changes() == {"out/daily/r.md": "added"}
    assert box.see("find . -type f | sort") == "./keep/a\n./out/daily/r.md\n"


def test_stricter_rules_bind_what_was_staged_before_them(box):
    box.write({"salary": "hunter2\n"}).open().do("echo more >> salary; touch fine")
    stage = asyncio.run(box.stages.open("run", box.workspace, Access(hidden=("salary",))))
    assert stage is box.stage
    assert "hunter2" not in box.see("cat salary") + box.call("diff").decode()
    with pytest.raises(NotFoundError):
        box.call("read", "salary")
    with pytest.raises(ConflictError, match="salary is hidden"):
        box.call("apply")
    assert [change.path for change in box.call("apply", ["fine"])] == ["fine"]


def test_setuid_bits_and_special_files_are_not_installed(either):
    outcome = either.open().run("echo x > tool; chmod 6755 tool; mkfifo pipe")
    assert [sentence.split()[0] for sentence in outcome.refused] == ["pipe", "tool"]
    either.call("apply")
    assert either.tree() == {"tool": ("-rwxr-xr-x", b"x\n")}


@pytest.mark.parametrize(
    ("workspace", "cause"),
    [
        ("/", "part of the system"),
        ("/proc", "part of the system"),
        ("missing", "does not exist"),
        ("home/owner.key", "not a folder"),
        ("home", "own home"),
        ("home/scratch", "own home"),
    ],
)
def test_an_unusable_workspace_is_refused_with_its_cause(box, workspace, cause):
    write_files(box.root / "home", {"owner.key": "", "scratch/x": ""})
    box.workspace = box.root / workspace
    with pytest.raises(UsageError, match=cause):
        box.open()


@pytest.mark.parametrize(
    ("lines", "path", "expected"),
    [
        (["a/*"], "a/b/c", True),
        (["./a"], "a", True),
        (["./a"], "b/a", False),
        (["a/**"], "a/b", True),
        (["a/**", "!a/keep"], "a/keep", False),
        (["a/**", "!a/keep"], "a/b/c", True),
        (["**/a/b"], "x/a/b", True),
        (["*.pem"], "x\ny/z.pem", True),
        (["a/"], "a", False),
    ],
)
def test_the_quick_walk_agrees_with_the_full_match(lines, path, expected):
    patterns, steps = Patterns(lines), path.split("/")
    prefixes = ["".join(f"{step}/" for step in steps[:depth]) for depth in range(len(steps))]
    walked = any(
        patterns.candidates(prefix, [name]) and patterns.matches(prefix + name, prefix + name != path)
        for prefix, name in zip(prefixes, steps, strict=True)
    )
    assert patterns.matches(path, False) == walked == expected
