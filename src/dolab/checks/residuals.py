"""Residualising a variable on a conditioning set, by adaptive series regression."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dolab.checks.variables import EncodedVariable, compute_strata
from dolab.core.arrays import FloatArray, IntArray
from dolab.regression.basis import BLOCK_ENDS, MAX_FUNCTION_COUNT
from dolab.regression.least_squares import RANK_TOLERANCE, CandidateBlock, OrthonormalDesign

_MAX_TERM_COUNT = 300
_MIN_ROWS_PER_TERM = 4
_INITIAL_SPLINE_COUNT = 5
_MAX_INTERACTING_COUNT = 8
_REFINEMENT_SIGNIFICANCE_LEVEL = 0.05
_BREAKPOINT_SIGNIFICANCE_LEVEL = 1e-4  # lower, because a breakpoint's location is optimised
_NONLINEAR_VARIANCE_RATIO = 0.95  # breakpoints are sought if splines leave less, relative to lines

type _BlockSequence = Iterator[FloatArray]  # nested blocks of shape (function_count, row_count)


class ResidualFit(NamedTuple):
    """One regression of a variable.

    `residuals` has shape (response_count, len(rows)). The responses are a discrete variable's
    indicators, or a numeric variable and its absolute residual.
    """

    rows: IntArray
    design: OrthonormalDesign
    residuals: FloatArray


def fit_residuals(
    variable: EncodedVariable,
    given: list[EncodedVariable],
    rows: IntArray,
    is_linear: bool,
    batch: EncodedVariable | None = None,
) -> ResidualFit | None:
    """Regress `variable` on the strata of the discrete `given` and on splines of the numeric ones.

    Breakpoints, finer splines and interactions are added by forward selection, unless `is_linear`.
    Each level of `batch` has an additive effect. Returns None if no residual variation remains.
    """
    discrete = [regressor for regressor in given if regressor.is_discrete]
    numeric = [regressor for regressor in given if not regressor.is_discrete]
    rows, design = _build_stratum_design(discrete, rows)
    if batch and len(rows):
        levels = np.unique(batch.codes[rows])[1 : design.capacity + 1]
        design.add_functions(np.equal.outer(levels, batch.codes[rows]).astype(np.float64))
    if len(rows) <= design.rank + len(numeric) + 1:
        return None
    responses = design.residualize(
        variable.compute_indicators(rows)
        if variable.is_discrete
        else variable.standardized[None, rows]
    )
    total_sum_of_squares = np.square(responses).sum()
    if numeric:
        design.add_functions(np.array([regressor.standardized[rows] for regressor in numeric]))
    nonlinear, spline_count = [] if is_linear else numeric, 0
    if len(nonlinear) > 1:
        nonlinear.sort(key=lambda x: -np.abs(responses @ x.compute_features(rows).T).sum())
    if nonlinear:
        spline_count = min(_INITIAL_SPLINE_COUNT, design.capacity // (2 * len(nonlinear)))
    if spline_count:
        _add_initial_splines(design, responses, nonlinear, rows, spline_count)
    refinements = _list_refinements(nonlinear, discrete, rows, spline_count)
    # The selections for the mean and for the spread share their candidates.
    copies = [list(itertools.tee(map(CandidateBlock, blocks))) for blocks in refinements]

    def refine_design(targets: FloatArray) -> None:
        sequences = [pair.pop() for pair in copies]
        design.select_nested_blocks(targets, sequences, _REFINEMENT_SIGNIFICANCE_LEVEL)

    refine_design(responses)
    residuals = design.residualize(responses)
    if np.square(residuals).sum() <= RANK_TOLERANCE * (total_sum_of_squares + RANK_TOLERANCE):
        return None
    if not variable.is_discrete:
        residuals /= np.sqrt(np.square(residuals).sum() / (len(rows) - design.rank))
        magnitudes = np.minimum(np.abs(residuals) * design.compute_leverage_correction(), 3.0)
        refine_design(magnitudes)
        residuals = design.residualize(np.vstack([residuals, magnitudes]))
    return ResidualFit(rows, design, residuals)


def _build_stratum_design(
    discrete: list[EncodedVariable], rows: IntArray
) -> tuple[IntArray, OrthonormalDesign]:
    """Return the rows of the largest strata with at least two rows, and the strata's indicators."""
    strata = compute_strata(discrete, rows)
    sizes = np.bincount(strata)
    kept = np.argsort(-sizes, kind="stable")[: min(_MAX_TERM_COUNT, np.count_nonzero(sizes > 1))]
    is_kept = np.isin(np.arange(len(sizes)), kept)[strata]
    indicators = np.equal.outer(kept, strata[is_kept]) / np.sqrt(sizes[kept])[:, None]
    max_rank = min(_MAX_TERM_COUNT, indicators.shape[1] // _MIN_ROWS_PER_TERM)
    return rows[is_kept], OrthonormalDesign(indicators, max_rank)


def _add_initial_splines(
    design: OrthonormalDesign,
    responses: FloatArray,
    regressors: list[EncodedVariable],
    rows: IntArray,
    spline_count: int,
) -> None:
    """Add `spline_count` splines of each regressor and, if they matter, select breakpoints."""
    linear_residuals = design.residualize(responses)
    design.add_functions(
        np.vstack([regressor.compute_basis(rows, spline_count + 1, 1) for regressor in regressors])
    )
    threshold = _NONLINEAR_VARIANCE_RATIO * np.square(linear_residuals).sum()
    if np.square(design.residualize(responses)).sum() >= threshold:
        return
    linear_terms = np.array([x.standardized[rows] for x in regressors[:_MAX_INTERACTING_COUNT]])
    axes = list(linear_terms)
    if len(axes) > 1:
        axes.append((responses - linear_residuals)[0])  # the linear predictor
    sequences: list[Iterator[CandidateBlock]] = [
        map(CandidateBlock, _iterate_breakpoints(design, responses, axis, linear_terms, order))
        for axis in axes
        for order in (1, 2)
    ]
    design.select_nested_blocks(responses, sequences, _BREAKPOINT_SIGNIFICANCE_LEVEL)


def _iterate_breakpoints(
    design: OrthonormalDesign,
    responses: FloatArray,
    axis: FloatArray,
    linear_terms: FloatArray,
    integration_order: int,
) -> _BlockSequence:
    """Yield a new intercept and slopes beyond each breakpoint, which splines approximate poorly.

    Along `axis`, the cumulative sum of the residuals (`integration_order` 1) peaks at a jump, and
    the cumulative sum of that (2) at a kink.
    """
    order = np.argsort(axis)
    while True:
        cusum = design.residualize(responses)[:, order]
        for _ in range(integration_order):
            cusum = (cusum - cusum.mean(axis=1, keepdims=True)).cumsum(axis=1)
        is_beyond = axis > axis[order[np.square(cusum).sum(axis=0).argmax()]]
        yield np.vstack([is_beyond, is_beyond * linear_terms])


def _list_refinements(
    numeric: list[EncodedVariable],
    discrete: list[EncodedVariable],
    rows: IntArray,
    spline_count: int,
) -> list[_BlockSequence]:
    """Return the candidates for a design that has `spline_count` splines of each of `numeric`."""
    leading = numeric[:_MAX_INTERACTING_COUNT]
    groups = *itertools.combinations(leading, 2), *itertools.combinations(leading[:4], 3)
    return [
        *(_iterate_splines(variable, rows, spline_count) for variable in numeric),
        *(_iterate_splines_by_level(x, factor, rows) for x in leading for factor in discrete),
        *(_iterate_tensor_products(group, rows) for group in groups),
    ]


def _iterate_splines(variable: EncodedVariable, rows: IntArray, start: int) -> _BlockSequence:
    """Yield the splines after the first `start`, a level of knots at a time."""
    for stop in BLOCK_ENDS:
        if stop >= start + 2:  # one spline alone is even or odd, and can miss a nonlinearity
            yield variable.compute_basis(rows, stop + 1, start + 1)
            start = stop


def _iterate_splines_by_level(
    variable: EncodedVariable, factor: EncodedVariable, rows: IntArray
) -> _BlockSequence:
    indicators, linear = factor.compute_indicators(rows)[:, None], variable.standardized[None, rows]
    for block in itertools.chain([linear], _iterate_splines(variable, rows, 0)):
        yield (indicators * block).reshape(-1, len(rows))


def _iterate_tensor_products(group: tuple[EncodedVariable, ...], rows: IntArray) -> _BlockSequence:
    """Yield products of one basis function of each variable, two total orders at a time."""
    for stop in range(2, MAX_FUNCTION_COUNT, 2):
        bases = [variable.compute_basis(rows, stop) for variable in group]
        products = [
            np.prod([basis[order] for basis, order in zip(bases, orders, strict=True)], axis=0)
            for orders in itertools.product(range(stop), repeat=len(group))
            if stop - 2 <= sum(orders) < stop
        ]
        yield np.array(products)
