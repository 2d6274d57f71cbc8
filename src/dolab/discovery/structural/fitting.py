"""Penalised maximum likelihood for the structural equation model.

The variables are x = x B + e, and the data are x plus independent errors of variances D. With
E = I - B, the residuals of the data have the covariance

    Omega = diag(s) (I + W) diag(s) + L L' + E' diag(D) E,

in which W is sparse latent confounding and L has the loadings of pervasive factors (Bollen 1989).
The Gaussian likelihood is maximised under Cauchy penalties on B, W, L and D, whose scale is lowered
in steps. No order of the variables is imposed, as in Ng, Ghassami and Zhang (2020).
"""

import itertools
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from dolab.core.arrays import BoolArray, FloatArray
from dolab.core.stopping import raise_if_cancelled, suppress_cancellation
from dolab.discovery.structural.likelihood import RIDGE, RegimeMoments, compute_deviance

_ITERATION_COUNT = 35  # of L-BFGS, in each step
_PENALTY_STEPS = (4.0, 6.0), (2.0, 2.5), (1.0, 1.0)  # multiples of the final weight and scale
_LATENT_WEIGHT = 0.35  # of a loading or a measurement error in the penalty, relative to an edge
_ERROR_SCALE = 4.0  # of the penalty on a measurement error, relative to an edge


@dataclass(frozen=True)
class StructuralModel:
    coefficients: FloatArray  # B[a, b], of shape (variable_count, variable_count)
    noise_correlations: FloatArray  # W, with a zero diagonal
    noise_stds: FloatArray  # s
    loadings: FloatArray  # L, of shape (variable_count, factor_count)
    error_stds: FloatArray  # the roots of D

    @property
    def residual_stds(self) -> FloatArray:
        """Each variable's own noise and measurement error, together."""
        return np.asarray(np.sqrt(self.noise_stds**2 + self.error_stds**2 + RIDGE))


def initialize_model(
    moments: RegimeMoments, is_parent: BoolArray, factor_count: int, error_fraction: float
) -> StructuralModel:
    """Regress on the parents in a DAG, and take the residuals' principal axes as small factors.

    Measurement error starts as `error_fraction` of the variance that no variable predicts.
    """
    total, count = moments.total, len(is_parent)
    equations = np.eye(count)
    for child, mask in enumerate(is_parent.T):
        equations[mask, child] = -np.linalg.solve(total[np.ix_(mask, mask)], total[mask, child])
    residual = equations.T @ total @ equations
    stds = np.sqrt(residual.diagonal())
    eigenvalues, axes = np.linalg.eigh(residual / np.outer(stds, stds))
    loadings = (axes * np.sqrt(np.maximum(eigenvalues - 1, 0.05) / 2))[:, ::-1][:, :factor_count]
    return StructuralModel(
        np.eye(count) - equations,
        np.zeros((count, count)),
        stds * np.sqrt(np.maximum(1 - (loadings**2).sum(axis=1) - error_fraction, 0.1)),
        stds[:, None] * loadings,
        np.sqrt(error_fraction / np.linalg.inv(total).diagonal()),
    )


def fit_structural_model(
    moments: RegimeMoments, model: StructuralModel, allowed: BoolArray, has_confounding: bool
) -> StructuralModel:
    """Start from `model`. `allowed` is a mask [a, b]. Errors that start at 0 stay there."""
    with suppress_cancellation():
        for step in _PENALTY_STEPS:
            raise_if_cancelled()
            objective = PenalizedDeviance(moments, model, allowed, has_confounding, step)
            solution = minimize(
                objective,
                objective.pack_parameters(model),
                jac=True,
                method="L-BFGS-B",
                options={"maxiter": _ITERATION_COUNT, "maxcor": 6, "ftol": 1e-6},
            )
            model = objective.unpack_parameters(solution.x)
    return model


def compute_penalized_deviance(moments: RegimeMoments, model: StructuralModel) -> float:
    """Return the objective of the last step, by row."""
    objective = PenalizedDeviance(moments, model, model.coefficients != 0, True, _PENALTY_STEPS[-1])
    return objective(objective.pack_parameters(model))[0]


class PenalizedDeviance:
    """The objective and its gradient. Parameters are in units of the noise of `start`."""

    def __init__(
        self,
        moments: RegimeMoments,
        start: StructuralModel,
        allowed: BoolArray,
        has_confounding: bool,
        step: tuple[float, float],
    ) -> None:
        # The constant terms keep the fit sparse where many rows show that no linear model is exact.
        self._weight = step[0] * (6 / moments.row_count + 7e-4)
        self._scale = step[1] * np.sqrt(4 / moments.row_count + 2e-4)
        self._moments = moments
        count, factor_count = start.loadings.shape
        self._identity = np.eye(count)
        self._units = start.residual_stds
        self._edge_units = allowed * (1 - self._identity) * self._units
        self._confounding_mask = (1 - self._identity) * has_confounding
        self._shapes = (
            (count, count),
            (count, count * has_confounding),
            (count,),
            (count, factor_count),
            (count,),
        )
        self._bounds = list(
            itertools.pairwise(np.cumsum([0, *map(np.prod, self._shapes)]).tolist())
        )

    def pack_parameters(self, model: StructuralModel) -> FloatArray:
        parts = (
            model.coefficients / self._units * (self._edge_units > 0),
            model.noise_correlations[:, : self._shapes[1][1]],
            np.log(model.noise_stds / self._units),
            model.loadings / self._units[:, None],
            model.error_stds / self._units,
        )
        return np.concatenate(parts, axis=None)

    def unpack_parameters(self, parameters: FloatArray) -> StructuralModel:
        slopes, correlations, log_stds, loadings, errors = self._split_parameters(parameters)
        return StructuralModel(
            slopes * self._edge_units,
            correlations if correlations.size else np.zeros_like(slopes),
            self._units * np.exp(log_stds.clip(-6, 6)),
            loadings * self._units[:, None],
            errors * self._units,
        )

    def __call__(self, parameters: FloatArray) -> tuple[float, FloatArray]:
        model, units = self.unpack_parameters(parameters), self._units
        equations, stds = self._identity - model.coefficients, model.noise_stds
        products, error_variances = np.outer(stds, stds), model.error_stds**2
        noise = (self._identity + model.noise_correlations) * products
        error_terms = error_variances[:, None] * equations
        covariance = noise + model.loadings @ model.loadings.T + equations.T @ error_terms
        if (result := compute_deviance(self._moments, equations, covariance)) is None:
            return 1e4, np.zeros_like(parameters)  # the line search then takes a shorter step
        value, by_equations, by_covariance = result
        propagated = equations @ by_covariance
        gradient = np.concatenate(
            [
                -(by_equations + 2 * error_variances[:, None] * propagated) * self._edge_units,
                (by_covariance * products * self._confounding_mask)[:, : self._shapes[1][1]],
                2 * (by_covariance * noise).sum(axis=1),
                2 * by_covariance @ model.loadings * units[:, None],
                2 * (propagated * equations).sum(axis=1) * model.error_stds * units,
            ],
            axis=None,
        )
        return value + self._add_penalties(parameters, gradient), gradient

    def _add_penalties(self, parameters: FloatArray, gradient: FloatArray) -> float:
        """Return the penalty, and add its derivatives to `gradient`."""
        slopes, correlations, _, loadings, errors = self._split_parameters(parameters)
        outputs, total = self._split_parameters(gradient), 0.0
        error_scale = _ERROR_SCALE * self._scale
        for output, values, squares, weight, scale in (
            (outputs[0], slopes, slopes**2, 1, self._scale),
            (outputs[1], correlations, correlations**2, 0.5, self._scale),
            (outputs[3], loadings, (loadings**2).mean(axis=0), _LATENT_WEIGHT, self._scale),
            (outputs[4], errors, errors**2, _LATENT_WEIGHT, error_scale),
        ):
            multiplicity = values.size / max(squares.size, 1)
            total += weight * multiplicity * np.log1p(squares / scale**2).sum()
            output += 2 * self._weight * weight * values / (scale**2 + squares)
        return float(self._weight * total)

    def _split_parameters(self, parameters: FloatArray) -> list[FloatArray]:
        return [
            parameters[start:stop].reshape(shape)
            for (start, stop), shape in zip(self._bounds, self._shapes, strict=True)
        ]
