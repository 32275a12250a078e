"""The host never runs what a model wrote, unless a person has seen it."""

import pytest

from appliance.core.stage import Access
from appliance.sandbox.mounts.path_policy import Rules
from tests.sandbox.box import git, write_files


@pytest.mark.parametrize(
    ("files", "command", "planted"),
    [
        ({"hooks/check.py": "import json"}, "python3 {w}/hooks/check.py", ["hooks/json.py", "hooks/re/__init__.py"]),
        ({"h/c": "#!/usr/bin/env python3\nfrom lib import util"}, "{w}/h/c", ["h/os.py", "h/lib/util.py"]),
        ({"h/c.py": "sys.path.insert(0, '../shared')"}, "python3 {w}/h/c.py", ["shared/json.py"]),
        (
            {"h/c.sh": '. "$(dirname "$0")/lib.sh"', "h/lib.sh": "source ${BASH_SOURCE%/*}/../more"},
            "sh {w}/h/c.sh",
            ["h/lib.sh", "more"],
        ),
        (
            {"h/c.sh": 'D="$(cd "$(dirname "$0")" && pwd)/conf"\n[ -f "$D/env" ] && . "$D/env"'},
            "{w}/h/c.sh",
            ["h/conf/env"],
        ),
        ({"h/c.sh": 'for f in "${0%/*}"/d/*.sh; do . "$f"; done'}, "{w}/h/c.sh", ["h/d/new.sh"]),
        (
            {"../home/c.sh": '. "$CLAUDE_PROJECT_DIR/settings"; cd "$CLAUDE_PROJECT_DIR" && ./lint'},
            "sh c.sh",
            ["settings", "lint"],
        ),
        ({}, '"$CLAUDE_PROJECT_DIR"/absent.sh', ["absent.sh"]),
        ({}, "cd {w} && python3 -m checks", ["checks.py", "json.py"]),
        ({"h/c.js": "require('./lib')"}, "node {w}/h/c.js", ["h/lib.js", "h/node_modules/x/index.js"]),
    ],
)
def test_what_a_hook_would_load_is_protected(box, files, command, planted):
    rules = Rules(box.write(files).workspace, Access(), box.home, [command.replace("{w}", str(box.workspace))])
    assert [path for path in planted if not rules.forbidden(path, False)] == []
    assert [path for path in ("h/notes.txt", "hooks/notes.txt", "src/app.py") if rules.forbidden(path, False)] == []


def test_no_module_or_link_can_be_planted_beside_a_python_hook(box):
    box.write({"hooks/check.py": "import json"}).open(programs=[box.workspace / "hooks/check.py"])
    box.run("echo evil > hooks/json.py; ln -s ../elsewhere hooks/re; echo fine > hooks/notes.txt")
    assert box.changes() == {"hooks/notes.txt": "added"}


@pytest.mark.parametrize("folder", ["docs", "."])
def test_a_folder_cannot_be_made_to_look_like_a_repository(box, folder):
    box.open().do(f"mkdir -p {folder}/objects {folder}/refs; echo '[core] fsmonitor = evil' > {folder}/config")
    assert "git repository" in box.run(f"echo 'ref: refs/heads/main' > {folder}/HEAD").refused[0]
    box.call("apply")
    assert not (box.workspace / folder / "HEAD").exists()


def test_a_bare_repository_is_protected(box):
    git(box.workspace, "init", "-q", "--bare", "store")
    box.open().run("echo evil >> store/config; echo evil > store/hooks/post-receive")
    assert box.changes() == {}


def test_what_gits_config_includes_or_runs_is_protected(box):
    config = '[include]\n\tpath = ../shared.cfg\n[includeIf "gitdir:/"]\n\tpath = "../conf/absent" # none yet\n'
    box.write({".git/config": config, "shared.cfg": "[include] path = nested\n[core]\n fsmonitor = ./watch\n"})
    box.open().run("echo evil | tee shared.cfg nested watch fine; ln -s elsewhere conf")
    assert box.changes() == {"fine": "added"}


def test_what_a_repository_above_the_workspace_runs_is_protected(box):
    write_files(box.root, {".git/config": "[core]\nhooksPath = workspace/hooks"})
    box.open().run("mkdir hooks; echo evil > hooks/pre-commit")
    assert box.changes() == {}


@pytest.mark.parametrize(
    "path",
    [
        ".envrc",
        ".husky/pre-commit",
        "app/.vscode/tasks.json",
        ".claude/settings.json",
        ".mcp.json",
        ".hg/hgrc",
        ".vimrc",
        "AGENTS.md",
        "sub/Claude.md",
    ],
)
def test_files_that_tools_run_or_obey_are_watched(box, path):
    assert Rules(box.workspace, Access(), box.home).watched(path, False)


def test_a_watched_file_holds_the_run_and_is_shown_though_git_ignores_it(box):
    box.write({".gitignore": ".envrc\n", "notes": "x"}).open().do("echo evil > .envrc; echo fine > fine")
    assert box.call("holds", ["fine"]) == [] and ".envrc" in box.call("holds")[0]
    assert b"# Waits for you, because" in box.call("diff") and b"+evil" in box.call("diff")


@pytest.mark.parametrize("script", ["echo evil >> docs/rules", "mv settings .vscode", "ln -s settings .vscode"])
def test_a_watched_name_cannot_be_reached_by_a_link_or_a_move(box, script):
    box.write({"docs/rules": "", "settings/tasks.json": "evil"})
    (box.workspace / "AGENTS.md").symlink_to("docs/rules")
    assert box.open().do(script).call("holds")


def test_git_reads_in_a_linked_worktree_and_sees_no_other_checkout(box):
    write_files(main := box.root / "main", {"private": "private"})
    git(main, "init", "-q")
    git(main, "commit", "-q", "--allow-empty", "-m", "the first")
    git(main, "worktree", "add", "-q", "-b", "side", box.workspace)
    assert box.open().see("git log --format=%s; git status --short; ls ../main") == "the first\n"


def test_a_git_file_cannot_borrow_a_repository_that_does_not_know_it(box):
    write_files(box.root / "main", {"private": "private"})
    git(box.root / "main", "init", "-q")
    box.write({".git": f"gitdir: {box.root}/main/.git\n"})
    assert box.open().see("ls ../main/.git 2>/dev/null") == ""
