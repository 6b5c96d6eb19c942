"""Load beliefs from a knowledge file, or from the JSON that a rule file carries to later stages."""

import json
from collections.abc import Mapping
from dataclasses import astuple
from typing import Any

from rulerank.errors import InputError, UsageError
from rulerank.inputs.knowledge_file import KnowledgeInput, open_knowledge
from rulerank.knowledge.document import parse_knowledge
from rulerank.knowledge.model import Knowledge, Term, Trapezoid
from rulerank.model.items import format_value_item

_EXAMPLE = 'A belief is the line [[belief]] followed by one like rule = "sex=female => survived=yes".'


def open_beliefs(source: KnowledgeInput | None) -> Knowledge:
    """Open knowledge that must contain at least one belief."""
    if source is None:
        raise UsageError(f"--knowledge is required: a file of beliefs. {_EXAMPLE}")
    if not (knowledge := open_knowledge(source)).beliefs:
        raise InputError(f"{knowledge.origin} has no belief, and at least one is required. {_EXAMPLE}")
    return knowledge


def serialize_beliefs(knowledge: Knowledge) -> str:
    """Return the beliefs and their definitions as JSON in the file's layout. `knowledge` must be unbound."""
    terms: dict[str, dict[str, Any]] = {}
    for term in knowledge.terms:
        terms.setdefault(term.column, {})[term.name] = _serialize_shape(term)
    document = {
        "classes": dict(knowledge.classes),
        "terms": terms,
        "theory": knowledge.theory and {"rules": list(map(str, knowledge.theory))},
        "belief": [vars(belief) | {"rule": str(belief.rule)} for belief in knowledge.beliefs],
    }
    return json.dumps({section: content for section, content in document.items() if content})


def deserialize_beliefs(text: str) -> Knowledge:
    try:
        document = dict(json.loads(text))
    except ValueError, TypeError:
        raise InputError("The beliefs stored in the rule file are damaged. Pass --knowledge.") from None
    return parse_knowledge(document, "The rule file's knowledge")


def _serialize_shape(term: Term) -> Any:
    if isinstance(term.shape, Mapping):
        return {
            name.removeprefix(format_value_item(term.column, "")): degree
            for name, degree in term.shape.items()
        }
    return astuple(term.shape) if isinstance(term.shape, Trapezoid) else term.shape
