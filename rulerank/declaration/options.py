"""Arguments and options that several commands share."""

import os
from collections.abc import Mapping, Sequence
from typing import Annotated, Any

from rulerank.option import Option
lazy from rulerank.rulefile.file import RuleFile

# An alias is evaluated on use, so a signature that names this one does not import pyarrow.
type RuleResult = RuleFile
type FilePath = str | os.PathLike[str]
type Names = str | Sequence[str] | None

# A path, "-" for standard input, a RuleFile, or a polars, pandas or Arrow frame.
type Source = Annotated[Any, Option(is_path=True)]

type SourceData = Annotated[
    Any,
    Option(
        "The source data, if it has moved. On other rows the rules are recounted.",
        is_path=True,
        is_recorded=False,
    ),
]
type SourceWhere = Annotated[
    Names,
    Option(
        "Replace the stored condition on data rows, and recount the rules; '' clears it. Repeatable.",
        metavar="SQL",
        is_recorded=False,
    ),
]
type Target = Annotated[str | None, Option("Only rules that predict this column or item.", metavar="NAME")]
type MinSupport = Annotated[
    float | None,
    Option("Minimum support, as a fraction of the transactions.", default="chosen from the data", gt=0, le=1),
]
type MinCount = Annotated[int | None, Option("Minimum support, as a number of transactions.", ge=1)]
type Alpha = Annotated[
    float | None, Option("Significance level: the risk of a false finding.", default="0.05", gt=0, le=1)
]
type Seed = Annotated[int | None, Option("Seed of the random number generator.", default="0", ge=0)]
type Taxonomy = Annotated[
    FilePath | None,
    Option(
        "Table of items and their classes: the item, then coarser levels.", is_path=True, is_recorded=False
    ),
]
type KnowledgeFile = Annotated[
    FilePath | Mapping[str, Any] | None,
    Option("TOML file of what you know: classes, terms, beliefs, costs and more.", is_path=True),
]
type Hierarchy = Annotated[
    str | Sequence[str] | None,
    Option(
        "Columns that are levels of one attribute, finest first, as in city,region,country. Repeatable.",
        metavar="FINE,COARSER,...",
    ),
]
type Value = Annotated[
    str | None, Option("The value of a row of long data: a column, or 'quantity * price'.", metavar="SQL")
]
type Profits = Annotated[
    Any, Option("Table of items and their profit per unit. It multiplies --value.", is_path=True)
]
type User = Annotated[str | None, Option("Whose ratings, in a file with a user column.", metavar="NAME")]
type MinRating = Annotated[
    float | None, Option("The lowest rating that counts as interesting.", default="any above 0")
]
