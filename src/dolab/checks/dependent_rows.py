"""The variance of a score when rows are clustered or autocorrelated.

An orthogonal transform splits the rows into bands, in each of which the noise is nearly white: the
means of the clusters, and either the deviations from them or octaves of their cosine transform. A
score's variance is the sum over bands of the noise variance times the feature's sum of squares.
"""

import itertools
from typing import NamedTuple

import numpy as np

from dolab.core.arrays import FloatArray, IntArray

_LOWEST_BAND_SIZE = 4
_MIN_DEGREES_OF_FREEDOM = 0.01


class DesignEffect(NamedTuple):
    """The scores' covariance relative to independent rows, and its Satterthwaite dimension."""

    covariance: FloatArray  # shape (feature_count, feature_count)
    degrees_of_freedom: float

    @property
    def mean(self) -> float:
        """The mean variance inflation, at least 1."""
        return max(1.0, float(self.covariance.diagonal().mean()))

    def compute_inflation(self, scores: FloatArray) -> float:
        """Return by what factor the dependence divides the χ² statistic of `scores`, at least 1."""
        variances, directions = np.linalg.eigh(self.covariance)
        squares = np.square(scores @ directions) + 1e-300
        return float(squares.sum() / (squares / np.maximum(variances, 1)).sum())


class BandMoments(NamedTuple):
    """Sums of products within each band, which is the first axis of every array."""

    dimensions: FloatArray  # (band_count,): the residual degrees of freedom, given the design
    responses: FloatArray  # (band_count, response_count, response_count)
    cross_products: FloatArray  # (band_count, response_count, feature_count)
    features: FloatArray  # (band_count, feature_count, feature_count)
    overlaps: FloatArray  # the same shape: the Gram matrix of the products with the design

    def compute_design_effect(self, left: FloatArray, right: FloatArray) -> DesignEffect:
        """Estimate it for `left` times the responses, and the orthonormal `right` times features.

        The noise excludes what the features explain, so an effect does not inflate its variance.
        """
        grams, products = right @ self.features @ right.T, left @ self.cross_products @ right.T
        scores = products.sum(axis=0)
        energies = ((left @ self.responses) * left).sum(axis=(1, 2))
        energies += ((scores @ grams - 2 * products) * scores).sum(axis=(1, 2))
        traces = grams.trace(axis1=1, axis2=2)
        dimensions = self.dimensions + np.square(grams).sum(axis=(1, 2)) - 2 * traces
        dimensions += 2 * ((right @ self.overlaps) * right).sum(axis=(1, 2))
        dimensions = np.maximum(dimensions, _MIN_DEGREES_OF_FREEDOM)
        # A band that the regression absorbs has no estimate, and gets the overall variance.
        variances = np.where(dimensions < 0.5, 1.0, energies.clip(0) / len(left) / dimensions)
        shares = variances * traces + 1e-300
        degrees_of_freedom = 1 / (np.square(shares / shares.sum()) / dimensions).sum()
        covariance = (variances[:, None, None] * grams).sum(axis=0)
        return DesignEffect(covariance, float(degrees_of_freedom))


class RowBands:
    """The bands of some rows, given each one's cluster or None, and its rank in time or None.

    `design` is the orthonormal basis of the regression, of shape (rank, row_count), and
    `responses` are its residuals, of shape (response_count, row_count).
    """

    def __init__(
        self,
        clusters: IntArray | None,
        times: IntArray | None,
        design: FloatArray,
        responses: FloatArray,
    ) -> None:
        row_count = design.shape[1]
        labels = np.zeros(row_count, np.int64) if clusters is None else clusters
        is_present = np.bincount(labels) > 0
        self._labels = (is_present.cumsum() - 1)[labels]
        self._sizes = np.bincount(self._labels)
        self._order = None if times is None else np.lexsort([times, labels])
        cluster_count = len(self._sizes)
        first_end = cluster_count + _LOWEST_BAND_SIZE
        octave_ends = first_end * 2 ** np.arange(0 if times is None else row_count.bit_length())
        ends = [0, *octave_ends[octave_ends < 0.75 * row_count], row_count]
        self._slices = [slice(*pair) for pair in itertools.pairwise(ends[:-1])]
        dimensions = np.array([cluster_count, *np.diff(ends)])
        dimensions[1] -= cluster_count
        self._design, self._responses = self._split_bands(design), responses
        self._response_bands = bands = self._split_bands(responses)
        self._response_grams = _multiply_bands(bands, bands, responses @ responses.T)
        grams = _multiply_bands(self._design, self._design, np.eye(len(design)))
        self._dimensions = dimensions + np.square(grams).sum((1, 2)) - 2 * grams.trace(0, 1, 2)

    def compute_moments(self, features: FloatArray) -> BandMoments:
        """Return the moments with `features` (feature_count, row_count), which are residuals."""
        bands = self._split_bands(features)
        products = _multiply_bands(self._response_bands, bands, self._responses @ features.T)
        grams = _multiply_bands(bands, bands, features @ features.T)
        overlaps = _multiply_bands(self._design, bands, 0.0)
        return BandMoments(
            self._dimensions, self._response_grams, products, grams, overlaps.mT @ overlaps
        )

    def _split_bands(self, functions: FloatArray) -> list[FloatArray]:
        """Return the coefficients of `functions` in each band except the large last one."""
        sums = np.array([np.bincount(self._labels, function) for function in functions])
        bands = [sums / np.sqrt(self._sizes)]
        if self._order is not None:
            from scipy.fft import dct

            deviations = functions.take(self._order, axis=1)
            deviations -= (sums / self._sizes).repeat(self._sizes, axis=1)
            coefficients = dct(deviations, norm="ortho", overwrite_x=True)
            bands += [coefficients[:, band] for band in self._slices]
        return bands


def _multiply_bands(
    left: list[FloatArray], right: list[FloatArray], total: FloatArray | float
) -> FloatArray:
    """Return the sums of products in every band. The last has the remainder of `total`."""
    products = [a @ b.T for a, b in zip(left, right, strict=True)]
    return np.array([*products, total - sum(products)])
