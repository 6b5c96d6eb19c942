"""Plans for the layouts whose columns name items: which columns to keep, and what each value means."""

import hashlib
from collections import defaultdict
from collections.abc import Collection

import numpy as np

from rulerank.diagnostics import (
    DropCause,
    DropReason,
    ListColumnExcluded,
    PlaceholdersFound,
    TargetDuplicated,
)
from rulerank.errors import InputError, UsageError, format_choices_hint
from rulerank.ingest.column_names import is_measure_name
from rulerank.ingest.frame import Frame, ValueMap
from rulerank.ingest.inference.column_types import find_exclusion_reason, holds_choices, is_discrete
from rulerank.ingest.inference.encodings import (
    BinSpec,
    build_items,
    choose_edges,
    is_tick_column,
    parse_bin_specs,
)
from rulerank.ingest.inference.totals import find_total_column
from rulerank.ingest.layouts.columns import ColumnItems, OneHotLayout, TableLayout
from rulerank.ingest.limits import check_items
from rulerank.ingest.plan import PlanNotes
from rulerank.ingest.profile import Profile
from rulerank.ingest.row_filters import DropValues, Weights
from rulerank.ingest.survey import Survey
from rulerank.ingest.values import ABSENT, FLAGS, PRESENT
from rulerank.kernels.grouping import factorize_ids
from rulerank.model.items import fold_name, format_value_item, split_item
from rulerank.model.provenance import ColumnEncoding, Exclusion, ExclusionReason
from rulerank.model.ragged import Mask

_MAX_CLASS_COUNT = 100


def find_target_column(survey: Survey, names: list[str], is_required: bool) -> str | None:
    if (target := survey.request.target) is None:
        return None
    name = survey.match_column(target) or (split_item(target, survey.names) or (None,))[0]
    if name is None and is_required:
        column = target.partition("=")[0]
        raise InputError(
            f"{survey.request.label} has no column {column!r} for --target. {format_choices_hint(column, names)}"
        )
    if name is not None and name not in names:
        raise UsageError(
            f"The target {name!r} is also the id, the entity, the weight or an ignored column. Choose one role."
        )
    return name


def drop_unknown_targets(survey: Survey, target: str, is_onehot: bool) -> Survey:
    """In a one-hot column, an empty cell is unknown only beside cells that say no."""
    profile = survey[target]
    says_no = profile.values.str.to_lowercase().is_in(list(ABSENT - {"?"})).any()
    if is_tick_column(survey, target) or (
        is_onehot and not (profile.is_text or (profile.is_flags and says_no))
    ):
        return survey
    values = profile.values.filter(_find_missing(survey, profile, is_target=True)).to_list()
    return survey.add_filter(DropValues(target, values, DropCause(DropReason.MISSING_VALUE, target)))


def plan_table(
    survey: Survey, names: list[str], target: str | None, weights: Weights | None, notes: PlanNotes
) -> TableLayout:
    request, earlier = survey.request, survey.request.earlier
    specs, bin_count = parse_bin_specs(survey, notes.options.get("bins", []))
    ignored = set(map(fold_name, notes.options.get("ignore_column", [])))
    labels = {
        survey.require_column(label, "reading it like the earlier data"): label
        for label in earlier.bins
        if fold_name(label) not in ignored
    }
    named = {*specs, *([target] if target else [])}
    profiles = survey.get_profiles([name for name in names if name not in survey.schema.list_columns])
    if labels:
        reasons = {fold_name(name): exclusion for name, exclusion in earlier.left_out.items()}
        new_names = [name for name in names if name not in labels and name not in named]
        notes.exclusions |= {
            name: reasons.get(fold_name(name), Exclusion(ExclusionReason.NEW_COLUMN)) for name in new_names
        }
    else:
        _exclude_columns(survey, names, named, target, notes)
    if not (kept := [name for name in names if name not in notes.exclusions]):
        causes = ", ".join(f"{name} ({exclusion})" for name, exclusion in notes.exclusions.items())
        raise InputError(
            f"{request.label} has no column that gives items{'; left out: ' if causes else ''}{causes}. "
            "Keep one with --bins COLUMN=category, or name another --layout."
        )

    columns: dict[str, ColumnItems] = {}
    classes, placeholders = None, {}
    for name in sorted(kept, key=lambda name: name != target):
        profile, label = survey[name], labels.get(name, name)
        spec = specs.get(name) or _choose_encoding(survey, profile, earlier.bins.get(label), bin_count)
        encoding = (
            spec if isinstance(spec, ColumnEncoding) else choose_edges(survey, name, spec, classes, weights)
        )
        is_missing = _find_missing(survey, profile, is_target=name == target)
        if encoding.kind == "category" and is_missing.any():
            placeholders[label] = sorted(profile.values.filter(is_missing))
        columns[name] = build_items(survey, name, label, encoding, is_missing, notes)
        classes = _get_classes(columns[name], request.target or "") if name == target else classes
    notes.diagnostics += [PlaceholdersFound(placeholders)] if placeholders else []
    notes.encodings = {columns[name].label: notes.encodings[columns[name].label] for name in kept}
    identifier = Exclusion(ExclusionReason.IDENTIFIER)
    notes.numbers = {
        labels.get(p.name, p.name): ValueMap(p.name, p.values, p.numbers, np.nan)
        for p in profiles
        if notes.exclusions.get(p.name) != identifier and p.is_numeric
    }
    notes.dates = [p for p in profiles if notes.exclusions.get(p.name) == Exclusion(ExclusionReason.DATES)]
    check_items(sum(len(column.names) for column in columns.values()))
    return TableLayout([columns[name] for name in kept])


def plan_attributes(survey: Survey, notes: PlanNotes) -> list[ColumnItems]:
    """The items of --attribute-column. Whole numbers are codes, such as a store's, unless named like a measure."""
    specs, bin_count = parse_bin_specs(survey, notes.options.get("bins", []))
    names, columns = notes.options.get("attribute_column", []), []
    if unused := specs.keys() - names:
        raise UsageError(f"--bins names {min(unused)!r}, which is no --attribute-column. Add it as one.")
    for profile in survey.get_profiles(names):
        name, stored = profile.name, survey.request.earlier.bins.get(profile.name)
        if name not in specs and not stored and profile.is_dates:
            raise UsageError(
                f"--attribute-column {name!r} holds dates. Choose a part, as in --bins {f'{name}=weekday'!r}."
            )
        is_code = not (stored or bin_count or is_measure_name(name)) and profile.is_whole
        spec = specs.get(name) or (
            ColumnEncoding("number") if is_code else _choose_encoding(survey, profile, stored, bin_count)
        )
        encoding = spec if isinstance(spec, ColumnEncoding) else choose_edges(survey, name, spec, None, None)
        is_missing = _find_missing(survey, profile, is_target=False)
        columns.append(build_items(survey, name, name, encoding, is_missing, notes))
    return columns


def plan_onehot(survey: Survey, names: list[str], notes: PlanNotes) -> OneHotLayout:
    """A column of flags or quantities is an item. A column of words gives `column=value` items, as in a table."""
    lists = survey.schema.list_columns
    profiles = survey.get_profiles([name for name in names if name not in lists])
    notes.exclusions |= {name: Exclusion(ExclusionReason.LISTS) for name in names if name in lists}
    total = find_total_column(survey, [profile.name for profile in profiles])
    has_indicators = not all(profile.is_text for profile in profiles)
    columns = []
    for profile in profiles:
        name = profile.name
        if name == total:
            notes.exclusions[name] = Exclusion(ExclusionReason.TOTALS)
        elif not (profile.is_text and has_indicators):
            codes = _find_present(survey, profile).astype(np.int8) - 1
            columns.append(ColumnItems(name, [name], ValueMap(name, profile.values, codes, -1)))
        elif len(profile.values) == 1 or find_exclusion_reason(profile, is_first=False):
            notes.exclusions[name] = Exclusion(ExclusionReason.NOT_INDICATOR)
        else:
            is_missing = _find_missing(survey, profile, is_target=False)
            columns.append(build_items(survey, name, name, ColumnEncoding("category"), is_missing, notes))
    return OneHotLayout(columns)


def _find_present(survey: Survey, profile: Profile) -> Mask:
    texts = [text.lower() for text in profile.values.to_list()]
    is_present = np.array([text in PRESENT for text in texts], bool)
    if profile.is_flags:
        return is_present
    if (is_invalid := profile.is_stray & np.array([text not in FLAGS for text in texts])).any():
        location, value = survey.locate_value(profile.name, profile.values.filter(is_invalid))
        raise InputError(
            f"{location}: {value!r} in column {profile.name!r} is neither yes, no nor a quantity. "
            "Correct it, name the column with --id-column or --ignore-column, or use --layout table."
        )
    return is_present | (profile.numbers > 0)


def _find_missing(survey: Survey, profile: Profile, *, is_target: bool) -> Mask:
    """A declared category is a value, and so is one that was an item in the earlier data."""
    if profile.name in survey.schema.categories:
        return np.zeros(len(profile.values), bool)
    is_missing = profile.find_missing(is_target).copy()
    for index in np.flatnonzero(is_missing).tolist():
        is_missing[index] = (
            format_value_item(profile.name, profile.values[index]) not in survey.request.earlier.attributes
        )
    return is_missing


def _choose_encoding(
    survey: Survey, profile: Profile, stored: ColumnEncoding | None, bin_count: int | None
) -> BinSpec | None:
    """None, like a number of bins, leaves the edges to be chosen."""
    if stored and not (bin_count and stored.kind == "intervals"):
        return (
            ColumnEncoding("category")
            if stored.kind == "number" and profile.has_significant_spelling
            else stored
        )
    if profile.name in survey.schema.categories or not profile.is_numeric:
        return ColumnEncoding("category")
    return ColumnEncoding("number") if is_discrete(profile) else bin_count


def _get_classes(target: ColumnItems, requested: str) -> ValueMap | None:
    """Each value's class: its item, or whether it is the one item that was requested."""
    keys, table = list(map(fold_name, target.names)), target.codes.table
    if fold_name(requested) in keys:
        index = (
            target.names.index(requested) if requested in target.names else keys.index(fold_name(requested))
        )
        return target.codes._replace(table=(table == index).astype(np.int64), default=0)
    if 1 < len(keys) <= _MAX_CLASS_COUNT:
        return target.codes._replace(table=table.clip(0), default=0)
    return None


def _exclude_columns(
    survey: Survey, names: list[str], named: Collection[str], target: str | None, notes: PlanNotes
) -> None:
    schema = survey.schema
    for name in (name for name in names if name not in named and name not in schema.categories):
        if name in schema.list_columns:
            notes.exclusions[name] = Exclusion(ExclusionReason.LISTS)
        elif reason := find_exclusion_reason(survey[name], is_first=name == survey.names[0]):
            notes.exclusions[name] = Exclusion(reason)
        elif holds_choices(survey[name]):
            notes.exclusions[name] = Exclusion(ExclusionReason.LISTS)
            notes.diagnostics.append(ListColumnExcluded(name))
    # A column from `key=value` directories tells the files apart, even if another column does too.
    stored_names = set(schema.stored_names)
    kept = [survey[name] for name in names if name not in notes.exclusions and name in stored_names]
    duplicates = _find_duplicate_columns(
        survey, sorted(kept, key=lambda p: (p.name not in named, p.is_numeric))
    )
    duplicates = {name: original for name, original in duplicates.items() if name not in named}
    for name, original in duplicates.items() if len(kept) - len(duplicates) > 1 else ():
        notes.exclusions[name] = Exclusion(ExclusionReason.DUPLICATE, original)
        notes.diagnostics += [TargetDuplicated(name, original)] if original == target else []


def _find_duplicate_columns(survey: Survey, profiles: list[Profile]) -> dict[str, str]:
    """Map each column to an earlier one whose values correspond to its own one to one."""
    groups = defaultdict(list)
    for profile in profiles:
        # With fewer repeats than this, two columns could agree by chance.
        if 2 <= len(profile.values) <= min(profile.filled_count // 2, profile.filled_count - 6):
            groups[np.sort(profile.counts).tobytes()].append(profile.name)
    candidates = [p.name for p in profiles if len(groups.get(np.sort(p.counts).tobytes(), ())) > 1]
    signatures = zip(*survey.map(_hash_partitions, candidates), strict=True) if candidates else ()
    originals: dict[tuple[bytes, ...], list[str]] = defaultdict(list)
    duplicates = {}
    for name, signature in zip(candidates, signatures, strict=True):
        # Columns that agree within each batch may still pair their values differently in each.
        matches = (
            o
            for o in originals[signature]
            if len(survey[o].values) == survey.count_combinations([o, name]) == len(survey[name].values)
        )
        if original := next(matches, None):
            duplicates[name] = original
        else:
            originals[signature].append(name)
    return duplicates


def _hash_partitions(frame: Frame, names: list[str]) -> list[bytes]:
    """For each column, a digest of how it partitions the rows."""
    digests = []
    for column in frame.get_columns(names):
        pattern = factorize_ids(column.codes + 1, len(column.values) + 1)[0]
        digests.append(hashlib.sha256(np.where(column.codes < 0, -1, pattern)).digest())
    return digests
