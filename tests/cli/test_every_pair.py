"""Every kind of file, full or empty, goes into every command that reads one. Each pair works or is rejected."""

import shlex

import naive
import numpy as np
import pytest

from rulerank.cli.main import main
from rulerank.inputs.rules import open_rules
from rulerank.rulefile.write import write_rules

WRITERS = {
    "rules": "mine {0}/titanic.csv --target survived",
    "basket_rules": "mine {0}/baskets.csv --min-count 60 --max-consequent 2",
    "itemsets": "mine {0}/baskets.csv --min-count 60 --itemsets closed",
    "utility": "mine {0}/sales.csv --id-column invoice --item-column product "
    "--itemsets high-utility --value quantity",
    "class_subgroups": "find-subgroups {0}/titanic.csv --target survived=yes",
    "explanation": "explain-change {0}/churn.csv --target churn=yes --period-column region"
    " --old-period north --new-period south",
    "subgroups": "find-subgroups {0}/loans.csv --target debt --by mean_shift",
    "exceptions": "find-exceptions {0}/titanic.csv",
    "simpson": "find-simpson {0}/admissions.csv",
    "unexpected": "find-unexpected {0}/titanic.csv --knowledge {0}/titanic.toml --alpha 1",
    "actions": "find-actions {0}/titanic.csv --target survived=yes --flexible class",
    "redescriptions": "find-redescriptions {0}/titanic.csv --left sex,class --right survived,age",
    "rule_list": "learn-rules {0}/titanic.csv --target survived",
    "code_table": "compress {0}/titanic.csv",
    "summaries": "summarize {0}/titanic.csv",
    "invariants": "find-invariants {0}/sites.csv",
    "violations": "check {1}/women --data {0}/titanic.csv --where \"age = 'child'\"",
    "matches": "apply {1}/women --where \"class = '1st' and age = 'child'\"",
    "changes": "compare {1}/all {1}/women",
    "diff": "compare {1}/all {1}/women --exact",
}
# Each writes a rule file, which must in turn be shown.
STAGES = [
    "score",
    "score --measure all --interval lift",
    "score --knowledge {0}/titanic.toml --surprisingness",
    "score --swap-samples 3",
    "score --data {0}/titanic.csv",
    "filter --keep 'support > 0'",
    "filter --productive --non-redundant --significant",
    "filter --ratings {0}/titanic_ratings.csv",
    "filter-by-templates --include 'ANY+'",
    "select-top-k",
    "select-top-k --by lift,support --pareto --diverse area --max-per-consequent 2",
    "select-top-k --by maxent",
    "select-top-k --by see-and-know --knowledge {0}/titanic.toml",
    "find-exceptions",
    "find-simpson",
    "compare {1}/all",
    "compare {2}",
    "compare {2} --exact",
]
VIEWS = [
    *(f"show --format {form}" for form in ("table", "csv", "json", "markdown", "knowledge", "sql", "xlsx")),
    "apply",
    "describe",
    "describe --format json",
    "report",
    "measures",
    "learn-interest --ratings {0}/titanic_ratings.csv",
    "learn-rules --apply {2} {0}/titanic.csv",
    "mine --like {2} {0}/titanic.csv",
]
NOT_RULES = {"itemsets", "utility", "code_table", "explanation", "subgroups", "summaries"}
WITHOUT_ITEMS = {"invariants", "violations", "matches"}  # rejected wherever summaries are
# The non-empty files that each command rejects. It must accept all others.
REJECTED = {
    "learn-rules --apply": set(WRITERS) - {"rule_list"},
    "mine --like": set(WRITERS) - {"rules", "basket_rules", "itemsets"},
    "learn-interest": set(WRITERS) - {"rules", "diff"},  # the others match under 20 ratings
    "measures": {"simpson", "explanation", "subgroups", "summaries"},
    "show --format knowledge": NOT_RULES,
    "show --format sql": {"summaries"},
    "apply": {"summaries", "diff"},  # a diff has no source
    "score --knowledge": NOT_RULES | {"basket_rules", "simpson", "diff"},
    "score --measure all": NOT_RULES,
    "score --data": {"utility", "simpson", "explanation", "subgroups", "summaries"},
    "score --swap-samples": {"explanation", "subgroups", "summaries", "diff"},
    "score": {"explanation", "subgroups", "summaries"},
    "filter --productive": NOT_RULES | {"simpson", "rule_list", "changes", "diff"},
    "filter --ratings": NOT_RULES,
    "filter": {"explanation", "subgroups", "summaries"},
    "select-top-k --by see-and-know": NOT_RULES | {"basket_rules", "simpson", "diff"},
    "select-top-k --by lift": NOT_RULES | {"diff"},
    "select-top-k --by maxent": {"explanation", "subgroups", "summaries", "diff"},
    "select-top-k": {"diff", *WITHOUT_ITEMS},
    "find-": NOT_RULES | {"diff"},
    "compare {1}/all": NOT_RULES | {"simpson"},
    "compare {2} --exact": set(),
    "compare {2}": {"explanation", "subgroups", "summaries"},
}


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory, titanic = tmp_path_factory.mktemp("pairs"), str(naive.SAMPLES / "titanic.csv")
    assert main(["mine", titanic, "-o", str(directory / "all")]) == 0
    assert main(["mine", titanic, "--where", "sex = 'female'", "-o", str(directory / "women")]) == 0
    return directory


@pytest.mark.parametrize("is_empty", [False, True])
@pytest.mark.parametrize("kind", WRITERS)
def test_pair(kind, is_empty, directory, tmp_path, capsys):
    input_path, result_path, text_path = (tmp_path / name for name in ("input", "result", "text"))

    def run_line(line, *paths, output):
        words = [word.format(naive.SAMPLES, directory, input_path) for word in shlex.split(line)]
        status, messages = main([*words, *map(str, paths), "-o", str(output)]), capsys.readouterr().err
        assert "Unexpected" not in messages and (status in (0, 3) or "Error: " in messages), (
            f"{line}: {messages}"
        )
        return status in (0, 3)

    assert run_line(WRITERS[kind], output=input_path)
    file = open_rules(input_path)
    assert len(file)
    if is_empty:
        empty_file = file.take(np.arange(0))
        with input_path.open("wb") as stream:
            write_rules(empty_file, stream)
    rejecting_lines = []
    for line in VIEWS:
        if not run_line(line, *([] if "{2}" in line else [input_path]), output=text_path):
            rejecting_lines.append(line)
    for line in STAGES:
        if run_line(line, input_path, output=result_path):
            assert run_line("show", result_path, output=text_path), line
        else:
            rejecting_lines.append(line)
    if is_empty:
        assert not [line for line in rejecting_lines if line.startswith(("describe", "report"))]
    else:
        assert rejecting_lines == [line for line in VIEWS + STAGES if kind in get_rejected_kinds(line)]


def get_rejected_kinds(line):
    kinds = next((kinds for prefix, kinds in REJECTED.items() if line.startswith(prefix)), set())
    return kinds | WITHOUT_ITEMS if "summaries" in kinds else kinds
