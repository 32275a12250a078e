import pytest

from appliance.core.errors import UsageError
from appliance.evals.calibration import read_cases
from appliance.evals.retrieval import read_questions


@pytest.mark.parametrize(
    "text",
    [
        '[{"Question": "Rent?", "Sources": ["a.md"]}]',
        '\n{"query": "Rent?", "file": "a.md"}\r\n\n',
        "Question;Source\nRent?;a.md\n",
    ],
)
def test_questions_are_read_from_json_json_lines_or_a_table(tmp_path, text):
    (file := tmp_path / "questions").write_text(text)
    assert read_questions(file) == {"Rent?": {"a.md"}}


@pytest.mark.parametrize("read", [read_questions, lambda file: read_cases(file, ())])
@pytest.mark.parametrize("content", [b"", b"{", b"[1]", b"[" * 100_000, b"\0\1\2", b"a," * 20_000], ids=range(6))
def test_a_file_that_cannot_be_read_is_named(tmp_path, read, content):
    (file := tmp_path / "cases").write_bytes(content)
    with pytest.raises(UsageError, match=str(file)):
        read(file)
