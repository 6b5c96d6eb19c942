"""Infer the plan for data with columns, one decision after another."""

from collections.abc import Collection
from copy import replace
from typing import Any, cast

from rulerank.diagnostics import DropCause, DropReason, EntityColumnMissing, ReturnsKept
from rulerank.errors import InputError, UsageError
from rulerank.ingest.column_names import is_quantity_name
from rulerank.ingest.inference.columns import (
    drop_unknown_targets,
    find_target_column,
    plan_attributes,
    plan_onehot,
    plan_table,
)
from rulerank.ingest.inference.entities import infer_entity_column
from rulerank.ingest.inference.layout import check_frequencies, find_slots, infer_layout, infer_roles
from rulerank.ingest.inference.totals import find_total_rows
from rulerank.ingest.layouts.base import Layout
from rulerank.ingest.layouts.cells import ListLayout, LongLayout, PaddedLayout
from rulerank.ingest.plan import IngestPlan, PlanNotes
from rulerank.ingest.row_filters import (
    DropIncomplete,
    DropMissingItems,
    DropReturns,
    Weights,
    Where,
    drop_blank_rows,
)
from rulerank.ingest.survey import Survey
from rulerank.ingest.values import infer_list_separator
from rulerank.model.provenance import Exclusion, ExclusionReason
from rulerank.model.read_options import get_entity_column, list_option_values
from rulerank.option import format_flag
lazy from rulerank.ingest.expressions import RowExpression
lazy from rulerank.ingest.times import Times

_SAMPLE_VALUE_COUNT = 10_000


def plan_columns(survey: Survey, notes: PlanNotes, rejected_entities: Collection[str]) -> IngestPlan:
    """`rejected_entities` are the columns that an earlier plan took for entities, and the data contradicted."""
    if notes.options.get("entity_column") in rejected_entities:
        del notes.options["entity_column"]
    plan = _plan_items(survey, notes, rejected_entities)
    options, survey = notes.options, replace(survey, filters=plan.filters, _profiles={})
    plan = replace(plan, entity_column=get_entity_column(options))
    if "attribute_column" in options:
        plan = replace(plan, attributes=plan_attributes(survey, notes))
    if time_column := options.get("time_column"):
        if not plan.entity_column:
            raise UsageError("--time-column requires --entity-column: whose later transactions to predict.")
        if plan.weights:
            raise UsageError("--time-column and --weight-column are mutually exclusive.")
        plan = replace(plan, times=Times.infer(survey, time_column, options.get("within")))
    elif "within" in options:
        raise UsageError("--within requires --time-column.")
    return plan


def _plan_items(survey: Survey, notes: PlanNotes, rejected_entities: Collection[str]) -> IngestPlan:
    request, options = survey.request, notes.options
    survey = survey.add_filter(drop_blank_rows)
    names = _resolve_roles(survey, notes)
    entity, time_column = get_entity_column(options), options.get("time_column")
    visit_id = [entity, time_column] if entity and time_column else None
    if visit_id and len(names) == 1 and not options.keys() & {"layout", "item_column"}:
        options["item_column"] = names.pop()
    if "item_column" not in options:
        survey = survey.add_filter(totals) if (totals := find_total_rows(survey, names)) else survey
        survey.require_rows()
    is_inferred = "layout" not in options
    if is_inferred:
        options |= infer_layout(survey, names, notes)
    elif (
        options["layout"] == request.earlier.options.get("layout") == "basket"
        and "layout" not in request.explicit_options
        and "item_column" not in options
    ):
        # The earlier data held baskets. New data with columns may hold them in another layout.
        inferred = infer_layout(survey, names, notes)
        options |= inferred if inferred["layout"] != "table" else {}
    layout = options["layout"]
    if visit_id and layout == "long" and "id_column" not in options:
        options["id_column"] = visit_id
    if "attribute_column" in options and layout in ("table", "onehot"):
        raise UsageError(
            f"--attribute-column needs baskets, and {request.label} was read as {layout}, where every column "
            "gives items. Drop it, or give --id-column and --item-column."
        )
    if layout != "table" and "bins" in options and "attribute_column" not in options:
        raise UsageError(
            f"--bins needs a table, and {request.label} was read as {layout}. Try --layout table."
        )
    if layout in ("table", "onehot") and "item_column" in options:
        raise UsageError(f"--item-column does not go with --layout {layout}. Drop one of them.")
    # Only an id that a user named joins rows.
    id_columns = list_option_values(options.get("id_column")) if layout != "table" else []
    if layout != "table":
        options |= infer_roles(survey, names, options)
        names = _resolve_roles(survey, notes)
    elif "weight_column" not in options and (
        "layout" not in request.explicit_options or request.earlier.bins
    ):
        check_frequencies(survey, names)
    infers_entity = "entity_column" not in options and request.like is None
    if infers_entity and (entity := infer_entity_column(survey, names, options, rejected_entities)):
        options["entity_column"], names = entity, [name for name in names if name != entity]

    item_column = options.get("item_column")
    if layout == "long" and item_column and item_column not in survey.schema.list_columns:
        return _plan_long(survey, item_column, names, notes)
    survey = _add_where(survey, notes)
    target = find_target_column(survey, names, layout == "table") if layout in ("table", "onehot") else None
    survey = drop_unknown_targets(survey, target, layout == "onehot") if target else survey
    survey, weights = _add_weights(survey, notes)
    if item_column:
        is_stored = item_column in survey.schema.list_columns
        values = None if is_stored else survey.sample_profiles([item_column], _SAMPLE_VALUE_COUNT)[0].values
        encoder: Layout = ListLayout(item_column, None if values is None else infer_list_separator(values))
    elif layout == "table":
        survey.require_rows()
        encoder = plan_table(survey, names, target, weights, notes)
    elif not names:
        raise InputError(
            f"{request.label} has no column left for items. Check --id-column and --ignore-column."
        )
    elif layout == "onehot":
        encoder = plan_onehot(survey, names, notes)
        is_ticked = all(survey[column.label].has_only_ticks for column in encoder.columns)
        if is_ticked and len(encoder.columns) == len(survey.names):  # a row of bare separators has no items
            return IngestPlan(encoder, survey.filters[1:], id_columns, weights)
    else:
        slots = find_slots(names) or names
        notes.exclusions |= {
            name: Exclusion(ExclusionReason.NOT_ITEM_COLUMN) for name in names if name not in slots
        }
        encoder = PaddedLayout(slots)
    return IngestPlan(encoder, survey.filters, id_columns, weights)


def _plan_long(survey: Survey, item_column: str, names: list[str], notes: PlanNotes) -> IngestPlan:
    id_columns = list_option_values(notes.options.get("id_column"))
    survey = _add_where(survey.add_filter(DropMissingItems(item_column, id_columns, notes.options)), notes)
    survey = survey.add_filter(DropIncomplete(id_columns))
    quantities = [name for name in names if is_quantity_name(name) and name not in survey.schema.list_columns]
    tested = {
        column_type.column for condition in notes.conditions for column_type in condition.types.values()
    }
    if quantities and tested.isdisjoint(quantities):  # a condition on the quantity says which rows count
        if survey.request.earlier.keeps_returns:
            notes.diagnostics.append(ReturnsKept(quantities[0]))
        else:
            survey = survey.add_filter(DropReturns(min(quantities, key=len)))
    survey, weights = _add_weights(survey, notes)
    return IngestPlan(LongLayout(item_column), survey.filters, id_columns, weights)


def _add_where(survey: Survey, notes: PlanNotes) -> Survey:
    if not (texts := list_option_values(notes.options.get("where"))):
        return survey
    notes.conditions = [RowExpression.compile(text, "--where", survey) for text in texts]
    is_stored = texts == list_option_values(survey.request.earlier.options.get("where"))
    return survey.add_filter(
        Where(notes.conditions, DropCause(DropReason.STORED_WHERE if is_stored else DropReason.WHERE))
    )


def _add_weights(survey: Survey, notes: PlanNotes) -> tuple[Survey, Weights | None]:
    if not (name := notes.options.get("weight_column")):
        return survey, None
    weights = Weights(name, survey.sample_profiles([name], _SAMPLE_VALUE_COUNT)[0].number_format)
    return survey.add_filter(weights), weights


def _resolve_roles(survey: Survey, notes: PlanNotes) -> list[str]:
    """Spell the columns in the options as the data does, and return those without a role."""
    options, earlier = cast(dict[str, Any], notes.options), survey.request.earlier.options
    ids = list_option_values(options.pop("id_column", None))
    is_inherited = ids == list_option_values(earlier.get("id_column"))
    is_optional = is_inherited and options.get("layout") != "long"
    hint = " The earlier data had that id. For a basket on each line, give --layout basket." * is_inherited
    if ids := [] if is_optional and not all(map(survey.match_column, ids)) else ids:
        ids = [survey.require_column(name, "--id-column", hint) for name in ids]
        options["id_column"] = ids if len(ids) > 1 else ids[0]
    if (
        (weight := options.get("weight_column"))
        and weight == earlier.get("weight_column")
        and not survey.match_column(weight)
    ):
        raise InputError(
            f"{survey.request.label} has no column {weight!r}, which held the weights of the earlier data. "
            "Add that column, with 1 for a row that counts once."
        )
    taken = [*ids]
    for role in options.keys() & {"item_column", "weight_column"}:
        options[role] = survey.require_column(options[role], format_flag(role))
        taken.append(options[role])
    if len(set(taken)) < len(taken):
        raise UsageError("--id-column, --item-column and --weight-column must name different columns.")
    if entity := get_entity_column(notes.options):
        if entity == earlier.get("entity_column") and not survey.match_column(entity):
            notes.diagnostics.append(EntityColumnMissing(options.pop("entity_column")))
        else:
            options["entity_column"] = entity = survey.require_column(entity, "--entity-column")
            if entity in taken[len(ids) :]:
                raise UsageError(
                    f"--entity-column {entity!r} is also the item or weight column. Name another."
                )
            taken.append(entity)
    if "time_column" in options:
        options["time_column"] = survey.require_column(options["time_column"], "--time-column")
    if attributes := options.get("attribute_column"):
        attributes = list(
            dict.fromkeys(survey.require_column(name, "--attribute-column") for name in attributes)
        )
        if clash := set(attributes) & set(taken[len(ids) :]):
            raise UsageError(f"--attribute-column {min(clash)!r} is also the item, weight or entity column.")
        options["attribute_column"] = attributes
    taken += [*options.get("attribute_column", []), *list_option_values(options.get("time_column"))]
    for name in options.get("ignore_column", []):
        if name not in (*earlier.get("ignore_column", []), *survey.schema.excluded_columns):
            survey.require_column(name, "--ignore-column", " To leave out an item, use --missing.")
    taken += filter(None, map(survey.match_column, options.get("ignore_column", [])))
    return [name for name in survey.names if name not in taken]
