"""`ResponseModel`: everything that a prediction needs, and no row of the data."""

from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from dolab.core.arrays import BoolArray, FloatArray, IntArray
from dolab.core.errors import DolabError
from dolab.core.interventions import DEFAULT_SHIFTS
from dolab.core.progress import track_progress
from dolab.discovery.configuration import SIGNIFICANT_Z
from dolab.discovery.posterior import Posterior
from dolab.discovery.results.result import LearnResult
from dolab.prediction.columns import (
    MIN_GROUP_SIZE,
    MIN_STD,
    Columns,
    ColumnTable,
    build_column_table,
)
from dolab.prediction.discrepancy import fit_gain, fit_residual_effects
from dolab.prediction.equations import Equations, Perturbation
from dolab.prediction.fitting import EquationFitter
from dolab.prediction.graph_draws import sample_graphs

_DRAW_COUNT, _MIN_DRAW_COUNT = 200, 20
_MAX_SOLVED_COEFFICIENT_COUNT = 2_000_000  # over all the experiments and their draws
_MAX_EXPERIMENT_COUNT = 1000
_FOLD_COUNT = 4
_WINSOR_QUANTILES = 0.2, 0.8
_NOISE_DRAW_COUNT = 10  # for each draw of the equations


@dataclass(frozen=True, eq=False)
class Calibration:
    """How experiments differed from the equations. Arrays have shape (column_count,) by default.

    Attributes
    ----------
    dose_scales
        The size of a typical experiment's shift of its target.
    directional_offsets, directional_doses
        Shape (2, column_count): those of the perturbations "down" and "up".
    targets
        Shape (target_count,): the columns that were perturbed in `MIN_GROUP_SIZE` rows or more.
    effects, effect_variances
        Shape (2 + target_count, column_count): the unexplained response to any new target, to any
        of `targets`, and then to a unit dose of each of them.
    novel_variances
        Of the unexplained response to a unit dose of a new target.
    gain, relative_error
        The factor of the equations' response to a new target, and that of any response's error.
    """

    dose_scales: FloatArray
    directional_offsets: FloatArray
    directional_doses: FloatArray
    targets: IntArray
    effects: FloatArray
    effect_variances: FloatArray
    novel_variances: FloatArray
    gain: float
    relative_error: float


@dataclass(frozen=True, eq=False)
class ResponseModel:
    variables: tuple[str, ...]
    levels: dict[str, tuple[str, ...]]
    columns: Columns
    equations: Equations
    calibration: Calibration
    seed: int

    @property
    def column_names(self) -> list[str]:
        """Variables' names, and `name=level` for each level of those with over two."""
        names = [self.variables[index] for index in self.columns.variable_indices]
        return [
            f"{name}={self.levels[name][level]}" if len(self.levels.get(name, ())) > 2 else name
            for name, level in zip(names, self.columns.level_indices, strict=True)
        ]

    def predict_changes(self, perturbation: Perturbation) -> tuple[FloatArray, FloatArray]:
        """Return the expected changes in the data's units, and draws (draw_count, column_count).

        A perturbation without targets stands for an unknown one, and gives the mean response.
        """
        fit, (targets, _, _, _, doses) = self.calibration, perturbation
        shifts = self.equations.solve_shifts(self.columns, perturbation)
        if not len(shifts):
            raise DolabError(
                "The learned feedback is unstable under this intervention, so there is no "
                "equilibrium to predict. Set a variable of the loop too."
            )
        is_known = np.isin(targets, fit.targets)
        # The levels of one variable count as one dose.
        variables = self.columns.variable_indices[targets]
        doses = doses / np.sqrt(np.bincount(variables, minlength=1)[variables])
        total = doses @ doses if len(targets) else 1.0
        novel_total = float(total - doses[is_known] @ doses[is_known])
        novel_fraction = novel_total / max(total, 1e-300)
        weights = np.zeros(len(fit.effects))
        weights[:2] = min(total, 1) ** 0.5 * np.array([novel_fraction, 1 - novel_fraction])
        weights[2 + np.searchsorted(fit.targets, targets[is_known])] = doses[is_known]
        is_free = ~np.isin(np.arange(len(self.columns)), targets)
        corrections = novel_fraction * (fit.gain - 1) * shifts + weights @ fit.effects
        variances = weights**2 @ fit.effect_variances + max(novel_total, 0) * fit.novel_variances
        stds = np.sqrt(variances + (fit.relative_error * shifts) ** 2) * is_free
        shifts = shifts + corrections * is_free
        noise = np.random.default_rng(self.seed).standard_normal((_NOISE_DRAW_COUNT, *stds.shape))
        draws = (shifts + stds * noise).reshape(-1, len(self.columns))
        changes = _compute_winsorized_mean(self.columns.to_data_changes(shifts))
        return changes, self.columns.to_data_changes(draws)


# `read_result` adds the model of a stored result, which cannot be fitted without the rows.
RESPONSE_MODELS: WeakKeyDictionary[LearnResult, ResponseModel] = WeakKeyDictionary()


def get_response_model(result: LearnResult) -> ResponseModel:
    """Return the model of `result`, which is fitted on first use."""
    if result not in RESPONSE_MODELS:
        RESPONSE_MODELS[result] = _fit_response_model(result.posterior, result.seed)
    return RESPONSE_MODELS[result]


def describe_regime(
    table: ColumnTable, regime: int, columns: Columns, dose_scales: FloatArray
) -> Perturbation:
    """Return the perturbation that holds the regime's targets at their observed means.

    It is on the working scales of `columns`, which may be another table's. A soft regime that did
    not clearly move its target is a knock-down, as a knock-out need not lower the transcript.
    """
    data, targets = table.data, np.flatnonzero(table.is_target[regime])
    values = table.columns.to_data_values(table.values[data.regime_slices[regime]])[:, targets]
    for column, target in zip(values.T, targets.tolist(), strict=True):
        column[:] = columns.to_working_values(column, target)
    offsets = values.mean(axis=0) - columns.means[targets]
    doses, stds = offsets / dose_scales[targets], values.std(axis=0)
    if not data.regimes[regime].removes_parents:
        errors = columns.stds[targets] * np.sqrt(table.compute_mean_variances()[regime])
        doses = np.where(np.abs(offsets) > SIGNIFICANT_Z * errors, doses, -1.0)
        stds[:] = np.nan
    return Perturbation(targets, np.zeros(len(targets)), offsets, stds, doses)


def _fit_response_model(posterior: Posterior, seed: int) -> ResponseModel:
    study, rng = posterior.study, np.random.default_rng(seed)
    table = build_column_table(study, posterior.data)
    with track_progress("Fitting the responses", 2) as advance:
        fitter = EquationFitter(posterior, table, sample_graphs(posterior, _DRAW_COUNT, rng))
        is_withheld = _assign_folds(table)
        equations, *fold_equations = fitter.fit_equations(is_withheld, rng)
        advance(1)
        calibration = _calibrate_equations(table, equations, fold_equations, is_withheld)
    levels = {name: tuple(map(str, values)) for name, values in study.levels.items()}
    return ResponseModel(study.variables, levels, table.columns, equations, calibration, seed)


def _assign_folds(table: ColumnTable) -> BoolArray:
    """Return shape (fold_count, regime_count): the experiments on each fold of the targets."""
    is_target = table.data.is_target[table.data.is_target.any(axis=1)]
    folds = [is_target[start::_FOLD_COUNT].any(axis=0) for start in range(_FOLD_COUNT)]
    return np.array(folds)[: len(is_target)]


def _calibrate_equations(
    table: ColumnTable,
    equations: Equations,
    fold_equations: list[Equations],
    is_withheld: BoolArray,
) -> Calibration:
    """Each of `fold_equations` was fitted without the regimes in its row of `is_withheld`."""
    columns, experiments = table.columns, table.list_experiments()
    sizes = table.data.regime_sizes[experiments]
    # The means of so few rows would be stored almost as they are.
    count = _MAX_EXPERIMENT_COUNT if sizes.sum() >= MIN_GROUP_SIZE else 0
    largest = np.argsort(-sizes, kind="stable")[:count]
    experiments, sizes = experiments[largest], sizes[largest].astype(np.float64)
    shifts, is_target = table.compute_shifts()[experiments], table.is_target[experiments]
    variances = table.compute_mean_variances()[experiments, None] * columns.stds**2 + MIN_STD**2
    is_moved = is_target & (shifts**2 > SIGNIFICANT_Z**2 * variances)
    units = np.where(columns.stds > MIN_STD, columns.stds, 1.0)
    is_typical = is_moved & (columns.stds > MIN_STD)
    typical_shift = np.median(np.abs(shifts / units)[is_typical].tolist() or DEFAULT_SHIFTS["up"])
    default_scales = np.where(columns.stds > MIN_STD, typical_shift * units, 1.0)
    dose_scales = np.sqrt(_average_columns(shifts**2, is_moved, default_scales**2))
    perturbations = [describe_regime(table, index, columns, dose_scales) for index in experiments]
    doses = np.zeros(shifts.shape)
    for row, perturbation in zip(doses, perturbations, strict=True):
        row[perturbation.targets] = perturbation.doses
    level_counts = np.bincount(columns.variable_indices)[columns.variable_indices]
    targets = np.flatnonzero(sizes @ is_target >= MIN_GROUP_SIZE)
    # A regime without declared targets has an effect of its own, which no prediction uses.
    is_undeclared = ~is_target[:, targets].any(axis=1)
    design = np.hstack(
        [(doses / np.sqrt(level_counts))[:, targets], np.eye(len(doses))[:, is_undeclared]]
    )
    fitted, _ = _predict_regimes(columns, equations, perturbations)
    naive, naive_variances = np.zeros((2, *shifts.shape))
    for fold, mask in zip(fold_equations, is_withheld[:, experiments], strict=True):
        withheld = [perturbations[index] for index in np.flatnonzero(mask)]
        naive[mask], naive_variances[mask] = _predict_regimes(columns, fold, withheld)
    gain, relative_error = fit_gain(naive * ~is_target, shifts, variances + naive_variances)
    known = fit_residual_effects(table, sizes, design, (shifts - fitted) * ~is_target)
    # The spread of the draws is already in every interval, so it is divided out of the residuals.
    weights = np.sqrt(variances / (variances + naive_variances)) * ~is_target
    novel = fit_residual_effects(table, sizes, design, (shifts - gain * naive) * weights)
    # An offset is the part of a target's shift that its parents' shifts do not explain.
    inflows = np.zeros(shifts.shape)
    mean_slopes, (tails, heads) = equations.slopes.mean(axis=0), equations.edges.T
    np.add.at(inflows.T, heads, (shifts[:, tails] * mean_slopes).T)
    offsets, directional_doses = np.zeros((2, 2, len(columns)))
    for index, sign in enumerate((-1, 1)):
        is_example = sign * doses > 0
        examples = (shifts / units)[is_example & is_typical]
        default = units * (np.median(examples) if len(examples) else sign * typical_shift)
        offsets[index] = _average_columns(shifts - inflows, is_example, default)
        directional_doses[index] = _average_columns(doses, is_example, default / dose_scales)
    return Calibration(
        *(dose_scales, offsets, directional_doses, targets),
        effects=np.vstack([novel.means[0], known.means[: 1 + len(targets)]]),
        effect_variances=np.vstack([novel.variances[0], known.variances[: 1 + len(targets)]]),
        novel_variances=novel.prior_variances,
        gain=gain,
        relative_error=relative_error,
    )


def _compute_winsorized_mean(draws: FloatArray) -> FloatArray:
    """Average over the first axis. A loop of gain near 1 has a response with no finite mean."""
    return np.asarray(np.clip(draws, *np.quantile(draws, _WINSOR_QUANTILES, axis=0)).mean(axis=0))


def _average_columns(values: FloatArray, mask: BoolArray, default: FloatArray) -> FloatArray:
    """Return each column's mean over the rows in `mask`, or `default` if it has none."""
    counts = mask.sum(axis=0)
    return np.where(counts > 0, (values * mask).sum(axis=0) / np.maximum(counts, 1), default)


def _predict_regimes(
    columns: Columns, equations: Equations, perturbations: list[Perturbation]
) -> tuple[FloatArray, FloatArray]:
    """Return the means and variances of the shifts, of shape (regime_count, column_count)."""
    cost = len(perturbations) * (equations.slopes[0].size + equations.curve_weights[0].size)
    draw_count = max(_MAX_SOLVED_COEFFICIENT_COUNT // max(cost, 1), _MIN_DRAW_COUNT)
    equations = equations.take_draws(draw_count)
    means, variances = np.zeros((2, len(perturbations), len(columns)))
    for index, perturbation in enumerate(perturbations):
        if len(shifts := equations.solve_shifts(columns, perturbation)):
            means[index], variances[index] = _compute_winsorized_mean(shifts), shifts.var(axis=0)
    return means, variances
