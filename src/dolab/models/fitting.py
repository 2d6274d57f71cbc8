"""`fit`: a structural causal model of a study, on a given DAG."""

import functools
import math
import warnings
from typing import Any

import numpy as np
import pandas as pd

from dolab.core.arrays import FloatArray
from dolab.core.errors import DolabError, validate_names
from dolab.core.formatting import format_count
from dolab.core.progress import track_progress
from dolab.data.study import Study, as_study
from dolab.graphs.graph import Graph
from dolab.models.distributions import Choice
from dolab.models.mechanisms import (
    MAX_TABLE_CELLS,
    Additive,
    Categorical,
    Custom,
    Linear,
    Mechanism,
    Neural,
    Term,
)
from dolab.models.model import Model
from dolab.regression.basis import SplineBasis
from dolab.regression.least_squares import LeastSquares

_FORMS = "linear", "additive", "neural"
_HIDDEN_UNIT_COUNT = 16
_MAX_SPLINE_COUNT = 9
_MIN_ROWS_PER_SPLINE = 30
_LOGISTIC_PENALTY = 0.01


def fit(graph: Graph, study: Study | pd.DataFrame, form: str = "linear", seed: int = 0) -> Model:
    """Fit each mechanism to the complete rows of the regimes known not to target its variable.

    Parameters
    ----------
    graph
        A DAG without latent confounders.
    study
        The data.
    form
        How a numeric variable depends on its parents: "linear", "additive" (natural cubic splines)
        or "neural". A categorical variable gets a probability table or, if it has a numeric
        parent, a logistic regression.
    seed
        The seed of the neural networks' initial weights.

    Returns
    -------
    Model
        The fitted model.

    Raises
    ------
    DolabError
        If `graph` is not such a DAG, `form` is unknown, or a variable has too few rows.
    """
    study, graph = as_study(study), graph.completed()
    validate_names([form], _FORMS, "form")
    if graph.latent or graph.bidirected:
        raise DolabError("With latent confounders, mechanisms are not identifiable. Use estimate.")
    if graph.undirected:
        raise DolabError("A model needs every direction. Choose them, or use graph.extension().")
    validate_names(graph.nodes, study.variables, "column")
    frame, regime_indices, mechanisms = (
        study.to_frame(variables_only=True).iloc[:, 1:],
        study.rows.regime_indices,
        {},
    )
    with track_progress("Fitting", len(graph.nodes)) as advance:
        for name in graph.nodes:
            is_untargeted = [r.kind != "unknown" and name not in r.targets for r in study.regimes]
            row_mask = np.array(is_untargeted)[regime_indices]
            rows = frame.loc[row_mask, [name, *graph.parents(name)]].dropna()
            _validate_row_count(rows[name], 1)
            mechanisms[name] = _fit_mechanism(rows.pop(name), rows, form, seed)
            advance(1)
    return Model(mechanisms)


class _ParentEncoder:
    """A parent's regressors: level indicators, or its standardised value and any splines."""

    def __init__(self, column: pd.Series, form: str) -> None:
        self._levels = np.asarray(column.cat.categories[1:]) if _is_categorical(column) else None
        self._splines = None
        if self._levels is None:
            self.mean, self.std = float(column.mean()), float(column.std(ddof=0)) or 1.0
            spline_count = min(_MAX_SPLINE_COUNT, len(column) // _MIN_ROWS_PER_SPLINE)
            if form != "linear" and spline_count >= 2:
                self._splines = SplineBasis.fit(self.encode_values(column), spline_count)

    def encode_values(self, values: Any) -> FloatArray:
        """Return shape (len(values), regressor_count)."""
        if self._levels is not None:
            return np.asarray(np.equal.outer(np.asarray(values), self._levels), np.float64)
        standardized: FloatArray = (np.asarray(values, np.float64)[:, None] - self.mean) / self.std
        if self._splines is None:
            return standardized
        return np.hstack([standardized, self._splines.evaluate(standardized)[:, 0]])

    def evaluate_term(self, coefficients: FloatArray, values: Any) -> FloatArray:
        return self.encode_values(values) @ coefficients


def _fit_mechanism(child: pd.Series, parents: pd.DataFrame, form: str, seed: int) -> Mechanism:
    is_categorical = [_is_categorical(parents[name]) for name in parents]
    if _is_categorical(child) and all(is_categorical):
        return _fit_table(child, parents)
    if _is_categorical(child):
        return _fit_logistic(child, parents, form)
    if form == "neural" and is_categorical and not any(is_categorical):
        return _fit_network(child, parents, seed)
    return _fit_additive(child, parents, form)


def _fit_table(child: pd.Series, parents: pd.DataFrame) -> Categorical:
    """Return the posterior mean under a BDeu prior of equivalent sample size 1 (Buntine 1991)."""
    columns = [*(parents[name] for name in parents), child]
    shape = [len(column.cat.categories) for column in columns]
    if math.prod(shape) > MAX_TABLE_CELLS:
        raise DolabError(f"The table of {child.name!r} would have over {MAX_TABLE_CELLS:,} cells.")
    counts = np.full(shape, 1 / math.prod(shape))
    np.add.at(counts, tuple(column.cat.codes.to_numpy() for column in columns), 1)
    table = counts / counts.sum(axis=-1, keepdims=True)
    return Categorical(child.cat.categories, table, list(parents.columns))


def _fit_additive(child: pd.Series, parents: pd.DataFrame, form: str) -> Linear | Additive:
    encoders = {name: _ParentEncoder(parents[name], form) for name in parents.columns}
    blocks = [encoder.encode_values(parents[name]) for name, encoder in encoders.items()]
    design = np.hstack([np.ones((len(child), 1)), *blocks])
    rank = int(np.linalg.matrix_rank(design.T @ design, hermitian=True))
    _validate_row_count(child, rank + 1)
    centred = child.to_numpy(np.float64) - child.mean()
    coefficients = LeastSquares(design).fit_coefficients(centred)
    noise_std = math.sqrt(np.square(centred - design @ coefficients).sum() / (len(child) - rank))
    intercept = float(child.mean() + coefficients[0])
    if parents.size and (form != "linear" or any(_is_categorical(parents[x]) for x in parents)):
        offsets = np.cumsum([block.shape[1] for block in blocks[:-1]], dtype=np.int64)
        terms: dict[str, Term] = {
            name: functools.partial(encoders[name].evaluate_term, block)
            for name, block in zip(encoders, np.split(coefficients[1:], offsets), strict=True)
        }
        return Additive(terms, intercept, noise_std)
    slopes = coefficients[1:] / [encoder.std for encoder in encoders.values()]
    intercept -= float(slopes @ parents.mean().to_numpy())
    return Linear(dict(zip(encoders, slopes.tolist(), strict=True)), intercept, noise_std)


def _fit_network(child: pd.Series, parents: pd.DataFrame, seed: int) -> Neural:
    from sklearn.neural_network import MLPRegressor

    parameter_count = (len(parents.columns) + 2) * _HIDDEN_UNIT_COUNT + 1
    _validate_row_count(child, 2 * parameter_count)
    means, stds = parents.mean().to_numpy(), parents.std(ddof=0).replace(0, 1).to_numpy()
    scale = float(child.std(ddof=0)) or 1.0
    inputs, outputs = (parents.to_numpy() - means) / stds, (child.to_numpy() - child.mean()) / scale
    network = MLPRegressor(
        hidden_layer_sizes=[_HIDDEN_UNIT_COUNT], solver="lbfgs", random_state=seed
    )
    _fit_learner(network, inputs, outputs)
    residual_sum_of_squares = np.square(outputs - network.predict(inputs)).sum()
    weights = network.coefs_[0] / stds[:, None]
    return Neural(
        dict(zip(parents.columns, weights, strict=True)),
        network.intercepts_[0] - means @ weights,
        scale * network.coefs_[1].ravel(),
        float(child.mean() + scale * network.intercepts_[1][0]),
        scale * math.sqrt(residual_sum_of_squares / (len(child) - parameter_count)),
    )


def _fit_logistic(child: pd.Series, parents: pd.DataFrame, form: str) -> Mechanism:
    from sklearn.linear_model import LogisticRegression

    if child.nunique() == 1:
        return _fit_table(child, parents[[]])
    encoders = {name: _ParentEncoder(parents[name], form) for name in parents.columns}

    def build_design(rows: pd.DataFrame) -> FloatArray:
        return np.hstack([encoder.encode_values(rows[name]) for name, encoder in encoders.items()])

    regression = LogisticRegression(alpha=_LOGISTIC_PENALTY)
    _fit_learner(regression, build_design(parents), child.astype(str))

    def sample_levels(rows: pd.DataFrame, rng: np.random.Generator) -> Any:
        probabilities = regression.predict_proba(build_design(rows)).T
        return Choice(dict(zip(regression.classes_, probabilities, strict=True))).rvs(
            len(rows), rng
        )

    return Custom(list(encoders), sample_levels, child.cat.categories)


def _fit_learner(learner: Any, inputs: FloatArray, outputs: Any) -> None:
    from sklearn.exceptions import ConvergenceWarning

    # Stopping before convergence only regularises the fit.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        learner.fit(inputs, outputs)


def _is_categorical(column: pd.Series) -> bool:
    return isinstance(column.dtype, pd.CategoricalDtype)


def _validate_row_count(child: pd.Series, min_row_count: int) -> None:
    if len(child) < min_row_count:
        raise DolabError(
            f"The mechanism of {child.name!r} needs {format_count(min_row_count, 'complete row')} "
            f"from regimes known not to target it, but has {len(child):,}."
        )
