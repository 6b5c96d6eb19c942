"""Escaping of user text for terminals, Markdown and spreadsheets."""

import re

# Control characters, and the characters that reorder or break a line.
_CONTROL_CODES = [*range(32), *range(127, 160), *range(0x2028, 0x202F), *range(0x2066, 0x206A)]
_TERMINAL_ESCAPES = {code: chr(code).encode("unicode_escape").decode() for code in _CONTROL_CODES}
MARKDOWN_ESCAPES = _TERMINAL_ESCAPES | {ord(character): "\\" + character for character in "\\`*_[]<>|~&$!#"}

# Python and polars both accept these patterns.
FORMULA_PATTERN = r"^\s*[=+\-@]|^[\t\r]"
NUMBER_PATTERN = r"^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?$"


def escape_formula(text: str) -> str:
    """Prefix an apostrophe to text that a spreadsheet would evaluate as a formula.

    Text that already looks escaped gets another, so that `unescape_formula` is an exact inverse.
    """
    return "'" + text if re.match(FORMULA_PATTERN, text.lstrip("'")) else text


def unescape_formula(text: str) -> str:
    return text.removeprefix("'") if re.match(FORMULA_PATTERN, text.lstrip("'")) else text


def escape_terminal(text: str) -> str:
    """Replace control characters by their backslash escapes."""
    return text.translate(_TERMINAL_ESCAPES)


def escape_markdown(text: str) -> str:
    return text.translate(MARKDOWN_ESCAPES)
