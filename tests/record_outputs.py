"""Record every command's output on the sample data, to show that a refactoring changes no result.

    python tests/record_outputs.py before      # at one commit
    python tests/record_outputs.py after       # at another
    diff -r before after

Further arguments select the cases whose names contain one of them. For each case, `.data` holds the exit
status, metadata and rows, and `.text` the wording: standard error and the terminal view.
"""

import contextlib
import io
import json
import os
import shlex
import sys
import tempfile
from pathlib import Path

import pyarrow.parquet as pq

from rulerank.cli.main import main

SALES = "sales.csv --id-column invoice --item-column product"
# `@name` is the output of an earlier case.
CASES = {
    "mine_table": "mine titanic.csv",
    "mine_women": "mine titanic.csv --where \"sex = 'female'\"",
    "mine_target": "mine titanic.csv --target survived",
    "mine_numbers": "mine loans.csv --target risk",
    "mine_baskets": "mine baskets.csv",
    "mine_pairs": "mine baskets.csv --min-count 60 --max-consequent 2",
    "mine_closed": "mine baskets.csv --min-count 60 --itemsets closed",
    "mine_maximal": "mine baskets.csv --min-support 0.01 --itemsets maximal",
    "mine_utility": f"mine {SALES} --itemsets high-utility --value quantity --profits profits.csv",
    "mine_like": "mine titanic.csv --like @mine_target",
    "find_exceptions": "find-exceptions titanic.csv",
    "find_exceptions_suzuki": "find-exceptions churn.csv --method suzuki --all",
    "find_exceptions_rules": "find-exceptions @mine_target",
    "find_simpson": "find-simpson admissions.csv",
    "find_simpson_cause": "find-simpson kidney_stones.csv --cause treatment --outcome success",
    "find_simpson_sites": "find-simpson sites.csv --all --max-confounders 2",
    "find_unexpected": "find-unexpected titanic.csv --knowledge titanic.toml",
    "find_unexpected_zoom": "find-unexpected titanic.csv --knowledge titanic.toml --method contradictions",
    "find_actions": "find-actions churn.csv --target churn=no --flexible plan,contract "
    "--knowledge churn_costs.toml",
    "find_redescriptions": "find-redescriptions sites.csv --left climate,terrain,soil --right tree,bird,flower",
    "find_redescriptions_jaccard": "find-redescriptions sites.csv --left climate,terrain,soil --by jaccard",
    "learn_rules": "learn-rules loans.csv --target risk",
    "learn_rules_revise": "learn-rules loans.csv --target risk --knowledge loans.toml --revise",
    "learn_rules_explain": "learn-rules loans.csv --target risk --knowledge loans.toml --explain",
    "learn_rules_apply": "learn-rules applicants.csv --apply @learn_rules",
    "compress": "compress baskets.csv",
    "compress_krimp": "compress titanic.csv --method krimp",
    "summarize": "summarize titanic.csv --measure all",
    "summarize_value": "summarize sites.csv --hierarchy district,region --value visitors --by peculiarity",
    "score": "score @mine_baskets",
    "score_all": "score @mine_target --measure all --interval lift --correction holm,bh",
    "score_knowledge": "score @mine_target --knowledge titanic.toml --surprisingness --known @mine_table",
    "score_swaps": "score @mine_closed --swap-samples 5",
    "filter": "filter @mine_table --productive --non-redundant --significant",
    "filter_ratings": "filter @mine_target --ratings titanic_ratings.csv --keep 'lift > 1'",
    "filter_by_templates": "filter-by-templates @mine_table --include 'sex, ANY* => survived'",
    "select_top_k": "select-top-k @mine_baskets",
    "select_top_k_pareto": "select-top-k @mine_table --by lift,support --pareto --diverse area",
    "select_top_k_maxent": "select-top-k @mine_closed --by maxent",
    "select_top_k_see": "select-top-k @find_unexpected --by see-and-know",
    "learn_interest": "learn-interest @mine_target --ratings titanic_ratings.csv",
    "score_model": "score @mine_target --model @learn_interest",
    "compare": "compare @mine_table @mine_women --fail-on-change",
    "compare_exact": "compare @mine_table @mine_women --exact",
    "compare_lists": "compare @learn_rules @learn_rules_revise",
    "compare_json": "compare @mine_table @mine_women --format json",
    "describe_data": "describe loans.csv --format json",
    "describe_rules": "describe @select_top_k --format json",
    "measures": "measures --format json",
    "measures_agreement": "measures @mine_target --format csv",
    "show_csv": "show @find_exceptions --format csv",
    "show_json": "show @select_top_k --format json",
    "show_markdown": "show @select_top_k --format markdown",
    "show_knowledge": "show @mine_target --format knowledge",
}


def run_command(*arguments):
    with contextlib.redirect_stderr(io.StringIO()) as stderr:
        return main(list(arguments)), stderr.getvalue()


def run_case(name, directory):
    """Run a case after those that it reads. Return its exit status and standard error."""
    words = shlex.split(CASES[name])
    for word in words:
        if word.startswith("@") and not (directory / word[1:]).exists():
            run_case(word[1:], directory)
    arguments = [str(directory / word[1:]) if word.startswith("@") else word for word in words]
    return run_command(*arguments, "-o", str(directory / name))


def record_case(name, directory):
    status, text = run_case(name, directory)
    output = directory / name
    content = output.read_bytes() if output.exists() else b""
    if content.startswith(b"PAR1"):
        table = pq.read_table(output)
        metadata = json.loads(pq.read_metadata(output).metadata[b"rulerank"])
        lines = [json.dumps(metadata, indent=1, sort_keys=True), *map(str, table.to_pylist())]
        run_command("show", str(output), "-o", str(directory / "view"))
        text += (directory / "view").read_text()
    else:
        lines = [content.decode()]
    return {"data": "\n".join([f"status {status}", *lines]), "text": text}


if __name__ == "__main__":
    output_directory, patterns = Path(sys.argv[1]).resolve(), sys.argv[2:] or [""]
    output_directory.mkdir(parents=True, exist_ok=True)
    samples = Path(__file__).resolve().parent.parent / "sample_data"
    with tempfile.TemporaryDirectory(dir=samples.parent, prefix=".recording") as temporary:
        os.chdir(samples)
        for case in (name for name in CASES if any(pattern in name for pattern in patterns)):
            for suffix, recorded in record_case(case, Path(temporary)).items():
                portable = recorded.replace(temporary, "OUTPUT").replace(str(samples), "SAMPLES")
                (output_directory / f"{case}.{suffix}").write_text(portable)
