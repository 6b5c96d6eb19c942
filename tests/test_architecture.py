"""Only the command line prints or exits."""

import ast
from pathlib import Path

PACKAGE = Path(__file__).parent.parent / "rulerank"
MODULES = {str(path.relative_to(PACKAGE)): path for path in sorted(PACKAGE.rglob("*.py"))}


def part_of(name):
    return Path(name).parts[0].removesuffix(".py")


def test_only_the_command_line_prints_or_exits():
    for name, path in MODULES.items():
        if part_of(name) not in ("cli", "console") and not name.endswith("shell.py"):
            calls = [
                node.func for node in ast.walk(ast.parse(path.read_bytes())) if isinstance(node, ast.Call)
            ]
            assert not {"print", "sys.exit", "click.echo"} & set(map(ast.unparse, calls)), name
