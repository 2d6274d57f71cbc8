"""`cross_validate`: how well `learn` predicts data that it was not given."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri
from scipy.stats import rankdata

from dolab.core.arrays import BoolArray, FloatArray, IntArray
from dolab.core.errors import DolabError, validate_count
from dolab.core.formatting import format_count
from dolab.core.progress import track_progress
from dolab.core.results import Result
from dolab.core.workers import WorkerPool
from dolab.data.study import Study, as_study
from dolab.discovery.configuration import SIGNIFICANT_Z
from dolab.discovery.learn import learn, sample_rows
from dolab.discovery.preprocessing.prepared import prepare_data
from dolab.discovery.results.result import LearnResult
from dolab.graphs.knowledge import Knowledge
from dolab.prediction.columns import MIN_STD, ColumnTable, build_column_table
from dolab.prediction.equations import UNKNOWN_PERTURBATION
from dolab.prediction.model import describe_regime, get_response_model
from dolab.prediction.replication import CONFIDENT_PROBABILITY, SIGNIFICANCE_LEVEL, replicate_edges
from dolab.prediction.response import INTERVAL_QUANTILES

METHODS = {"predicted": "dolab", "mean_response": "mean response", "no_change": "no change"}

_PREDICTION_COLUMNS = ["regime", "variable", "observed", "standard_error", *METHODS, "low", "high"]
_MIN_GROUP_COUNT = 2
_Z_95 = float(ndtri(INTERVAL_QUANTILES[1]))

type Learner = Callable[[Study], LearnResult]


@dataclass(frozen=True, repr=False, eq=False)
class Validation(Result):
    """The result of `cross_validate`.

    Attributes
    ----------
    predictions
        A row for each untargeted variable of each withheld experiment, in baseline standard
        deviations: the `observed` change with its `standard_error`, the `predicted` one with `low`
        and `high`, and the baselines `mean_response` and `no_change`.
    edges
        A row for each edge of probability over 0.9 in one `half` of the rows, with its
        `other_probability` and the `p_value` of its source's experiments in the other half.
    fold_count
        The number of folds of experiments, or 0 if there are too few to withhold any.
    """

    predictions: pd.DataFrame
    edges: pd.DataFrame
    fold_count: int
    notes: tuple[str, ...]

    @cached_property
    def errors(self) -> pd.DataFrame:
        """By method: the mean `squared_error`, and the `auroc` for which variables move."""
        rows = self.predictions
        is_moved = (rows.observed.abs() > SIGNIFICANT_Z * rows.standard_error).to_numpy(bool)
        # The root mean square of the predictive distribution ranks an uncertain change too.
        sizes = rows[list(METHODS)].abs()
        sizes["predicted"] = np.hypot(rows.predicted, (rows.high - rows.low) / (2 * _Z_95))
        errors = {
            label: (
                (rows[method] - rows.observed).pow(2).mean(),
                _compute_auroc(sizes[method].to_numpy(float), is_moved),
            )
            for method, label in METHODS.items()
        }
        table = pd.DataFrame.from_dict(errors, "index", float, ["squared_error", "auroc"])
        return table.rename_axis("method")

    @property
    def noise_floor(self) -> float:
        """The squared error that sampling noise in the observed changes gives any prediction."""
        return float(self.predictions.standard_error.fillna(0).pow(2).mean())

    @property
    def coverage(self) -> float:
        """The fraction of observed changes in their 95% intervals, widened by sampling noise."""
        rows = self.predictions
        margins = rows.high.where(rows.observed > rows.predicted, rows.low) - rows.predicted
        limits = np.hypot(margins, _Z_95 * rows.standard_error.fillna(0))
        return float(((rows.observed - rows.predicted).abs() <= limits).mean())

    @property
    def edge_counts(self) -> dict[str, int]:
        """The number of edges that are confident, replicated, testable and confirmed."""
        return {
            "confident": len(self.edges),
            "replicated": int((self.edges.other_probability > 0.5).sum()),
            "testable": int(self.edges.p_value.count()),
            "confirmed": int((self.edges.p_value < SIGNIFICANCE_LEVEL).sum()),
        }

    def describe_predictions(self) -> list[str]:
        """Return sentences on the withheld experiments; none if there were none."""
        if not self.fold_count:
            return []
        error, mean_error, _ = self.errors.squared_error
        noise = f", of which {self.noise_floor:.3g} is sampling noise" * (self.noise_floor > 0)
        return [
            f"Withheld {format_count(self.predictions.regime.nunique(), 'experiment')} in "
            f"{self.fold_count} folds. The squared error is {error / max(mean_error, 1e-300):.2f} "
            f"times that of the mean response, and the 95% intervals cover {self.coverage:.0%}.",
            f"Errors are in baseline variances{noise}.",
        ]

    def describe_edges(self) -> list[str]:
        """Return sentences on the replication of edges between halves of the rows."""
        confident, replicated, testable, confirmed = self.edge_counts.values()
        if not confident:
            return [f"No edge has a probability over {CONFIDENT_PROBABILITY} in half of the rows."]
        sentences = [
            f"The two halves of the rows give {format_count(confident, 'edge')} of probability "
            f"over {CONFIDENT_PROBABILITY}; the other half makes {replicated:,} of them likely too."
        ]
        if testable:
            sentences.append(
                f"In the other half, perturbing the source moves the target (Mann-Whitney p < "
                f"{SIGNIFICANCE_LEVEL}) for {confirmed:,} of the {testable:,} that can be tested."
            )
        return sentences

    def to_dict(self) -> dict[str, Any]:
        frames = {
            "errors": self.errors.reset_index(),
            "predictions": self.predictions,
            "edges": self.edges,
        }
        return {
            "folds": self.fold_count,
            "coverage": self.coverage if self.fold_count else None,
            "noise_floor": self.noise_floor if self.fold_count else None,
            "edge_counts": self.edge_counts,
            **{
                key: json.loads(frame.to_json(orient="records", double_precision=15))
                for key, frame in frames.items()
            },
            "notes": list(self.notes),
        }

    def __str__(self) -> str:
        lines = self.describe_predictions()
        if self.fold_count:
            errors = self.errors.reset_index()
            lines += [
                "",
                errors.to_string(index=False, float_format="{:.3g}".format, na_rep=""),
                "",
            ]
        return "\n".join([*lines, *self.describe_edges(), *self.notes])


def cross_validate(
    study: Study | pd.DataFrame,
    folds: int = 5,
    seed: int = 0,
    workers: int | None = None,
    knowledge: Knowledge | None = None,
    max_rows: int | None = None,
) -> Validation:
    """Test `learn` and `predict_response` on withheld experiments, and on half of the rows.

    Experiments with the same targets are withheld together. A prediction is given the means of
    the experiment's targets, which are not scored. `learn` runs `folds` + 2 times.

    Parameters
    ----------
    study
        The observations and experiments.
    folds
        The number of groups in which experiments are withheld; at most one for each set of targets.
    seed
        Seeds the folds, the halves and `learn`.
    workers, knowledge, max_rows
        As for `learn`.

    Returns
    -------
    Validation
        With `errors`, `coverage`, `edge_counts`, and the tables `predictions` and `edges`.

    Raises
    ------
    DolabError
        If an argument is invalid, or `learn` rejects a part of the study.
    """
    validate_count("folds", folds, 2)
    validate_count("seed", seed, 0)
    study = sample_rows(as_study(study), max_rows, seed)
    data, order = prepare_data(study)
    table = build_column_table(study, data.select_variables(np.argsort(order)))
    rng = np.random.default_rng(seed)
    withheld = _assign_folds(table, folds, rng)
    with track_progress("Validating", len(withheld) + 2) as advance, WorkerPool(1) as pool:

        def learn_subset(subset: Study) -> LearnResult:
            try:
                result = learn(subset, seed, workers, knowledge, max_rows=max_rows)
            except DolabError as error:
                raise DolabError(f"In a subset of {len(subset):,} rows: {error}") from error
            advance(1)
            return result

        # A fold is one job on a cluster. Locally the folds run in turn, to bound the memory.
        tables = list(pool.map(partial(_predict_fold, study, table, learn_subset), withheld))
        edges = replicate_edges(study, learn_subset, rng)
    predictions = pd.concat(tables or [pd.DataFrame(columns=_PREDICTION_COLUMNS, dtype=float)])
    notes = []
    if not len(predictions):
        notes.append("Withholding experiments needs two with different targets; none was withheld.")
    elif not table.baseline_row_count:
        notes.append("Without observational rows, the baseline is extrapolated from experiments.")
    fold_count = len(withheld) if len(predictions) else 0
    return Validation(predictions.reset_index(drop=True), edges, fold_count, tuple(notes))


def _assign_folds(table: ColumnTable, fold_count: int, rng: np.random.Generator) -> list[IntArray]:
    """Return the regimes of each fold."""
    groups: dict[frozenset[str] | int, list[int]] = {}
    for index in table.list_experiments().tolist():
        groups.setdefault(frozenset(table.data.regimes[index].targets) or index, []).append(index)
    if len(groups) < _MIN_GROUP_COUNT:
        return []
    members = list(groups.values())
    splits = np.array_split(rng.permutation(len(members)), min(fold_count, len(members)))
    return [np.sort(np.concatenate([members[index] for index in split])) for split in splits]


def _predict_fold(
    study: Study, table: ColumnTable, learn_subset: Learner, withheld: IntArray
) -> pd.DataFrame:
    """Return the rows of `Validation.predictions` for the regimes `withheld`."""
    data, columns = table.data, table.columns
    values = columns.to_data_values(table.values)
    changes = data.compute_regime_means(values) - columns.baselines
    is_reference = data.is_baseline | (not table.baseline_row_count)
    stds = values[is_reference[data.regime_indices]].std(axis=0)
    training = np.setdiff1d(table.list_experiments(), withheld)
    is_free = ~table.is_target[training]
    mean_response = (changes[training] * is_free).sum(axis=0) / np.maximum(is_free.sum(axis=0), 1)
    subset = study.take_rows(np.flatnonzero(~np.isin(study.rows.regime_indices, withheld)))
    model = get_response_model(learn_subset(subset))
    no_change = (model.columns.baselines - columns.baselines) * (not table.baseline_row_count)
    mean_variances, tables = table.compute_mean_variances(), []
    if data.regime_sizes.max() == 1:
        mean_variances[:] = np.nan  # without replicates, noise cannot be told from response
    for regime in withheld.tolist():
        perturbation = describe_regime(table, regime, model.columns, model.calibration.dose_scales)
        try:
            predicted, draws = model.predict_changes(perturbation)
        except DolabError:  # the feedback is unstable, so only the mean response remains
            predicted, draws = model.predict_changes(UNKNOWN_PERTURBATION)
        low, high = np.quantile(draws, INTERVAL_QUANTILES, axis=0) + no_change
        errors = stds * np.sqrt(mean_variances[regime])
        cells = changes[regime], errors, predicted + no_change, mean_response, no_change, low, high
        is_scored = ~table.is_target[regime] & (columns.stds > MIN_STD)
        frame = pd.DataFrame(
            np.column_stack(cells)[is_scored] / stds[is_scored, None],
            pd.Index(model.column_names, name="variable")[is_scored],
            _PREDICTION_COLUMNS[2:],
        )
        tables.append(frame.reset_index().assign(regime=data.regimes[regime].name))
    return pd.concat(tables)[_PREDICTION_COLUMNS]


def _compute_auroc(scores: FloatArray, labels: BoolArray) -> float:
    """Return the probability that a positive outranks a negative; NaN without one of each."""
    positive_count, negative_count = labels.sum(), (~labels).sum()
    if not positive_count or not negative_count:
        return np.nan
    return float((rankdata(scores)[labels].mean() - (positive_count + 1) / 2) / negative_count)
