"""Bayesian regression of each column on its parents, in each draw of the graph.

Latent factors and control functions are covariates. The slopes are drawn first, with the other
coefficients integrated out, and then the curves given the slopes.
"""

from typing import NamedTuple

import numpy as np

from dolab.core.arrays import BoolArray, FloatArray, IntArray
from dolab.discovery.configuration import MIN_LISTED_PROBABILITY
from dolab.discovery.posterior import Posterior
from dolab.prediction.columns import BASIS_CENTERS, MIN_STD, ColumnTable, evaluate_basis
from dolab.prediction.equations import Equations
from dolab.prediction.feedback import FeedbackSampler, find_components
from dolab.prediction.graph_draws import GraphDraws
from dolab.prediction.regression import (
    SLOPE_VARIANCE,
    Regression,
    Scatter,
    invert_submatrices,
    sample_normal,
)

_CURVE_VARIANCE = 0.25  # the prior variance of a basis function's weight, on the working scale
_SWEEP_COUNT = 18
_FOLD_SWEEP_COUNT, _FOLD_DRAW_COUNT = 3, 40
# Latent factors are one imputation under one graph, so the likelihood given them is too sharp.
# This factor of the variances was chosen for the intervals' coverage on simulated systems.
_IMPUTATION_DESIGN_EFFECT = 4
_SHIFT_LOG_ODDS = -3.0  # of an undeclared shift, whose prior variance is that of the noise


class _Design(NamedTuple):
    """One column's features: curves, factors and control functions, and then its parents."""

    column: int
    parents: IntArray
    has_edge: BoolArray  # (draw_count, parent_count)
    is_curved: BoolArray  # (parent_count,)
    basis_slopes: FloatArray  # (curve_count, basis_count): the linear part removed from the basis
    masks: BoolArray  # (draw_count, feature_count - parent_count)
    is_used: BoolArray  # (fold_count, regime_count)
    scatters: list[list[Scatter]]  # by fold


class _Curves(NamedTuple):
    """The posterior of one column's curves given its slopes, by distinct set of features."""

    design: _Design
    set_indices: IntArray  # (draw_count,)
    projections: FloatArray  # (set_count, weight_count, parent_count + 1): of parents and response
    inverses: FloatArray  # (set_count, weight_count, weight_count)


class EquationFitter:
    """Fits `Equations` for `graphs` to the rows of `table`."""

    def __init__(self, posterior: Posterior, table: ColumnTable, graphs: GraphDraws) -> None:
        self._posterior, self._table, self._graphs = posterior, table, graphs
        self._variables = variables = table.columns.variable_indices
        self._columns_by_variable = [
            np.flatnonzero(variables == variable) for variable in range(len(graphs.parents))
        ]
        self._is_varying = is_varying = np.ptp(table.values, axis=0) > 0
        self._probability = posterior.edge_probability[np.ix_(variables, variables)]
        self._probability *= np.outer(is_varying, is_varying)
        self._components, self._is_candidate = find_components(self._probability)
        inflation = _IMPUTATION_DESIGN_EFFECT if posterior.factors.size else 1
        self._design_effect = inflation * table.design_effect

    def fit_equations(self, is_withheld: BoolArray, rng: np.random.Generator) -> list[Equations]:
        """Draw the equations from all regimes, and then without those of each fold.

        `is_withheld` has shape (fold_count, regime_count). A fold has fewer draws, whose edges are
        those that were drawn from all regimes.
        """
        is_used = np.vstack([np.ones(is_withheld.shape[1], np.bool_), ~is_withheld])
        designs = [self._build_design(column, is_used) for column in range(len(self._variables))]
        data, equations, starts = self._table.data, [], list[Regression]()
        for fold in range(len(is_used)):
            fits = [
                self._start_regression(design, fold, starts[design.column] if fold else None, rng)
                for design in designs
            ]
            for columns in self._components:
                sampler = FeedbackSampler(
                    [fits[column][0] for column in columns],
                    data.is_hard_target[self._variables[columns]].T,
                    data.regime_sizes,
                )
                sampler.run_sweeps(_FOLD_SWEEP_COUNT if fold else _SWEEP_COUNT, rng, not fold)
            equations.append(_assemble_equations(fits, rng))
            starts = starts or [regression for regression, _ in fits]
        return equations

    def _list_parents(self, column: int) -> tuple[IntArray, BoolArray]:
        """Return the columns that may be parents, and a mask (draw_count, parent_count)."""
        absent = np.zeros(self._graphs.draw_count, np.bool_)
        masks = dict.fromkeys(np.flatnonzero(self._is_candidate[:, column]).tolist(), absent)
        for source, mask in self._graphs.parents[self._variables[column]].items():
            for parent in self._columns_by_variable[source].tolist():
                if self._is_varying[parent] and self._is_varying[column]:
                    masks[parent] = mask
        has_edge = np.array([*masks.values()], np.bool_).reshape(-1, len(absent)).T
        return np.array([*masks], np.int64), has_edge

    def _build_design(self, column: int, is_used: BoolArray) -> _Design:
        """Summarise the rows for each fold of `is_used`, of shape (fold_count, regime_count)."""
        child, factors = self._variables[column], self._posterior.factors
        values, is_used = self._table.values, is_used & ~self._table.is_target[:, column]
        parents, has_edge = self._list_parents(column)
        is_curved = np.array([self._is_curved(self._variables[p], child) for p in parents], bool)
        curved_values = values[:, parents[is_curved]]
        basis = evaluate_basis(curved_values)
        basis_slopes = np.einsum("ij,ijk->jk", curved_values, basis) / len(values)
        basis = (basis - curved_values[:, :, None] * basis_slopes).reshape(len(values), -1)
        confounded = self._graphs.confounded[child]
        controls = [
            (c, mask) for v, mask in confounded.items() for c in self._columns_by_variable[v]
        ]
        features = [basis, factors, *(self._compute_control_function(c) for c, _ in controls)]
        masks = np.column_stack(
            [
                np.repeat(has_edge[:, is_curved], len(BASIS_CENTERS), axis=1),
                np.ones((len(has_edge), factors.shape[1]), np.bool_),
                *(mask for _, mask in controls),
            ]
        )
        rows = np.column_stack([*features, values[:, parents], values[:, column]])
        scatters = self._compute_scatters(rows, child, is_used)
        return _Design(column, parents, has_edge, is_curved, basis_slopes, masks, is_used, scatters)

    def _start_regression(
        self, design: _Design, fold: int, start: Regression | None, rng: np.random.Generator
    ) -> tuple[Regression, _Curves]:
        """Return the column's state in `fold`. It is final unless the column may be on a cycle."""
        column, parents, has_edge, is_curved, basis_slopes, masks, *_ = design
        scatters, slopes = design.scatters[fold], np.zeros(has_edge.shape)
        count, weight_count = masks.shape[1], basis_slopes.size
        if start:  # a parent that only the withheld regimes vary has no slope
            is_varying = scatters[-1].matrices[0].diagonal()[count:-1] > MIN_STD
            has_edge = start.has_edge[:_FOLD_DRAW_COUNT] & is_varying
            slopes, masks = start.slopes[:_FOLD_DRAW_COUNT] * has_edge, masks[:_FOLD_DRAW_COUNT]
        noise_variance = _estimate_noise_variance(scatters[0])
        prior_variances = np.where(np.arange(count) < weight_count, _CURVE_VARIANCE, SLOPE_VARIANCE)
        distinct, indices = np.unique(masks, axis=0, return_inverse=True)
        marginals, curves = [], []
        for scatter in scatters:
            matrix = scatter.matrices[0]
            precision = matrix[:count, :count] + np.diag(noise_variance / prior_variances)
            inverses = invert_submatrices(precision, distinct)
            projections = inverses @ matrix[:count, count:]
            remainders = matrix[count:, count:] - matrix[count:, :count] @ projections
            marginals.append(scatter._replace(matrices=remainders[indices]))
            curves.append(
                (projections[:, :weight_count], inverses[:, :weight_count, :weight_count])
            )
        # A rarer edge may close a cycle outside the components, so no further draw may add it.
        is_sampled = self._is_candidate[parents, column] & ~is_curved
        regression = Regression(
            *(column, parents, design.is_used[fold], marginals, noise_variance / SLOPE_VARIANCE),
            design_effect=self._design_effect,
            probabilities=np.where(is_sampled, self._probability[parents, column], np.nan),
            has_edge=has_edge.copy(),
            slopes=slopes,
        )
        if not self._is_candidate[:, column].any():
            regression.slopes = regression.sample_slopes(marginals[0].matrices, has_edge, rng)
        return regression, _Curves(design, indices, *curves[0])

    def _is_curved(self, tail: int, head: int) -> bool:
        posterior, data = self._posterior, self._table.data
        if posterior.edge_probability[tail, head] < MIN_LISTED_PROBABILITY:
            return False
        if data.level_counts[tail]:
            return data.level_counts[tail] > 2 and len(self._columns_by_variable[tail]) == 1
        has_normal_scores = any(data.transforms[variable].quantiles for variable in (tail, head))
        return has_normal_scores or posterior.is_nonlinear(int(tail), int(head))

    def _compute_control_function(self, column: int) -> FloatArray:
        """Return the column's residuals given its likely parents; 0 where it was set."""
        data, values, variable = self._table.data, self._table.values, self._variables[column]
        parents = np.flatnonzero(self._posterior.estimate.is_parent[self._variables, variable])
        rows = data.center_within_regimes(values[:, [*parents, column]])
        rows[data.is_hard_target[variable, data.regime_indices]] = 0
        return np.asarray(
            rows[:, -1] - rows[:, :-1] @ np.linalg.lstsq(rows[:, :-1], rows[:, -1])[0]
        )

    def _compute_scatters(
        self, rows: FloatArray, child: int, is_used: BoolArray
    ) -> list[list[Scatter]]:
        """Return `Regression.scatters` for all columns of `rows`, for each row of `is_used`."""
        data, posterior = self._table.data, self._posterior
        means = data.compute_regime_means(rows)
        deviations = rows - means[data.regime_indices]
        total, scatters = deviations.T @ deviations, []
        drift_variance = float(posterior.score.drift_variances[child])
        for mask in is_used:
            omitted, sizes = deviations[~mask[data.regime_indices]], data.regime_sizes * mask
            statistics = total - omitted.T @ omitted, means, sizes
            is_shifted = (posterior.shift_probability[:, child] > 0.5) & (sizes > 0)
            scatters.append([_pool_regimes(*statistics, drift_variance, is_shifted)])
            if drift_variance or is_shifted.any():
                scatters[-1].append(_pool_regimes(*statistics, 0.0, np.zeros_like(is_shifted)))
        return scatters


def _pool_regimes(
    within: FloatArray,
    means: FloatArray,
    sizes: IntArray,
    drift_variance: float,
    is_shifted: BoolArray,
) -> Scatter:
    """Add the regimes' `means` to the scatter `within` them.

    A mean has less weight if the response drifts, and none if its regime `is_shifted`.
    """
    weights = sizes / (1 + sizes * drift_variance) * ~is_shifted
    centred = means - weights @ means / max(weights.sum(), 1e-300)
    matrix = within + centred.T * weights @ centred
    count = max(int(sizes.sum() - is_shifted.sum() - 1), 0)
    # One pseudo-observation keeps the noise variance positive where the fit is exact.
    matrix[-1, -1] += (matrix[-1, -1] + 1) / (count + 1) ** 2
    log_determinant = np.log1p(sizes * np.where(is_shifted, 1, drift_variance)).sum()
    log_weight = float(_SHIFT_LOG_ODDS * is_shifted.sum() - log_determinant / 2)
    return Scatter(matrix[None], count, log_weight)


def _estimate_noise_variance(scatter: Scatter) -> float:
    """Return the residual variance of the regression on all features, between 1e-6 and 1."""
    matrix = scatter.matrices[0]
    gram, products = matrix[:-1, :-1], matrix[:-1, -1]
    explained = products @ np.linalg.solve(gram + np.eye(len(gram)) / 10, products)
    variance = (matrix[-1, -1] - explained) / max(scatter.degrees_of_freedom - len(gram), 1)
    return float(np.clip(variance, 1e-6, 1))


def _assemble_equations(
    fits: list[tuple[Regression, _Curves]], rng: np.random.Generator
) -> Equations:
    """Draw the curves given the slopes, and omit the edges that no draw has."""
    edges, slopes, curved_edges, weights = [], [], [], []
    for regression, (design, indices, projections, inverses) in fits:
        is_curved, basis_slopes = design.is_curved, design.basis_slopes
        linear, scatter = regression.slopes.copy(), regression.scatters[0]
        squares = regression.compute_residual_squares(scatter.matrices)
        variances = regression.design_effect * squares / max(scatter.degrees_of_freedom, 1)
        curves = np.matvec(projections[indices], np.column_stack([-linear, np.ones(len(linear))]))
        curves += sample_normal(inverses[indices], variances, rng)
        curves = curves.reshape(len(linear), *basis_slopes.shape)
        weights.append(curves * regression.has_edge[:, is_curved, None])
        linear[:, is_curved] -= (weights[-1] * basis_slopes).sum(axis=2)
        is_drawn = regression.has_edge.any(axis=0)
        slopes.append(linear[:, is_drawn])
        edges += [(parent, regression.column) for parent in regression.parents[is_drawn]]
        curved_edges += [(parent, regression.column) for parent in regression.parents[is_curved]]
    return Equations(
        np.array(edges, np.int64).reshape(-1, 2),
        np.hstack(slopes),
        np.array(curved_edges, np.int64).reshape(-1, 2),
        np.hstack(weights),
    )
