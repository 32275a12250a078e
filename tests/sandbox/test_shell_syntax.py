"""The words of a command, as the gate and the reading of a check both get them."""

import pytest

from appliance.core.formats.shell_syntax import literal, nodes_of, words_of


@pytest.mark.parametrize("before", ["", "true && ", "true | ", "! ", "true; ", "true || true | "])
def test_an_argument_after_a_redirection_belongs_to_the_last_command(before):
    *others, last = (node for node in nodes_of(f"{before}rm 2>/dev/null -r x") if node.type == "command")
    assert list(map(literal, words_of(last))) == ["rm", "-r", "x"]
    assert [len(words_of(other)) for other in others] == [1] * before.count("true")


def test_a_redirection_may_come_first():
    (command,) = (node for node in nodes_of("2>/dev/null rm -r x") if node.type == "command")
    assert list(map(literal, words_of(command))) == ["rm", "-r", "x"]
