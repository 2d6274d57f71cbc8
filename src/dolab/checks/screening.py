"""The moments of one regression's residuals with many variables at once, in single precision."""

import itertools
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dolab.checks.components import MIN_ROW_COUNT
from dolab.checks.residuals import ResidualFit
from dolab.checks.statistics import ScoreMoments, compute_whitenings
from dolab.checks.variables import EncodedVariable
from dolab.core.arrays import BoolArray, FloatArray, IntArray

_MIN_RESIDUAL_FRACTION = 1e-3  # of a feature's variance; below it, rounding error would matter
_MIN_OBSERVED_FRACTION = 1e-2  # of a regressor's sum of squares, for the same reason


class FeatureMatrix:
    """The features of variables that have the same type and feature count; zero where missing.

    `missing` has the mask of missing rows of each incomplete variable.
    """

    def __init__(
        self, features: Mapping[str, NDArray[np.float32]], missing: Mapping[str, BoolArray]
    ) -> None:
        self.names, self._missing = list(features), missing
        # Shape (row_count, variable_count, feature_count).
        self._values = np.ascontiguousarray(np.array([*features.values()]).transpose(2, 0, 1))

    def multiply(self, fits: list[ResidualFit]) -> list[FloatArray]:
        """Return for each fit the products of its residuals, then its basis, with all features.

        Each has shape (variable_count, function_count, feature_count). The fits on many rows share
        one matrix product, whose time is mostly that of reading the features.
        """
        values = self._values.reshape(len(self._values), -1)
        functions = [np.vstack([f.residuals, f.design.basis], dtype=np.float32) for f in fits]
        large = [index for index, fit in enumerate(fits) if 4 * len(fit.rows) >= len(values)]
        offsets = np.cumsum([0, *(len(functions[index]) for index in large)])
        slices = dict(
            zip(large, itertools.starmap(slice, itertools.pairwise(offsets)), strict=True)
        )
        padded = np.zeros((offsets[-1], len(values)), np.float32)
        for index, block in slices.items():
            rows = fits[index].rows
            padded[block, rows if len(rows) < len(values) else slice(None)] = functions[index]
        shared = padded @ values
        products: Iterator[Any] = (
            shared[slices[index]] if index in slices else functions[index] @ values[fit.rows]
            for index, fit in enumerate(fits)
        )
        return [block.reshape(-1, *self._values.shape[1:]).swapaxes(0, 1) for block in products]

    def compute_moments(
        self,
        fits: list[ResidualFit],
        products: list[FloatArray],
        corrected: FloatArray,
        names: Collection[str],
    ) -> tuple[list[str], ScoreMoments]:
        """Residualise the features of `names`, and return those names whose moments are precise.

        `corrected` are the concatenated residuals of `fits`, corrected for leverage.
        """
        indices = [index for index, name in enumerate(self.names) if name in names]
        rows, response_count = np.concatenate([fit.rows for fit in fits]), len(corrected)
        grams = self._compute_grams(rows)[indices]
        cross_products = np.zeros((len(indices), response_count, grams.shape[1]))
        is_precise, row_counts = np.ones(len(indices), np.bool_), np.full(len(indices), len(rows))
        masks = {
            position: self._missing[self.names[index]]
            for position, index in enumerate(indices)
            if self.names[index] in self._missing
        }
        incomplete = list(masks)
        for fit, block in zip(fits, products, strict=True):
            responses, basis = np.split(block[indices].astype(np.float64), [response_count], 1)
            if masks:  # orthonormalise the basis again, on each variable's observed rows
                functions = np.vstack([fit.residuals, fit.design.basis])
                omitted = _compute_masked_grams(functions, fit.rows, masks.values())
                remaining = np.eye(fit.design.rank) - omitted[:, response_count:, response_count:]
                whitenings = compute_whitenings(remaining, _MIN_OBSERVED_FRACTION)
                is_precise[incomplete] &= whitenings.any(axis=2).all(axis=1)
                basis[incomplete] = whitenings @ basis[incomplete]
                overlaps = omitted[:, :response_count, response_count:] @ whitenings.mT
                responses[incomplete] += overlaps @ basis[incomplete]
            cross_products += responses
            grams -= basis.mT @ basis
        scatters = (corrected @ corrected.T)[None]
        if masks:
            scatters = scatters.repeat(len(indices), axis=0)
            scatters[incomplete] -= _compute_masked_grams(corrected, rows, masks.values())
            row_counts[incomplete] -= [np.count_nonzero(mask[rows]) for mask in masks.values()]
        degrees_of_freedom = row_counts - sum(fit.design.rank for fit in fits)
        is_precise &= degrees_of_freedom >= MIN_ROW_COUNT
        is_precise &= np.linalg.eigvalsh(grams)[:, 0] > _MIN_RESIDUAL_FRACTION * len(rows)
        covariances = (
            scatters[is_precise] / row_counts[is_precise, None, None]
            if masks
            else scatters / len(rows)
        )
        kept = grams[is_precise], cross_products[is_precise], degrees_of_freedom[is_precise]
        kept_names = [self.names[index] for index in itertools.compress(indices, is_precise)]
        return kept_names, ScoreMoments(covariances, *kept)

    def _compute_grams(self, rows: IntArray) -> FloatArray:
        """Return each variable's Gram matrix over `rows`, from the other rows if those are few."""
        row_count, _, feature_count = self._values.shape
        is_complement = 2 * len(rows) >= row_count
        if is_complement:
            rows = np.flatnonzero(np.bincount(rows, minlength=row_count) == 0)
        values = self._values[rows].transpose(1, 0, 2)
        grams = np.asarray(values.mT @ values, np.float64)
        return row_count * np.eye(feature_count) - grams if is_complement else grams


def _compute_masked_grams(
    functions: FloatArray, rows: IntArray, masks: Iterable[BoolArray]
) -> FloatArray:
    """Return the Gram matrix of `functions` (any, len(rows)) over those `rows` in each mask."""
    blocks = (functions.compress(mask[rows], axis=1) for mask in masks)
    return np.array([block @ block.T for block in blocks])


def build_feature_matrices(
    variables: Mapping[str, EncodedVariable], is_linear: bool
) -> Iterator[FeatureMatrix]:
    """Whiten the features of `variables` by Gram-Schmidt, and group them by shape."""
    groups: dict[tuple[bool, int], dict[str, NDArray[np.float32]]] = defaultdict(dict)
    missing = {name: ~x.is_observed for name, x in variables.items() if not x.is_observed.all()}
    for name, variable in variables.items():
        is_observed = variable.is_observed
        features = variable.compute_features(np.arange(len(is_observed)), is_linear)
        features = features - (features @ is_observed / max(int(is_observed.sum()), 1))[:, None]
        if name in missing:
            features *= is_observed
        covariance = features @ features.T / features.shape[1]
        if np.linalg.eigvalsh(covariance)[0] > 1e-8:
            whitened = np.linalg.inv(np.linalg.cholesky(covariance)) @ features
            groups[variable.is_discrete, len(features)][name] = whitened.astype(np.float32)
    return (FeatureMatrix(features, missing) for features in groups.values())
