"""Shell text as bash's grammar reads it: its nodes, and the words of a command."""

import re
from collections.abc import Iterator

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

_BASH = Language(tree_sitter_bash.language())
_CHAINS = ("list", "pipeline", "negated_command")


def nodes_of(source: str) -> Iterator[Node]:
    """In the order written, each before those inside it. The first is the whole text."""
    # The shell joins continued lines even inside a word, and this parser does not.
    pending = [Parser(_BASH).parse(re.sub(r"(?<=[^\s\\])\\\n", "", source).encode()).root_node]
    while pending:
        yield (node := pending.pop())
        pending += reversed(node.named_children)


def words_of(command: Node) -> list[Node]:
    words = command.children_by_field_name("name") + command.children_by_field_name("argument")
    # In `rm 2>/dev/null x`, the parser gives `x` to the redirection.
    return words + [word for each in redirects_of(command) for word in each.children_by_field_name("destination")[1:]]


def redirects_of(command: Node) -> list[Node]:
    """The parser gives those that follow `a && b` or `a | b` to the whole, though they belong to `b`."""
    redirects, node = command.children_by_field_name("redirect"), command
    while (above := node.parent) and above.type in _CHAINS and above.end_byte == node.end_byte:
        node = above
    if above and above.type == "redirected_statement":
        redirects += above.children_by_field_name("redirect")
    return redirects


def text_of(node: Node) -> str:
    return (node.text or b"").decode(errors="replace")


def literal(node: Node) -> str | None:
    """The word without its quoting, or None if the shell will compute it."""
    text = text_of(node)
    match node.type:
        case "word" | "number":
            computed = re.search(r"[*?\[`$]", text) or (text in ("{", "}") and _within_braces(node))
            return None if computed else re.sub(r"\\(.)", r"\1", text)
        case "raw_string":
            return text[1:-1]
        case "string" if all(child.type == "string_content" for child in node.named_children):
            return re.sub(r'\\([$`"\\])', r"\1", text[1:-1])
        case "command_name" | "concatenation":
            parts = [literal(child) for child in node.children]
            return None if None in parts else "".join(filter(None, parts))
    return None


def _within_braces(node: Node) -> bool:
    return node.parent is not None and bool(re.search(r"\{.*(,|\.\.).*\}", text_of(node.parent)))
