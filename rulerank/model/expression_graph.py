"""A lazy expression over the stored values of one shard, as the input of a task."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, eq=False, slots=True)
class Node:
    function: Callable[..., Any] | None  # None for a stored value, whose handle is the only argument
    arguments: list[Any]  # nodes and constants


@dataclass(frozen=True, slots=True)
class _Slot:
    index: int  # of the step whose result this is


@dataclass(frozen=True, slots=True)
class _Program:
    """Runners pass this through unchanged, whereas they resolve the handles in a list."""

    steps: list[Node]  # in topological order, with slots for nodes, and input indices for handles


def compile_graph(root: Node) -> list[Any]:
    """Return the handles that `root` needs, followed by its program. A shared node is evaluated once."""
    handles: list[Any] = []
    steps: list[Node] = []
    slots: dict[Node, _Slot] = {}
    stack = [root]
    while stack:
        if (node := stack[-1]) in slots:
            stack.pop()
        elif pending := [a for a in node.arguments if isinstance(a, Node) and a not in slots]:
            stack += pending[::-1]
        else:
            arguments = [slots[a] if isinstance(a, Node) else a for a in node.arguments]
            slots[node] = _Slot(len(steps))
            steps.append(Node(node.function, arguments if node.function else [len(handles)]))
            handles += [] if node.function else arguments
    return [*handles, _Program(steps)]


def run_program(inputs: list[Any]) -> Any:
    """Evaluate the result of `compile_graph`, with values for its handles. Each is freed after its last use."""
    steps: list[Node] = inputs[-1].steps
    last_uses = {a: index for index, step in enumerate(steps) for a in step.arguments if isinstance(a, _Slot)}
    values: dict[_Slot, Any] = {}
    for index, step in enumerate(steps):
        arguments = [values[a] if isinstance(a, _Slot) else a for a in step.arguments]
        for slot in {a for a in step.arguments if isinstance(a, _Slot) and last_uses[a] == index}:
            del values[slot]
        values[_Slot(index)] = step.function(*arguments) if step.function else inputs[arguments[0]]
    return values[_Slot(len(steps) - 1)]
