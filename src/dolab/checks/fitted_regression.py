"""The tests of one regression's residuals against other variables and against regimes."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import chdtrc, fdtrc

from dolab.checks.components import (
    G_TEST,
    MIN_ROW_COUNT,
    ComponentTest,
    TestResult,
    combine_tests,
    list_components,
)
from dolab.checks.dependent_rows import RowBands
from dolab.checks.residuals import ResidualFit, fit_residuals
from dolab.checks.screening import FeatureMatrix
from dolab.checks.statistics import (
    ScoreMoments,
    Significance,
    compute_g_statistics,
    compute_sandwich_statistic,
    compute_whitenings,
    evaluate_chi_squared,
)
from dolab.checks.variables import EncodedStudy, EncodedVariable, compute_strata
from dolab.core.arrays import FloatArray, IntArray
from dolab.regression.least_squares import compute_whitening

_MAX_SLOPE_COUNT = 12
_MAX_SANDWICH_P_VALUE = 0.1  # the sandwich can only raise a p-value, so larger ones skip it


@dataclass(frozen=True)
class RegressionSpecification:
    """A regression of `variable` on `given`, fitted separately to each group of regime indices."""

    variable: str
    given: tuple[str, ...]
    regime_groups: tuple[tuple[int, ...], ...]


class FittedRegression:
    """The residuals of all regime groups, concatenated in the order of `rows`.

    The `test_` methods are exact. The `screen_` methods test many hypotheses at once from second
    moments, and give the same effects but lower bounds on the p-values.
    """

    def __init__(self, data: EncodedStudy, regression: RegressionSpecification) -> None:
        self.data, self.regression = data, regression
        self.variable = data.get_variable(regression.variable)
        self.given = [data.get_variable(name) for name in regression.given]
        is_complete = np.logical_and.reduce([x.is_observed for x in (self.variable, *self.given)])
        self.is_tabular = all(x.is_discrete for x in (self.variable, *self.given))
        group_rows = (
            np.flatnonzero(is_complete & data.select_regimes(group))
            for group in regression.regime_groups
        )
        fits = [
            fit_residuals(self.variable, self.given, rows, data.is_linear, data.batch)
            for rows in group_rows
        ]
        self.pooled_fit, self.fits = fits[0], [fit for fit in fits if fit]
        self.byte_count = sum(f.design.basis.nbytes + 4 * f.residuals.nbytes for f in self.fits)
        if self.fits:
            self.rows = np.concatenate([fit.rows for fit in self.fits])
            self.residuals = np.hstack([fit.residuals for fit in self.fits])
            correction = np.hstack([fit.design.compute_leverage_correction() for fit in self.fits])
            self.corrected = self.residuals * correction
            self.rank = sum(fit.design.rank for fit in self.fits)

    def test_independence(self, name: str, excluded_regimes: tuple[int, ...]) -> TestResult | None:
        """Test against the variable `name`, in its observed rows outside `excluded_regimes`."""
        if not self.fits:
            return None
        other = self.data.get_variable(name)
        is_usable = other.is_observed & ~self.data.select_regimes(excluded_regimes)
        group_features = [
            design.residualize(other.compute_features(rows, self.data.is_linear), is_usable[rows])
            for rows, design, _ in self.fits
        ]
        indices = np.flatnonzero(is_usable[self.rows])
        features = np.hstack(group_features).take(indices, 1)
        codes = other.codes[self.rows[indices]] if other.is_discrete else None
        components = self._list_components(other.is_discrete)
        return self._run_tests(components, features, codes, indices, len(indices) - self.rank)

    def screen_independence(
        self, names: set[str], matrix: FeatureMatrix, products: list[FloatArray]
    ) -> Iterator[tuple[str, TestResult | None]]:
        """Yield a result for each of `names` that `matrix` has precise moments for.

        `products` are those of `matrix.multiply` for `fits`.
        """
        if self.is_tabular:  # G² is computed for all variables on the same rows
            names = {name for name in names if self.data.get_variable(name).is_observed.all()}
        screened, moments = matrix.compute_moments(self.fits, products, self.corrected, names)
        if not screened:
            return
        row_counts = moments.degrees_of_freedom
        components = self._list_components(self.data.get_variable(screened[0]).is_discrete)
        results = []
        for name, _, responses, features in components:
            if name == G_TEST:
                is_whole = np.array_equal(self.rows, np.arange(len(self.data.regime_indices)))
                rows = slice(None) if is_whole else self.rows
                others = [self.data.get_variable(other).codes[rows] for other in screened]
                codes, strata = self._codes_and_strata
                results.append(evaluate_chi_squared(*compute_g_statistics(codes, others, strata)))
            else:
                results.append(moments.test_blocks(responses, features))
        yield from zip(screened, combine_tests(components, results, row_counts), strict=True)

    def test_invariance(self, regime: int) -> TestResult | None:
        """Compare `regime` with the reference only, so that one shifted regime affects one test."""
        if not (fit := self.pooled_fit) or not self._is_comparable(regime):
            return None
        regime_indices = self._indices_by_regime[regime]
        indices, codes = self._list_compared_rows(regime)
        basis, terms = fit.design.basis.take(indices, 1), self._list_terms(fit, regime)
        whitening = compute_whitening(basis @ basis.T)
        contrasts = -terms @ basis[:, : len(regime_indices)].T @ whitening.T @ whitening @ basis
        contrasts[:, : len(regime_indices)] += terms
        row_count = round(4 * float(np.square(contrasts[0]).sum()))
        if row_count < MIN_ROW_COUNT:
            return None
        components = self._list_components(True, has_slopes=len(terms) > 1)
        degrees_of_freedom = len(indices) - len(whitening)
        return self._run_tests(components, contrasts, codes, indices, degrees_of_freedom, row_count)

    def screen_invariance(self, regimes: Sequence[int]) -> Iterator[tuple[int, TestResult | None]]:
        """Yield a result for each of `regimes` that has enough rows."""
        if not (fit := self.pooled_fit) or not (regimes := [*filter(self._is_comparable, regimes)]):
            return
        functions = np.vstack([fit.design.basis, fit.residuals, self.corrected[:, : len(fit.rows)]])
        rank, response_count = fit.design.rank, len(fit.residuals)
        basis, residuals = slice(rank), slice(rank, rank + response_count)
        corrected, terms = slice(residuals.stop, len(functions)), slice(len(functions), None)
        blocks = (
            np.vstack([functions[:, self._indices_by_regime[i]], self._list_terms(fit, i)])
            for i in regimes
        )
        grams = np.array([block @ block.T for block in blocks])
        reference = functions.take(self._reference_indices, 1)
        grams[:, : len(functions), : len(functions)] += reference @ reference.T
        whitenings = compute_whitenings(grams[:, basis, basis])
        projections = whitenings @ grams[:, basis]
        partial = grams[..., terms] - projections.mT @ projections[..., terms]
        sizes = np.array([len(self._indices_by_regime[i]) for i in regimes]) + reference.shape[1]
        moments = ScoreMoments(
            grams[:, corrected, corrected] / sizes[:, None, None],
            partial[:, terms],
            partial[:, residuals],
            sizes - whitenings.any(axis=2).sum(axis=1),
        )
        components = self._list_components(True, has_slopes=partial.shape[2] > 1)
        results = [
            self._compare_tables(regimes) if name == G_TEST else moments.test_blocks(*slices)
            for name, _, *slices in components
        ]
        row_counts = np.rint(4 * partial[:, terms.start, 0]).astype(np.int64)
        is_testable = np.minimum(row_counts, moments.degrees_of_freedom) >= MIN_ROW_COUNT
        combined = zip(regimes, combine_tests(components, results, row_counts), strict=True)
        yield from itertools.compress(combined, is_testable)

    def _compare_tables(self, regimes: Sequence[int]) -> Significance:
        """Run the G² test of each of `regimes` against the reference."""
        statistics = []
        for indices, is_in_regime in map(self._list_compared_rows, regimes):
            codes, strata = self._codes_and_strata.take(indices, 1)
            statistics.append(compute_g_statistics(codes, [is_in_regime], strata))
        return evaluate_chi_squared(*np.hstack(statistics))

    def _list_components(
        self, is_other_discrete: bool, has_slopes: bool = False
    ) -> list[ComponentTest]:
        is_discrete, is_linear = self.variable.is_discrete, self.data.is_linear
        return list_components(
            is_discrete, is_other_discrete, self.is_tabular, is_linear, has_slopes
        )

    def _is_comparable(self, regime: int) -> bool:
        return bool(len(self._indices_by_regime[regime]) and len(self._reference_indices))

    def _list_compared_rows(self, regime: int) -> tuple[IntArray, IntArray]:
        """Return the indices in `rows` of `regime` then the reference, and a mask of `regime`."""
        regime_indices = self._indices_by_regime[regime]
        indices = np.concatenate([regime_indices, self._reference_indices])
        return indices, (np.arange(len(indices)) < len(regime_indices)).astype(np.int64)

    def _list_terms(self, fit: ResidualFit, regime: int) -> FloatArray:
        """Return in `regime` a constant and, unless G² applies, the centred regressors."""
        rows = fit.rows[self._indices_by_regime[regime]]
        blocks = [x.compute_features(rows, True) for x in self.given if not self.is_tabular]
        terms = np.vstack([np.ones(len(rows)), *blocks])[: 1 + _MAX_SLOPE_COUNT]
        terms[1:] -= terms[1:].mean(axis=1, keepdims=True)
        return terms

    @cached_property
    def _indices_by_regime(self) -> list[IntArray]:
        """The indices in `rows` of each regime's rows in the first group."""
        assert self.pooled_fit
        regime_indices = self.data.regime_indices[self.pooled_fit.rows]
        ends = np.bincount(regime_indices, minlength=self.data.regime_count).cumsum()
        return np.split(np.argsort(regime_indices, kind="stable"), ends[:-1])

    @property
    def _reference_indices(self) -> IntArray:
        return self._indices_by_regime[self.regression.regime_groups[0][0]]

    @cached_property
    def _codes_and_strata(self) -> IntArray:
        """Shape (2, row_count): the variable's level, and the stratum, distinct across groups."""
        factors: list[EncodedVariable] = [*self.given, *filter(None, [self.data.batch])]
        strata = [compute_strata(factors, fit.rows) for fit in self.fits]
        offsets = itertools.accumulate((int(group.max()) + 1 for group in strata), initial=0)
        distinct_strata = np.concatenate([group + next(offsets) for group in strata])
        return np.array([self.variable.codes[self.rows], distinct_strata])

    @cached_property
    def _complete_bands(self) -> RowBands:
        """The bands of all `rows`, which the tests against complete variables share."""
        return self._build_bands(np.arange(len(self.rows)))

    def _build_bands(self, indices: IntArray) -> RowBands:
        from scipy.linalg import block_diag

        clusters, times = (
            None if keys is None else keys[self.rows[indices]]
            for keys in (self.data.clusters, self.data.times)
        )
        is_in_first_fit = indices.max() < len(self.fits[0].rows)
        bases = [fit.design.basis for fit in self.fits]
        design = (bases[0] if is_in_first_fit else block_diag(*bases)).take(indices, 1)
        if len(indices) < len(self.rows):
            design = compute_whitening(design @ design.T) @ design
        return RowBands(clusters, times, design, self.residuals.take(indices, 1))

    def _run_tests(
        self,
        components: list[ComponentTest],
        features: FloatArray,
        other_codes: IntArray | None,
        indices: IntArray,
        degrees_of_freedom: int,
        row_count: int | None = None,
    ) -> TestResult | None:
        """Test the residuals at `indices` of `rows` against `features`, or `other_codes` by G²."""
        if degrees_of_freedom < MIN_ROW_COUNT:
            return None
        residuals, corrected = self.residuals.take(indices, 1), self.corrected.take(indices, 1)
        cross_products = residuals @ features.T
        moments = ScoreMoments(
            (corrected @ corrected.T)[None] / len(indices),
            (features @ features.T)[None],
            cross_products[None],
            np.array([degrees_of_freedom]),
        )
        band_moments, results, design_effects = None, [], []
        if not self.data.is_independent:
            is_complete = np.array_equal(indices, np.arange(len(self.rows)))
            bands = self._complete_bands if is_complete else self._build_bands(indices)
            band_moments = bands.compute_moments(features)
        for name, _, response_block, feature_block in components:
            left = moments.get_response_whitening(response_block)[0]
            right = moments.get_feature_whitening(feature_block)[0]
            left = left[left.any(axis=1)] @ np.eye(len(residuals))[response_block]
            right = right[right.any(axis=1)] @ np.eye(len(features))[feature_block]
            scores = left @ cross_products @ right.T
            statistic, dimension = float(np.square(scores).sum()), float(scores.size)
            result = moments.test_blocks(response_block, feature_block)
            if name == G_TEST:
                assert other_codes is not None
                codes, strata = self._codes_and_strata.take(indices, 1)
                g_statistics = compute_g_statistics(codes, [other_codes], strata)
                result = evaluate_chi_squared(*g_statistics)
                statistic, dimension = g_statistics[0][0], g_statistics[1][0]
            elif result.p_values[0] < _MAX_SANDWICH_P_VALUE:
                statistic = compute_sandwich_statistic(scores, left @ corrected, right @ features)
                result.p_values[0] = chdtrc(dimension, statistic)
            if band_moments and scores.size and dimension:
                design_effect = band_moments.compute_design_effect(left, right)
                design_effects.append(design_effect.mean)
                # G² gets a first-order correction (Rao and Scott 1981).
                inflation = (
                    design_effect.mean
                    if name == G_TEST
                    else design_effect.compute_inflation(scores)
                )
                ratio = statistic / inflation / dimension
                p_value = fdtrc(dimension, design_effect.degrees_of_freedom, ratio)
                result.p_values[0] = max(result.p_values[0], p_value)
            results.append(result)
        effective_count = (row_count or degrees_of_freedom) / next(iter(design_effects), 1)
        return combine_tests(components, results, np.array([max(round(effective_count), 1)]))[0]
