"""The HTML writer: a page template lays out blocks with the macros of `blocks.html`."""

from pathlib import Path
from typing import Any

from minijinja import Environment

from rulerank.render.escaping import escape_terminal
from rulerank.render.phrases import truncate_text

_MAX_TEXT_LENGTH = 2_000


def format_html(template: str, **variables: Any) -> str:
    """Fill `template`. Every string in `variables` is escaped, unless `minijinja.safe` marks it."""
    macros = Path(__file__).with_name("blocks.html").read_text("utf-8")
    environment = Environment(
        templates={"page.html": template, "blocks.html": macros},
        auto_escape_callback=lambda _: "html",
        undefined_behavior="strict",
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    return environment.render_template(
        "page.html", **{name: _sanitize_value(value) for name, value in variables.items()}
    )


def _sanitize_value(value: Any) -> Any:
    """Convert to lists and dicts of truncated, printable text. A path may contain lone surrogates."""
    if isinstance(value, str) and not hasattr(value, "__html__"):
        return (
            escape_terminal(truncate_text(value, _MAX_TEXT_LENGTH)).encode(errors="backslashreplace").decode()
        )
    if hasattr(value, "_asdict"):
        return {name: _sanitize_value(member) for name, member in value._asdict().items()}
    return list(map(_sanitize_value, value)) if isinstance(value, list | tuple) else value
