"""The inputs and outputs that all estimators share."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np

from dolab.core.arrays import FloatArray, IntArray
from dolab.core.interventions import Policy
from dolab.effects.calculus.diagram import VariableSet
from dolab.effects.calculus.expressions import Probability
from dolab.effects.calculus.problem import IdentificationProblem
from dolab.effects.calculus.regimes import SigmaRegime
from dolab.effects.calculus.rules import is_invariant
from dolab.effects.estimators.assignment import NaturalValueRule
from dolab.effects.estimators.data import EstimationData
from dolab.effects.estimators.learners import NuisanceLearners
from dolab.effects.estimators.overlap import Overlap

MIN_ROW_COUNT = 10  # to fit any model
MIN_EVENT_COUNT = 2  # a rarer outcome gets the variance of this count (Agresti and Coull 1998)


type Range = tuple[float, float]  # inclusive; a limit may be infinite


class Subpopulation(NamedTuple):
    """The rows whose discrete `target` has the value `level`, or the overlap population.

    The latter weights each row by e(1 - e), with e the propensity score of `level` (Li, Morgan and
    Zaslavsky 2018).
    """

    kind: Literal["treated", "untreated", "overlap"]
    target: str
    level: float


class OutcomeFunction(NamedTuple):
    """The function whose mean is estimated: the outcome, or an indicator of = or ≤ `value`."""

    outcome: str
    relation: str = ""
    value: float = 0.0

    def evaluate(self, values: FloatArray) -> FloatArray:
        if not self.relation:
            return values
        holds = values == self.value if self.relation == "=" else values <= self.value
        return np.asarray(holds, np.float64)


class RowSelection(NamedTuple):
    """The indices of the rows that are used, and of those dropped for missing values."""

    used: IntArray
    dropped: IntArray


def merge_selections(selections: Iterable[RowSelection]) -> RowSelection:
    """Return the union of `selections`, in which a row that any of them dropped is dropped."""
    used, dropped = (np.unique(np.concatenate(rows)) for rows in zip(*selections, strict=True))
    return RowSelection(np.setdiff1d(used, dropped, assume_unique=True), dropped)


@dataclass
class EstimationContext:
    """The data, options and cached fits that all parts of one call of `estimate` share."""

    data: EstimationData
    learners: NuisanceLearners
    extrapolate: bool
    resample_count: int
    seed: int
    worker_count: int | None
    _cache: dict[Hashable, Any] = field(default_factory=dict)

    def get_cached[Value](self, key: Hashable, compute: Callable[[], Value]) -> Value:
        if key not in self._cache:
            self._cache[key] = compute()
        value: Value = self._cache[key]
        return value

    def clear_cache(self) -> None:
        self._cache.clear()

    def __getstate__(self) -> dict[str, Any]:
        """Omit the cache from jobs that are sent to other processes."""
        return {**vars(self), "_cache": {}}


@dataclass(frozen=True)
class EstimationTask:
    """A query about one outcome. `sources` has each regime of the study, or None if unusable.

    `given` and `ranges` have the values of `query.given`. `fixed_by_design` are the variables that
    every regime sets, whose values are not a sample from a population.
    """

    context: EstimationContext
    query: IdentificationProblem
    sources: Sequence[SigmaRegime | None]
    given: Mapping[str, float]
    ranges: Mapping[str, Range] = field(default_factory=dict)
    subpopulation: Subpopulation | None = None
    fixed_by_design: VariableSet = frozenset()

    @property
    def data(self) -> EstimationData:
        return self.context.data

    @property
    def outcome(self) -> str:
        return min(self.query.outcome)

    @cached_property
    def regime(self) -> SigmaRegime:
        """The queried regime, restricted to the ancestors of the outcome and conditions."""
        return self.query.regime.restrict_targets(self.query.ancestors)

    @cached_property
    def policies(self) -> dict[str, Policy]:
        """The policies of `regime`, in topological order of their targets."""
        targets = self.query.get_diagram(self.regime).sort_topologically(self.regime.targets)
        return {name: self.regime.policies[name] for name in targets}

    @cached_property
    def shifted_targets(self) -> VariableSet:
        """The targets whose policies read their natural values."""
        rules = {name: policy.rule for name, policy in self.policies.items()}
        return frozenset(x for x, rule in rules.items() if isinstance(rule, NaturalValueRule))

    @cached_property
    def stratum(self) -> dict[str, float]:
        """The conditions on discrete variables."""
        return {name: value for name, value in self.given.items() if self.data.is_discrete(name)}

    def find_invariant_regimes(self, *terms: Probability) -> tuple[int, ...]:
        """Return the indices of the study's regimes in which all `terms` are invariant."""
        usable = {
            source
            for source in set(filter(None, self.sources))
            if all(is_invariant(self.query, term, source) for term in terms)
        }
        return tuple(index for index, source in enumerate(self.sources) if source in usable)

    def is_observational(self, regime_index: int) -> bool:
        """Return whether some target keeps its observational mechanism in this study regime."""
        source = self.sources[regime_index]
        return source is not None and not self.regime.targets <= source.targets

    def select_rows(self, regime_indices: Sequence[int], names: Iterable[str]) -> RowSelection:
        """Split the rows of these regimes by whether all of `names` are observed."""
        is_eligible = np.isin(self.data.regime_indices, regime_indices) & self.data.is_usable
        is_complete = self.data.compute_complete_mask(names)
        return RowSelection(
            np.flatnonzero(is_eligible & is_complete), np.flatnonzero(is_eligible & ~is_complete)
        )

    def filter_rows(self, rows: IntArray) -> IntArray:
        """Return the `rows` that are in `stratum` and within `ranges`."""
        points = {name: (value, value) for name, value in self.stratum.items()}
        for name, (low, high) in {**points, **self.ranges}.items():
            values = self.data.get_column(name)[rows]
            rows = rows[(low <= values) & (values <= high)]
        return rows

    def select_term_rows(self, term: Probability, names: VariableSet) -> RowSelection:
        """Select rows for a term of a formula over `names`. Only its own terms need the outcome."""
        required = (names - self.query.outcome) | term.free_variables
        return self.select_rows(self.find_invariant_regimes(term), required)

    def sort_variables(self, names: VariableSet) -> tuple[str, ...]:
        """Return `names` in column order, so that every graph gives the same fit."""
        self.data.validate_columns(sorted(names))
        return tuple(name for name in self.data.variables if name in names)


class PointEstimate(NamedTuple):
    """A value, with each row's `influence` on it or with bootstrap replicates less the value.

    `variance_correction` allows for outcomes too rare, or groups too small, to show their variance.
    The sum of the squares of `model_deviations` is the variance that the choice of a model adds.
    """

    value: float
    influence: FloatArray | None = None
    bootstrap_deviations: FloatArray | None = None
    variance_correction: float = 0.0
    model_deviations: FloatArray | float = 0.0


class Estimator(Protocol):
    method: str
    cache_key: Hashable  # equal for estimators that would compute the same result
    rows: RowSelection

    @property
    def assumes_unconfoundedness(self) -> bool:
        """Whether it assumes that treatment and outcome have no latent confounder."""

    @property
    def can_extrapolate(self) -> bool:
        """Whether it has a model, and enough rows, to extrapolate over positivity violations."""

    @property
    def estimand(self) -> str: ...

    @property
    def overlap(self) -> Overlap: ...

    def estimate_mean(self, function: OutcomeFunction) -> PointEstimate: ...
