"""The outcomes of experiments, as answers to queries of independence and invariance."""

import abc
import math
from collections.abc import Collection, Iterable, Sequence

from dolab.checks.tester import (
    IndependenceTester,
    NullHypothesis,
    RegressionSpecification,
    TestResult,
)
from dolab.core.errors import DolabError
from dolab.core.formatting import Names, format_list
from dolab.data.study import Study
from dolab.design.plans.plan import MIN_EFFECT
from dolab.design.plans.small_samples import rejects_same_regression, rejects_zero_correlation
from dolab.graphs.equivalence import RegimeTargets
from dolab.graphs.graph import Graph
from dolab.graphs.reachability import ReachabilitySearch

_EQUIVALENCE_Z = 1.96  # the upper end of a 95% confidence interval
_MIN_EQUIVALENCE_ROW_COUNT = 300  # below it, most null effects fail the equivalence test


class Evidence(abc.ABC):
    """Answers to queries on variable and regime indices: True, False, or None if undecided."""

    variables: Sequence[str]
    regimes: Sequence[RegimeTargets]

    @abc.abstractmethod
    def test_independence(self, regime: int, a: int, b: int, given: Sequence[int]) -> bool | None:
        """Return whether `a` and `b` are independent given `given`, within `regime`."""

    @abc.abstractmethod
    def test_invariance(
        self, regime: int, reference: int, target: int, node: int, given: Sequence[int]
    ) -> bool | None:
        """Return whether `node` given `given` is distributed in `regime` as in `reference`.

        `target` is the target of `regime` whose effect on `node` is in question.
        """

    def can_show_absence(self, regime: int) -> bool:
        """Return whether `regime` has enough rows for an answer of True to be worth seeking."""
        return True

    def prefetch_independence(  # noqa: B027
        self, regime: int, others: Collection[int], node: int, given: Sequence[int]
    ) -> None:
        """Prepare `test_independence(regime, other, node, given)` for all `others` at once."""


class Oracle(Evidence):
    """The answers that unlimited data from a known DAG would give.

    Parameters
    ----------
    truth
        The DAG, or a graph that has an extension.
    experiments
        The targets of each experiment. An empty set is observation.
    hard
        Whether targets lose their parents.

    Raises
    ------
    DolabError
        If `truth` has no extension, or a target is not one of its nodes.
    """

    def __init__(self, truth: Graph, experiments: Iterable[Names], hard: bool = True) -> None:
        dag, self.variables = truth.extension().to_mixed_graph(), truth.nodes
        self.regimes = [
            RegimeTargets(frozenset(truth.get_indices(names)), hard) for names in experiments
        ]
        self._search = ReachabilitySearch(dag)
        self._regime_searches = [
            ReachabilitySearch(dag.intervene(targets)) if hard else self._search
            for targets, _ in self.regimes
        ]

    def test_independence(self, regime: int, a: int, b: int, given: Sequence[int]) -> bool:
        return self._regime_searches[regime].is_separated([a], [b], given)

    def test_invariance(
        self, regime: int, reference: int, target: int, node: int, given: Sequence[int]
    ) -> bool:
        """True if no open walk joins `node` to a new parent of any target (Yang et al. 2018)."""
        targets = self.regimes[regime].targets | self.regimes[reference].targets
        result = self._search.search_open_walks([node], (), given)
        states = (divmod(state, 2) for state in result.states[: result.state_count].tolist())
        return not any(end in targets and (end in given) == is_head for end, is_head in states)


class StudyEvidence(Evidence):
    """Answers from the regimes of `study` that have known targets and no policy inputs.

    False needs a rejection at `level`. True needs no rejection, and an equivalence test that
    bounds the effect, on the scale of a partial correlation, below `MIN_EFFECT`.
    """

    def __init__(self, study: Study, level: float) -> None:
        validate_probability("level", level)
        self.variables, self._level = study.variables, level
        self._tester = IndependenceTester(study, screened_variables=study.variables)
        self._regime_indices = [
            index
            for index, regime in enumerate(study.regimes)
            if regime.kind != "unknown" and not regime.inputs
        ]
        if not self._regime_indices:
            names = format_list(repr(regime.name) for regime in study.regimes)
            raise DolabError(f"None of the regimes {names} has known targets and no inputs.")
        regimes = (study.regimes[index] for index in self._regime_indices)
        self.regimes = [
            RegimeTargets(frozenset(study.get_indices(regime.targets)), regime.removes_parents)
            for regime in regimes
        ]
        self._row_counts = study.sizes[self._regime_indices]
        self._values, self._row_regimes = study.load_rows()
        self._is_complete = not math.isnan(self._values.sum())
        self._categorical = set(study.get_indices(list(study.levels)))

    def test_independence(self, regime: int, a: int, b: int, given: Sequence[int]) -> bool | None:
        (result,) = self._run_tests(b, given, [regime], [self.variables[a]])
        if self._is_rejected(result):
            return False
        return _is_negligible(result, MIN_EFFECT) or None

    def test_invariance(
        self, regime: int, reference: int, target: int, node: int, given: Sequence[int]
    ) -> bool | None:
        """A child shifts by its correlation with `target` times the shift of `target` itself.

        The equivalence margin shrinks accordingly, so an ineffective intervention shows nothing.
        """
        regimes, contrast = [reference, regime], [self._regime_indices[regime]]
        (result,) = self._run_tests(node, given, regimes, contrast)
        if self._is_rejected(result) or self._is_mispredicted(regimes, [node, *given]):
            return False
        if target in given or not _is_negligible(result, MIN_EFFECT):
            return None
        (shift,) = self._run_tests(target, given, regimes, contrast)
        margin = MIN_EFFECT * shift.effect if shift and shift.test == "mean" else 0.0
        return _is_negligible(result, margin) or None

    def can_show_absence(self, regime: int) -> bool:
        return bool(self._row_counts[regime] >= _MIN_EQUIVALENCE_ROW_COUNT)

    def prefetch_independence(
        self, regime: int, others: Collection[int], node: int, given: Sequence[int]
    ) -> None:
        self._run_tests(node, given, [regime], [self.variables[other] for other in others])

    def _run_tests(
        self, node: int, given: Sequence[int], regimes: list[int], others: Iterable[str | int]
    ) -> list[TestResult | None]:
        """Regress `node` on `given` once, and test it against each variable or study regime."""
        block = tuple(self._regime_indices[regime] for regime in regimes)
        regressors = tuple(self.variables[index] for index in given)
        regression = RegressionSpecification(self.variables[node], regressors, (block,))
        hypotheses = (NullHypothesis(regression, other) for other in others)
        # The tests for small samples need exact p-values.
        is_large = self._is_complete and all(map(self.can_show_absence, regimes))
        return list(self._tester.run_tests(hypotheses, self._level if is_large else 1))

    def _is_rejected(self, result: TestResult | None) -> bool:
        return result is not None and (
            result.p_value <= self._level
            or (self._tester.has_independent_rows and rejects_zero_correlation(result, self._level))
        )

    def _is_mispredicted(self, regimes: list[int], columns: list[int]) -> bool:
        if not self._tester.has_independent_rows:
            return False
        if all(map(self.can_show_absence, regimes)) or self._categorical.intersection(columns):
            return False
        reference, sample = (
            self._values[:, columns][self._row_regimes == self._regime_indices[regime]]
            for regime in regimes
        )
        return rejects_same_regression(reference, sample, self._level)


def validate_probability(name: str, value: float) -> None:
    """Raise `DolabError` unless 0 < `value` < 1."""
    if not 0 < value < 1:
        raise DolabError(f"{name} must lie between 0 and 1, not {value!r}.")


def _is_negligible(result: TestResult | None, margin: float) -> bool:
    """Return whether the effect's upper confidence bound is below `margin`."""
    return result is not None and result.effect + _EQUIVALENCE_Z / math.sqrt(result.rows) < margin
