"""Multiple imputation of cells that hold a detection limit, from a Tobit model."""

from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from dolab.core.arrays import BoolArray, FloatArray
from dolab.core.errors import DolabError
from dolab.core.formatting import format_count, format_list
from dolab.data.decoding import find_upper_limits
from dolab.effects.calculus.extensions import find_possible_ancestors
from dolab.effects.estimators.data import EstimationData
from dolab.effects.estimators.features import FeatureMap
from dolab.effects.estimators.task import MIN_ROW_COUNT
from dolab.graphs.graph import Graph
from dolab.graphs.text import quote_name

_ANTITHETIC_PAIR_COUNT = 8
_MAX_PREDICTOR_LEVEL_COUNT = 50
_PRIOR_PRECISION = 0.1  # of a standardised coefficient; it bounds that of a wholly censored group


class _TobitFit(NamedTuple):
    """A normal model of `responses`. `parameters` are the coefficients, then the log scale."""

    responses: FloatArray
    parameters: FloatArray
    covariance: FloatArray
    log_likelihood: float


def impute_censored_cells(
    data: EstimationData, graph: Graph, names: Collection[str], seed: int
) -> Iterator[EstimationData]:
    """Yield completed copies of `data`, or only `data` if it has no relevant censored cell.

    A variable is relevant if it may be an ancestor of `names`. It is predicted by `names`, its
    neighbours and its children's parents.
    """
    censored = sorted(data.censored_masks.keys() & graph.observed)
    ancestors = find_possible_ancestors(graph, names) if censored else frozenset()
    if not (censored := [name for name in censored if name in ancestors]):
        yield data
        return
    rng, dag, draws = np.random.default_rng([seed, 2]), graph.extension(), []
    for name in censored:
        children = dag.children(name)
        related = {*names, *children, *(x for y in (name, *children) for x in dag.parents(y))}
        predictors = [x for x in graph.observed if x in related and x != name]
        draws.append(_iterate_column_draws(data, name, predictors, rng))
    count = sum(int(data.censored_masks[name].sum()) for name in censored)
    note = (
        f"Imputed {format_count(count, 'censored cell')} of "
        f"{format_list(map(quote_name, censored))} beyond the detection limit, which assumes "
        "normal or log-normal noise."
    )
    for columns in zip(*draws, strict=True):
        yield data.replace_columns(dict(zip(censored, columns, strict=True)), note)


def _iterate_column_draws(
    data: EstimationData, name: str, predictors: Iterable[str], rng: np.random.Generator
) -> Iterator[FloatArray]:
    """Model the variable, or its logarithm if that fits better, as normal given `predictors`."""
    from scipy.special import log_ndtr, ndtri_exp

    column = data.get_column(name)
    rows = np.flatnonzero(~np.isnan(column))
    values, is_censored = column[rows], data.censored_masks[name][rows]
    if len(np.unique(values[~is_censored])) < MIN_ROW_COUNT:
        raise DolabError(
            f"{name!r} has under {MIN_ROW_COUNT} distinct values that are not censored, too few "
            "to estimate its distribution beyond the detection limit."
        )
    is_upper_limit = find_upper_limits(values, is_censored)
    signs = np.where(is_upper_limit, -1.0, 1.0)
    columns = {
        x: np.nan_to_num(data.get_column(x)[rows], nan=np.nanmedian(data.get_column(x)))
        for x in predictors
        if len(data.get_levels(x)) <= _MAX_PREDICTOR_LEVEL_COUNT
    }
    design = FeatureMap(data, columns, np.empty((len(rows), 0))).build_design(columns, len(rows))
    scales = [(values, 0.0)]
    if values.min() > 0:
        scales.append((np.log(values), -float(np.log(values[~is_censored]).sum())))
    fits = [_fit_tobit(design, y, is_censored, signs, jacobian) for y, jacobian in scales]
    fit = max(fits, key=lambda fit: fit.log_likelihood)
    centre, spread = fit.responses.mean(), fit.responses.std()
    limits = (fit.responses[is_censored] - centre) / spread
    for _ in range(_ANTITHETIC_PAIR_COUNT):
        deviation = rng.multivariate_normal(np.zeros(len(fit.parameters)), fit.covariance)
        uniform = rng.uniform(1e-9, 1 - 1e-9, len(limits))
        for parameters, quantiles in (
            (fit.parameters + deviation, uniform),
            (fit.parameters - deviation, 1 - uniform),
        ):
            means, scale = design[is_censored] @ parameters[:-1], np.exp(parameters[-1])
            log_masses = log_ndtr(signs * (limits - means) / scale)
            drawn = means + signs * scale * ndtri_exp(log_masses + np.log(quantiles))
            drawn, completed = centre + spread * drawn, column.copy()
            completed[rows[is_censored]] = drawn if fit is fits[0] else np.exp(drawn)
            yield completed


def _fit_tobit(
    design: FloatArray,
    responses: FloatArray,
    is_censored: BoolArray,
    signs: FloatArray,
    log_jacobian: float,
) -> _TobitFit:
    """Fit by maximum likelihood. `signs` are 1 for a value below its limit, -1 for one above."""
    from scipy.optimize import approx_fprime, minimize
    from scipy.special import log_ndtr

    y = (responses - responses.mean()) / responses.std()

    def compute_loss(parameters: FloatArray) -> tuple[float, FloatArray]:
        scale = np.exp(parameters[-1])
        z = (y - design @ parameters[:-1]) / scale
        log_densities = -(z**2 + np.log(2 * np.pi)) / 2
        terms, slopes = log_densities - parameters[-1], -z  # slopes are derivatives by z
        terms[is_censored] = log_ndtr(signs * z[is_censored])
        slopes[is_censored] = signs * np.exp((log_densities - terms)[is_censored])
        gradient = np.append(slopes @ design / scale, slopes @ z + np.sum(~is_censored))
        penalty = _PRIOR_PRECISION * parameters @ parameters / 2
        return float(penalty - terms.sum()), gradient + _PRIOR_PRECISION * parameters

    result = minimize(compute_loss, np.zeros(design.shape[1] + 1), jac=True, method="L-BFGS-B")
    hessian = approx_fprime(result.x, lambda parameters: compute_loss(parameters)[1], 1e-6)
    covariance = np.linalg.inv((hessian + hessian.T) / 2)
    log_jacobian -= np.sum(~is_censored) * np.log(responses.std())
    return _TobitFit(responses, result.x, covariance, log_jacobian - result.fun)
