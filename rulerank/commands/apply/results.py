"""Opens the data for a rule file, and chooses the kind of result."""

from typing import Unpack

import pyarrow as pa
from msgspec import structs

from rulerank.commands.apply.matches import MatchTables
from rulerank.errors import InputError, UsageError
from rulerank.ingest.stream import DataStream
from rulerank.inputs.row_selection import get_conditions
from rulerank.inputs.rules import Input, find_intact_source, open_rules
from rulerank.model.items import LATER_PREFIX, get_negated_item
from rulerank.model.provenance import SourceRecord
from rulerank.model.ragged import RaggedArray
from rulerank.model.read_options import ReadOptions, normalize_options
from rulerank.rule_lists.stored import is_rule_list
from rulerank.rulefile.file import RuleFile
from rulerank.rulefile.result_stream import ResultStream, create_template, get_key_fields
lazy from rulerank.commands.apply.evaluation import evaluate_recommender
lazy from rulerank.commands.apply.recommendations import RecommendationTables, load_training_data
lazy from rulerank.commands.apply.recommender import fit_recommender
lazy from rulerank.rule_lists.predictions import stream_predictions

_DEFAULT_RECOMMENDATIONS = 5


def stream_results(
    rules: Input,
    *,
    data: Input | None = None,
    recommend: int | None = None,
    evaluate: bool = False,
    mined_data: Input | None = None,
    **reading: Unpack[ReadOptions],
) -> ResultStream:
    file = open_rules(rules, "rules", "itemsets", "subgroups")
    _validate_options(file, recommend or evaluate, mined_data)
    options = {
        "recommend": recommend or (_DEFAULT_RECOMMENDATIONS if evaluate else None),
        "evaluate": evaluate,
    }
    keeps_conditions = data is None and reading.get("where") is None
    data = _find_source(file, mined_data) if data is None else data
    if is_rule_list(file):
        return stream_predictions(data, file, reading, has_ids=True)

    sides, names = file.item_sets(file.condition_columns)
    is_lagged = "time_column" in file.source.options
    items = [name.removeprefix(LATER_PREFIX) for name in names] if is_lagged else names
    like = _describe_new_data(file.source, items, keeps_conditions)
    required_columns = file.source.map_columns(items if is_lagged else _list_items(sides[0], names)).values()
    stream = DataStream(data, reading, like=like, optional_columns=like.bins.keys() - required_columns)
    notes = [] if keeps_conditions else _describe_conditions(file.source, reading)
    if (count := options["recommend"]) is None:
        tables: MatchTables | RecommendationTables = MatchTables(file, stream, sides, names)
    else:
        training = load_training_data(file, mined_data)
        if evaluate:
            table, remarks = evaluate_recommender(file, training, stream, count, is_source=keeps_conditions)
            template = create_template("apply", options, table.schema)
            return ResultStream(template, [table], lambda: [*notes, *stream.notes, *remarks])
        tables = RecommendationTables(fit_recommender(file, training), stream, count)
    template = create_template("apply", options, pa.schema(get_key_fields(stream.id_columns) | tables.fields))
    return ResultStream(template, tables, lambda: [*notes, *stream.notes, *tables.get_notes()])


def _validate_options(file: RuleFile, is_recommending: object, mined_data: Input | None) -> None:
    if mined_data is not None and not is_recommending:
        raise UsageError("--mined-data requires --recommend.")
    if is_recommending and "time_column" in file.source.options:
        raise InputError(
            "--recommend and --evaluate complete a basket, and these rules predict later ones. "
            "Without them, apply lists each transaction's matching rules."
        )
    if is_recommending and (
        file.meta.kind != "rules" or is_rule_list(file) or file.source.options.get("layout") == "table"
    ):
        raise InputError(
            "--recommend and --evaluate require association rules of baskets, as `rulerank mine` writes them. "
            "To predict a table's column, use `rulerank learn-rules`."
        )


def _find_source(file: RuleFile, mined_data: Input | None) -> Input:
    for data in (mined_data, file.rows):
        if data is not None:
            return data
    if file.source.path and (path := find_intact_source(file)):
        return path
    raise InputError("The rule file's own source is unknown, missing or changed. Name the data with --data.")


def _describe_new_data(source: SourceRecord, items: list[str], keeps_conditions: bool) -> SourceRecord:
    """New data needs no target, no weights, and only the columns that `items` test."""
    options = source.options
    ignored = [*options.get("ignore_column", []), *filter(None, [options.get("weight_column")])]
    changes = {"weight_column": None, "ignore_column": ignored} | (
        {} if keeps_conditions else {"where": None}
    )
    columns = set(source.map_columns(items).values())
    bins = {name: encoding for name, encoding in source.bins.items() if name in columns}
    return structs.replace(source, options=normalize_options(options | changes), bins=bins, target=None)


def _describe_conditions(source: SourceRecord, reading: ReadOptions) -> list[str]:
    is_ignored = get_conditions(source) and reading.get("where") is None
    return ["did not apply the --where that the rules were mined with"] if is_ignored else []


def _list_items(sets: RaggedArray, names: list[str]) -> list[str]:
    counts = sets.count_codes(len(names)).tolist()
    return [get_negated_item(name) or name for name, count in zip(names, counts, strict=True) if count]
