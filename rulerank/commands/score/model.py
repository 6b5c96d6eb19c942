"""`score --model`: the interest that a learned model predicts for each rule."""

import os

from rulerank.errors import InputError, UsageError
from rulerank.inputs.knowledge_file import read_text
from rulerank.inputs.rules import SourceRows, open_rules
from rulerank.preferences.features import LENGTH
from rulerank.preferences.model import InterestModel
from rulerank.ranking.columns import Scores
from rulerank.rulefile.file import RuleFile
from rulerank.rulefile.schema import Ranking

COLUMN = "learned_interest"
type ModelInput = str | os.PathLike[str] | InterestModel


def add_learned_interest(file: RuleFile, source: SourceRows, model: ModelInput) -> tuple[RuleFile, list[str]]:
    """Return `file` ranked by the predictions of `model`, and notes for the summary line."""
    if not isinstance(model, InterestModel):
        model = InterestModel.from_json(read_text(model), os.fspath(model))
    scores = Scores(open_rules(file, "rules"), lambda: source.dataset)
    for name in sorted(model.scales.keys() - {LENGTH}):
        try:
            scores.resolve_name(name)
        except UsageError as error:
            raise InputError(
                f"The model uses {name!r}, which is neither a measure nor a column of the file. "
                "Add that column first, or learn the model without it."
            ) from error
    notes = [
        f"ranked by {COLUMN}, from {sum(user_model.rating_count for user_model in model.user_models):,} ratings"
    ]
    if all(
        user_model.leave_one_out_accuracy <= user_model.majority_baseline for user_model in model.user_models
    ):
        notes.append("the model did no better than the majority baseline")
    return file.with_columns({COLUMN: model.predict_interest(scores)}).with_meta(
        ranking=Ranking(COLUMN)
    ), notes
