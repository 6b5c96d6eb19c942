"""Keep or drop the rules or itemsets that match templates."""

from collections.abc import Mapping, Sequence
from typing import Annotated

from rulerank.declaration.command import command, record_stage
from rulerank.declaration.options import (
    FilePath,
    KnowledgeFile,
    RuleResult,
    Source,
    SourceData,
    SourceWhere,
    Taxonomy,
)
from rulerank.errors import InputError, UsageError
from rulerank.option import Option
lazy from rulerank.commands.filter_by_templates.loading import TemplateLoader, read_template_texts
lazy from rulerank.commands.filter_by_templates.matching import filter_file, find_unmatched_templates
lazy from rulerank.inputs.row_selection import select_rows
lazy from rulerank.inputs.rules import SourceRows, open_rules
lazy from rulerank.wording import format_count

_FULL_MATCH_HINT = "A template must match every item: add ANY* to allow others"


@command()
def filter_by_templates(
    rules: Source,
    *,
    include: Annotated[
        str | Sequence[str], Option("Keep what matches. Repeatable.", metavar="TEMPLATE")
    ] = (),
    exclude: Annotated[
        str | Sequence[str], Option("Drop what matches. Repeatable.", metavar="TEMPLATE")
    ] = (),
    include_from: Annotated[
        FilePath | None,
        Option("File of templates to include, one per line.", is_path=True, is_recorded=False),
    ] = None,
    exclude_from: Annotated[
        FilePath | None,
        Option("File of templates to exclude, one per line.", is_path=True, is_recorded=False),
    ] = None,
    taxonomy: Annotated[  # recorded, unlike a taxonomy that is applied while reading data
        Taxonomy, Option("Table of items and their classes: the item, then coarser levels.", is_path=True)
    ] = None,
    knowledge: KnowledgeFile = None,
    data: SourceData = None,
    where: SourceWhere = None,
) -> RuleResult:
    """Keep or drop rules by their shape.

    A template is a rule of items, columns, classes, wildcards such as *milk*, or ANY. Each matches one
    item; with + after it, one or more; with *, any number. Every item of the rule must be matched.
    Without =>, a template is matched against all the items of a rule or an itemset. A rule is kept if
    it matches an included template, when any is given, and no excluded one.

    Examples:
      rulerank filter-by-templates rules.parquet --taxonomy aisles.csv --include 'ANY+ => dairy'
      rulerank filter-by-templates rules.parquet --include 'age, ANY* => income' --exclude 'race, ANY*'
    """
    include_texts = read_template_texts("--include", include, include_from)
    exclude_texts = read_template_texts("--exclude", exclude, exclude_from)
    if include_from is not None and not include_texts:
        raise InputError(f"{include_from} holds no templates. Write one on each line, such as: ANY+ => milk")
    if not (include_texts or exclude_texts) and exclude_from is None:
        raise UsageError("Give a template to --include or --exclude, such as 'ANY+ => milk'.")
    source = SourceRows(open_rules(rules, "rules", "itemsets"), select_rows(data, where))
    file, loader = source.file, TemplateLoader(source, taxonomy, knowledge)
    included, excluded = (list(map(loader.load_template, texts)) for texts in (include_texts, exclude_texts))

    template_count = format_count(len(included + excluded), "templates")
    notes = [
        *dict.fromkeys(loader.notes),
        f"matched {format_count(len(file), file.meta.kind)} with {template_count}",
    ]
    if len(file) and (unmatched := find_unmatched_templates(file, excluded)):
        notes.append(f"--exclude {unmatched[0].text!r} dropped nothing. {_FULL_MATCH_HINT}")
    if_empty = "Every one matches an --exclude."
    if included:
        if_empty = f"None matches an --include{' and no --exclude' if excluded else ''}. {_FULL_MATCH_HINT}."
    return record_stage(
        filter_file(file, included, excluded),
        notes,
        if_empty if len(file) else "The input had none.",
        include=[template.text for template in included],
        exclude=[template.text for template in excluded],
        knowledge=None if isinstance(knowledge, Mapping) else knowledge,
    )
