"""Tests that a variable is conditionally independent of other variables and of regimes."""

import itertools
import operator
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from dolab.checks.components import TestResult as TestResult
from dolab.checks.fitted_regression import FittedRegression
from dolab.checks.fitted_regression import RegressionSpecification as RegressionSpecification
from dolab.checks.screening import FeatureMatrix, build_feature_matrices
from dolab.checks.variables import EncodedStudy
from dolab.core.errors import validate_names
from dolab.data.study import Study

_METHODS = "auto", "linear"
_MIN_REFERENCE_ROW_COUNT = 30
_MAX_CACHED_BYTE_COUNT = 64 * 2**20
_MIN_SCREENED_COUNT = 3  # hypotheses of one regression
_MAX_BATCH_SIZE, _BATCH_ROW_COUNT = 24, 240_000  # of the regressions that are screened together

type _Key = tuple[str | int, tuple[int, ...]]  # a hypothesis without its regression
type _Results = dict[_Key, TestResult | None]


class NullHypothesis(NamedTuple):
    """The hypothesis that a regression's variable is independent of `other`.

    If `other` is a regime's index, the hypothesis is that the variable's conditional distribution
    there equals that in the reference, the first regime of the first group.
    """

    regression: RegressionSpecification
    other: str | int
    excluded_regimes: tuple[int, ...] = ()


class IndependenceTester:
    """Tests null hypotheses on one study, and caches the results.

    Tests against `screened_variables` may be screened; see `run_tests`.
    """

    def __init__(
        self, study: Study, method: str = "auto", screened_variables: Sequence[str] = ()
    ) -> None:
        validate_names([method], _METHODS, "method")
        self.study, self._data = study, EncodedStudy(study, is_linear=method == "linear")
        self._screened_variables = screened_variables
        self._fits: dict[RegressionSpecification, FittedRegression] = {}
        self._cached_byte_count = 0
        self._results: dict[RegressionSpecification, tuple[_Results, _Results]] = defaultdict(
            lambda: ({}, {})
        )

    def run_tests(
        self, hypotheses: Iterable[NullHypothesis], screening_level: float = 1
    ) -> Iterator[TestResult | None]:
        """Yield each result, or None if no test is possible. Consecutive tests share their fit.

        A p-value above `screening_level` may be a lower bound, which is much faster to compute.
        """
        groups = (
            (regression, [hypothesis[1:] for hypothesis in group])
            for regression, group in itertools.groupby(hypotheses, operator.itemgetter(0))
        )
        batch_size = min(
            max(_BATCH_ROW_COUNT // len(self._data.regime_indices), 1), _MAX_BATCH_SIZE
        )
        is_screened = screening_level < 1 and self._data.is_independent
        for batch in itertools.batched(groups, batch_size, strict=False):
            fits = self._screen_regressions(batch) if is_screened else {}
            for regression, keys in batch:
                yield from self._test_regression(
                    regression, keys, screening_level, fits.get(regression)
                )

    def _screen_regressions(
        self, batch: Iterable[tuple[RegressionSpecification, list[_Key]]]
    ) -> dict[RegressionSpecification, FittedRegression]:
        """Store bounds for the regressions with several new hypotheses, and return their fits."""
        fits, names = {}, {}
        for regression, keys in batch:
            exact, screened = self._results[regression]
            pending = [key[0] for key in keys if not (key[1] or key in exact or key in screened)]
            if len(pending) >= _MIN_SCREENED_COUNT:
                fits[regression] = fit = self._get_fit(regression)
                names[fit] = {other for other in pending if isinstance(other, str)}
                regimes = [other for other in pending if isinstance(other, int)]
                screened |= {(index, ()): bound for index, bound in fit.screen_invariance(regimes)}
        for matrix in self._feature_matrices if any(names.values()) else ():
            tested = [fit for fit in names if fit.fits and not names[fit].isdisjoint(matrix.names)]
            products = iter(matrix.multiply([group for fit in tested for group in fit.fits]))
            for fit in tested:
                blocks = list(itertools.islice(products, len(fit.fits)))
                bounds = fit.screen_independence(names[fit], matrix, blocks)
                self._results[fit.regression][1].update(((name, ()), b) for name, b in bounds)
        return fits

    def _test_regression(
        self,
        regression: RegressionSpecification,
        keys: list[_Key],
        screening_level: float,
        fit: FittedRegression | None,
    ) -> Iterator[TestResult | None]:
        exact, screened = self._results[regression]
        for key in keys:
            if (bound := screened.get(key)) and bound.p_value > screening_level:
                yield bound
                continue
            if key not in exact:
                fit = fit or self._get_fit(regression)
                other, excluded_regimes = key
                exact[key] = (
                    fit.test_invariance(other)
                    if isinstance(other, int)
                    else fit.test_independence(other, excluded_regimes)
                )
            yield exact[key]

    def _get_fit(self, regression: RegressionSpecification) -> FittedRegression:
        """Return the fit, from a cache of the most recent ones."""
        if regression in self._fits:
            return self._fits[regression]
        self._fits[regression] = fit = FittedRegression(self._data, regression)
        self._cached_byte_count += fit.byte_count
        while self._cached_byte_count > _MAX_CACHED_BYTE_COUNT:
            self._cached_byte_count -= self._fits.pop(next(iter(self._fits))).byte_count
        return fit

    @property
    def has_independent_rows(self) -> bool:
        """Whether the study has no duplicates, batches, clusters or autocorrelation."""
        data = self._data
        return (
            data.is_independent and not data.batch and len(data.regime_indices) == len(self.study)
        )

    @cached_property
    def _feature_matrices(self) -> list[FeatureMatrix]:
        variables = {name: self._data.get_variable(name) for name in self._screened_variables}
        return list(build_feature_matrices(variables, self._data.is_linear))


def select_reference_regime(study: Study, regimes: tuple[int, ...]) -> int:
    """Return the largest observational one of `regimes` or, if none is big enough, the largest."""
    sizes = study.sizes
    observational = [
        index
        for index in regimes
        if not study.regimes[index].targets and sizes[index] >= _MIN_REFERENCE_ROW_COUNT
    ]
    return max(observational or regimes, key=lambda index: sizes[index])
