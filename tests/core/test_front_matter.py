import pytest

from appliance.core.errors import UsageError
from appliance.core.formats.front_matter import parse


@pytest.mark.parametrize(
    ("content", "cause"), [(b"---\na: 1\nText", "no closing ---"), (b"---\nexpires: 2026-13-01\n---\nText", "month")]
)
def test_front_matter_that_is_not_valid_is_refused_with_its_cause(content, cause):
    with pytest.raises(UsageError, match=cause):
        parse(content, "fact.md")
