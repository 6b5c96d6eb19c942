"""Apply rules to data: the rows that they cover, a list's predictions, or recommendations."""

from typing import Annotated, Any, Unpack

from rulerank.declaration.command import command
from rulerank.declaration.options import RuleResult, Source
from rulerank.model.read_options import ReadOptions
from rulerank.option import Option
lazy from rulerank.commands.apply.results import stream_results


@command(formats=("parquet", "csv"), is_scalable=True, rejects=())
def apply(
    rules: Source,
    *,
    data: Annotated[
        Any, Option("The data to apply the rules to.", default="the rules' own source", is_path=True)
    ] = None,
    recommend: Annotated[
        int | None, Option("Instead of matches, this many items that each basket lacks.", ge=1, le=1000)
    ] = None,
    evaluate: Annotated[
        bool, Option("Hide one item of each basket, and report how often --recommend finds it.")
    ] = False,
    mined_data: Annotated[
        Any,
        Option("The data that was mined, if it has moved. --recommend fits its weights there.", is_path=True),
    ] = None,
    **reading: Unpack[ReadOptions],
) -> RuleResult:
    """Apply rules to data: which rules cover which rows, or what each basket should be offered.

    Writes one row for each match: the row's number and id, the rule, and whether its consequent holds.
    For a rule list, writes each row's prediction. The data is read as the mined data was.

    Examples:
      rulerank apply best.parquet --data new.csv -o matches.csv
      rulerank apply rules.parquet --data carts.csv --recommend 5 -o offers.csv
      rulerank apply rules.parquet --data next_month.csv --recommend 5 --evaluate
    """
    return stream_results(
        rules, data=data, recommend=recommend, evaluate=evaluate, mined_data=mined_data, **reading
    ).collect()
