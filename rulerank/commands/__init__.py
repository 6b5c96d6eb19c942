"""The registry of commands. Each has a package here, whose `command.py` declares it. None imports another."""

from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import Any

lazy from rulerank.declaration.command import Declaration
lazy from rulerank.render.finders import FinderView

GROUPS = {
    "Find": (
        "mine",
        "find-subgroups",
        "explain-change",
        "find-exceptions",
        "find-simpson",
        "find-unexpected",
        "find-actions",
        "find-redescriptions",
        "find-invariants",
        "learn-rules",
        "compress",
        "summarize",
    ),
    "Rank": (
        "score",
        "filter",
        "filter-by-templates",
        "select-top-k",
        "rate",
        "learn-interest",
        "learn-beliefs",
    ),
    "Use": ("apply",),
    "Look": ("describe", "show", "report", "compare", "check", "measures"),
}


def list_command_names() -> list[str]:
    return [name for names in GROUPS.values() for name in names]


def load_declaration(name: str) -> Declaration[..., Any]:
    """Import one command, without the libraries that it needs only to run."""
    module = import_module(_get_module_name(name, "command"))
    # Copying the namespace leaves its lazy imports unresolved.
    declarations = (
        getattr(value, "declaration", None) for value in vars(module).copy().values() if callable(value)
    )
    return next(declaration for declaration in declarations if declaration and declaration.name == name)


def load_view_module(name: str) -> ModuleType:
    return import_module(_get_module_name(name, "view"))


def load_finder_view(name: str) -> FinderView | None:
    """Return the `VIEW` in a command's view.py, if any. `name` may come from a file, so it is checked."""
    if name not in list_command_names() or not find_spec(_get_module_name(name, "view")):
        return None
    return getattr(load_view_module(name), "VIEW", None)


def _get_module_name(command_name: str, module_name: str) -> str:
    return f"rulerank.commands.{command_name.replace('-', '_')}.{module_name}"
