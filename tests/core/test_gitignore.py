import pytest

from appliance.core.errors import UsageError
from appliance.core.formats.gitignore import Patterns, is_valid


@pytest.mark.parametrize(
    ("lines", "path", "by_default", "as_git"),
    [
        (["*.log"], "a/b.log", True, True),
        (["a/"], "a/b/c", True, True),
        (["*.log", "!a/**"], "a/b.log", False, False),
        (["*.log", "!a/"], "a/b.log", False, True),
        (["*", "!*/", "!*.md"], "a/b.txt", False, True),
        (["*", "!*/", "!*.md"], "a/b.md", False, False),
        (["b/", "!a/**/"], "a/b/c", False, False),
        (["./a"], "a", True, False),
        (["/"], "a", True, False),
    ],
)
def test_rules_differ_from_git_only_in_folder_exceptions_and_the_top(lines, path, by_default, as_git):
    assert Patterns(lines).matches(path) == by_default
    assert Patterns(lines, as_git=True).matches(path) == as_git


def test_an_invalid_pattern_is_refused():
    assert not is_valid("a\\")
    with pytest.raises(UsageError):
        Patterns(["a\\"])
