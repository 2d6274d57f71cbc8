"""A Gibbs sampler for the equations of columns that may be on a cycle.

Least squares is biased there, as a child's noise reaches its parents. Given the other equations,
let r be the child's total effects on its parents x, and b its slopes. The likelihood, with its
Jacobian, is that of an ordinary regression of the child y on x - r y, whose coefficients are
b / (1 - r.b) (Drton, Fox and Wang 2019). The edges are resampled too: drawn pair by pair, a graph
can hold part of a cycle and part of the DAG that imitates it, and then fits neither.
"""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from dolab.core.arrays import BoolArray, FloatArray, IntArray
from dolab.core.stopping import raise_if_cancelled
from dolab.prediction.regression import Regression

_THRESHOLDS = 0.01, 0.05, 0.2, 0.5  # of the probability of an edge that may close a cycle
_MAX_COST = 30**3  # the sum of the components' cubed sizes, unless at the last threshold
_MIN_DETERMINANT = 0.2  # of 1 + r.c for coefficients c: the loop gain is between -4 and 1


def find_components(probability: FloatArray) -> tuple[list[IntArray], BoolArray]:
    """Return the sets of columns that may be on a cycle, and a mask of their possible edges."""
    for threshold in _THRESHOLDS:
        is_candidate = probability > threshold
        labels = connected_components(sparse.csr_array(is_candidate), connection="strong")[1]
        sizes = np.bincount(labels)
        if (sizes[sizes > 1] ** 3).sum() <= _MAX_COST:
            break
    components = [np.flatnonzero(labels == label) for label in np.flatnonzero(sizes > 1)]
    return components, is_candidate & (sizes[labels] > 1)


class FeedbackSampler:
    """Updates `regressions`, those of one component in increasing order of column, in place.

    `is_cut` (regime_count, len(regressions)) marks the targets of hard interventions.
    """

    def __init__(
        self, regressions: Sequence[Regression], is_cut: BoolArray, regime_sizes: IntArray
    ) -> None:
        self._regressions, self._columns = regressions, np.array([r.column for r in regressions])
        self._cut_sets, self._set_indices = np.unique(is_cut, axis=0, return_inverse=True)
        self._regime_sizes = regime_sizes
        self._is_inside = [np.isin(r.parents, self._columns) for r in regressions]
        self._tails = [
            np.searchsorted(self._columns, r.parents[mask])
            for r, mask in zip(regressions, self._is_inside, strict=True)
        ]
        slopes = np.zeros((len(regressions[0].slopes), len(regressions), len(regressions)))
        for index, regression in enumerate(regressions):
            slopes[:, self._tails[index], index] = regression.slopes[:, self._is_inside[index]]
        self._totals = np.linalg.inv(np.eye(len(regressions)) - slopes)  # indexed [cause, effect]

    def run_sweeps(self, count: int, rng: np.random.Generator, updates_edges: bool) -> None:
        """Update every equation `count` times, or a third of that in a large component.

        `learn` estimates drift and undeclared shifts on a DAG, which also takes the trace of a
        cycle for them. The first half of the sweeps therefore assumes that there are none.
        """
        count //= 1 if len(self._columns) ** 3 <= _MAX_COST else 3
        for sweep in range(count):
            raise_if_cancelled()
            for index in rng.permutation(len(self._columns)).tolist():
                regression = self._regressions[index]
                matrices = regression.scatters[-1].matrices
                if sweep >= count // 2 or not updates_edges:
                    matrices = _sample_scatter(regression, rng)
                self._update_equation(index, matrices, updates_edges and sweep > 0, rng)

    def _update_equation(
        self, index: int, matrices: FloatArray, updates_edges: bool, rng: np.random.Generator
    ) -> None:
        regression, totals = self._regressions[index], self._totals
        tails, is_inside = self._tails[index], self._is_inside[index]
        returns = np.zeros(matrices.shape[:2])
        returns[:, np.flatnonzero(is_inside)] = self._compute_returns(index)
        matrices = matrices - returns[:, :, None] * matrices[:, None, -1, :]
        matrices -= matrices[:, :, -1, None] * returns[:, None, :]
        has_edge = regression.sample_edges(matrices, rng) if updates_edges else regression.has_edge
        coefficients = regression.sample_slopes(matrices, has_edge, rng)
        determinants = 1 + np.vecdot(returns[:, :-1], coefficients)
        slopes = coefficients / np.maximum(determinants, _MIN_DETERMINANT)[:, None]
        steps = (slopes - regression.slopes)[:, is_inside]
        inflows = np.matvec(totals[:, :, tails], steps)
        # The new Jacobian over the old one, which stays positive in a stable system
        ratios = 1 - inflows[:, index]
        is_accepted = (determinants > _MIN_DETERMINANT) & (ratios > 1e-3)
        inflows *= (is_accepted / np.maximum(ratios, 1e-3))[:, None]
        totals += inflows[:, :, None] * totals[:, None, index, :]  # Sherman-Morrison formula
        regression.slopes[is_accepted] = slopes[is_accepted]
        regression.has_edge[is_accepted] = has_edge[is_accepted]

    def _compute_returns(self, index: int) -> FloatArray:
        """Return shape (draw_count, inside_parent_count): the total effects r of one column.

        A hard intervention cuts cycles, so the gradient of the log Jacobian is averaged over the
        equation's rows, and r is what gives that gradient.
        """
        regression, totals, tails = self._regressions[index], self._totals, self._tails[index]
        fractions = np.bincount(self._set_indices, self._regime_sizes * regression.is_used)
        fractions /= max(fractions.sum(), 1)
        gradients, set_sizes = totals[:, index, tails], self._cut_sets.sum(axis=1) * (fractions > 0)
        for size in np.unique(set_sizes[set_sizes > 0]):
            sets = np.nonzero(self._cut_sets[set_sizes == size])[1].reshape(-1, size)
            blocks = totals[:, sets[:, :, None], sets[:, None, :]] + 1e-9 * np.eye(size)
            weights = np.linalg.solve(blocks.mT, totals[:, index, sets, None])[..., 0]
            weights *= fractions[set_sizes == size, None]
            gradients -= np.einsum("dsi,dsij->dj", weights, totals[:, sets[:, :, None], tails])
        scales = 1 + np.vecdot(gradients, regression.slopes[:, self._is_inside[index]])
        return np.asarray(gradients / np.maximum(scales, 1e-3)[:, None])


def _sample_scatter(regression: Regression, rng: np.random.Generator) -> FloatArray:
    """Return each draw's scatter, under a model of the regimes' means drawn given its slopes."""
    if len(regression.scatters) == 1:
        return regression.scatters[0].matrices
    row_count = regression.scatters[-1].degrees_of_freedom
    first, second = (
        scatter.log_weight
        - row_count / 2 * np.log(regression.compute_residual_squares(scatter.matrices))
        for scatter in regression.scatters
    )
    is_first = rng.logistic(size=len(first)) < first - second
    return np.where(is_first[:, None, None], *(scatter.matrices for scatter in regression.scatters))
