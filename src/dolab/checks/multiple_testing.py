"""Testing all the hypotheses of a candidate graph, with Holm's correction."""

import itertools
from collections.abc import Hashable
from functools import cached_property

import numpy as np

from dolab.checks.hypotheses import CandidateGraph, list_hypotheses
from dolab.checks.independence import IndependenceResult
from dolab.checks.tester import IndependenceTester, NullHypothesis, TestResult
from dolab.core.progress import track_progress

# Holm's correction raises a p-value above this, over the number of hypotheses, to 1 unless most of
# the other p-values are smaller still. So a lower bound on such a p-value suffices.
_SCREENING_FACTOR = 10
_PROGRESS_STEP = 32  # hypotheses


class MultipleTest:
    """All tests of `candidate`. `violations` has one rejection per pair, by decreasing effect."""

    def __init__(
        self, candidate: CandidateGraph, tester: IndependenceTester, significance_level: float
    ) -> None:
        hypotheses, self._study = list_hypotheses(candidate, tester.study), tester.study
        self.candidate, self.hypothesis_count = candidate, len(hypotheses)
        self._tested: list[tuple[NullHypothesis, TestResult]] = []
        results = tester.run_tests(hypotheses, _SCREENING_FACTOR / max(len(hypotheses), 1))
        with track_progress("Testing the graph", len(hypotheses)) as advance:
            pairs = zip(hypotheses, results, strict=True)
            for batch in itertools.batched(pairs, _PROGRESS_STEP, strict=False):
                self._tested += [(hypothesis, result) for hypothesis, result in batch if result]
                advance(len(batch))
        self._p_values = apply_holm_correction([result.p_value for _, result in self._tested])
        rejected = (index for index, p in enumerate(self._p_values) if p <= significance_level)
        violations: dict[Hashable, IndependenceResult] = {}
        for finding in sorted(map(self._build_result, rejected), key=lambda test: -test.effect):
            violations.setdefault(finding.pair, finding)
        self.violations = tuple(violations.values())

    @cached_property
    def results(self) -> tuple[IndependenceResult, ...]:
        """Every test that could be run, with its adjusted p-value."""
        return tuple(map(self._build_result, range(len(self._tested))))

    def _build_result(self, index: int) -> IndependenceResult:
        hypothesis, result = self._tested[index]
        adjusted = TestResult(self._p_values[index], *result[1:])
        return IndependenceResult.from_test(hypothesis, adjusted, self._study)


def apply_holm_correction(p_values: list[float]) -> list[float]:
    """Return p-values that control the family-wise error rate under any dependence (Holm 1979)."""
    order = np.argsort(p_values, kind="stable")
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(np.sort(p_values) * np.arange(len(order), 0, -1))
    return list(np.minimum(adjusted, 1).tolist())
