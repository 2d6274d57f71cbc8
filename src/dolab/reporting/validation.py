"""Cross-validation for a report, where the study is small enough to learn several more times."""

import warnings

from dolab.core.errors import DolabError, DolabWarning
from dolab.discovery.results.result import LearnResult
from dolab.graphs.knowledge import Knowledge
from dolab.prediction.validation import Validation, cross_validate

_MAX_VARIABLE_COUNT, _MAX_ROW_COUNT = 20, 10_000
_MIN_TARGET_SET_COUNT = _FOLD_COUNT = 4


def validate_if_affordable(
    result: LearnResult, knowledge: Knowledge, workers: int | None
) -> Validation | None:
    """Return None for a large study, one with few experiments, or one too small to split."""
    study = result.study
    target_sets = {frozenset(regime.targets) for regime in study.regimes if regime.targets}
    if (
        result.stopped
        or len(study.variables) > _MAX_VARIABLE_COUNT
        or len(study) > _MAX_ROW_COUNT
        or len(target_sets) < _MIN_TARGET_SET_COUNT
    ):
        return None
    try:
        with warnings.catch_warnings(action="ignore", category=DolabWarning):  # `learn` gave them
            return cross_validate(
                study, _FOLD_COUNT, result.seed, workers, knowledge, result.max_rows
            )
    except DolabError:
        return None
