"""`Question`: the arguments of `estimate` that define its estimand, validated against the data."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from dolab.core.errors import DolabError, validate_names
from dolab.core.interventions import ConstantRule
from dolab.effects.estimators.bounds import Limits
from dolab.effects.estimators.data import EstimationData
from dolab.effects.estimators.task import Range, Subpopulation
from dolab.effects.requests import PolicySet
from dolab.graphs.text import quote_name

SUBPOPULATIONS: tuple[Literal["treated", "untreated", "overlap"], ...] = (
    "treated",
    "untreated",
    "overlap",
)
CONTRASTS = "difference", "ratio", "lift"

_QUANTILE_BIN_COUNT = 4
_MAX_SUBGROUP_COUNT = 100


class Conditions(NamedTuple):
    """The value, or the range, of each conditioning variable."""

    values: Mapping[str, float]
    ranges: Mapping[str, Range]

    @property
    def names(self) -> list[str]:
        return [*self.values, *self.ranges]

    def format_text(self, data: EstimationData, names: Sequence[str]) -> str:
        """Return the conditions on `names`, as text such as "G = 1 and 30 ≤ age ≤ 40"."""
        return " and ".join(
            _format_range(name, *self.ranges[name])
            if name in self.ranges
            else data.format_assignment({name: self.values[name]})
            for name in names
        )


@dataclass(frozen=True)
class Question:
    """All that `estimate` is asked besides the outcomes, the policies and the conditions."""

    baselines: list[PolicySet] = field(default_factory=list)  # none or one
    population: str = "all"
    instruments: tuple[str, ...] = ()
    mediators: tuple[str, ...] = ()
    by: str | None = None
    contrast: str = "difference"
    bootstrap: bool = False
    outcome_limits: Limits | None = None

    def __post_init__(self) -> None:
        validate_names([self.population], ("all", *SUBPOPULATIONS), "population")
        validate_names([self.contrast], CONTRASTS, "contrast")
        if len(self.baselines) > 1:
            raise DolabError(f"versus must be one policy, got {len(self.baselines)}.")
        if not isinstance(self.by, str | None):
            raise DolabError(f"by takes the name of one variable, not {self.by!r}.")
        is_given = {
            "instrument": bool(self.instruments),
            "mediator": bool(self.mediators),
            "contrast": self.contrast != "difference",
            "population": self.population != "all",
        }
        first, *others = [name for name in is_given if is_given[name]] or ["population"]
        if first != "population" and not self.baselines:
            raise DolabError(f"{first} needs two policies to compare: give do and versus.")
        if first in ("instrument", "mediator") and others:
            raise DolabError(f"{first} cannot be combined with {others[0]}.")

    @property
    def role_variables(self) -> tuple[str, ...]:
        """The instruments and the mediators."""
        return *self.instruments, *self.mediators


def list_conditions(
    data: EstimationData, given: Mapping[str, Any], by: str | None
) -> tuple[list[Conditions], list[str]]:
    """Return the conditions of each subgroup, and the variables in which they differ.

    In `given`, a tuple is a range, and a list has a value or range for each subgroup.
    """
    options = {
        name: [_encode_condition(data, name, v) for v in (x if isinstance(x, list) else [x])]
        for name, x in given.items()
    }
    if by in options:
        raise DolabError(f"{by!r} cannot be in both given and by.")
    if by is not None:
        options[by] = _split_variable(data, by)
    if not 0 < (count := math.prod(map(len, options.values()))) <= _MAX_SUBGROUP_COUNT:
        raise DolabError(f"Ask for between 1 and {_MAX_SUBGROUP_COUNT} subgroups, not {count:,}.")
    combinations = (
        dict(zip(options, c, strict=True)) for c in itertools.product(*options.values())
    )
    conditions = [
        Conditions(
            {name: value for name, value in combination.items() if isinstance(value, float)},
            {name: value for name, value in combination.items() if isinstance(value, tuple)},
        )
        for combination in combinations
    ]
    return conditions, [name for name in options if len(options[name]) > 1]


def build_subpopulation(
    data: EstimationData, population: str, policy_sets: Sequence[PolicySet]
) -> Subpopulation | None:
    """Return the subpopulation, if any. Raises `DolabError` if the policies do not define it.

    Of two numbers the higher is the treatment. Otherwise the first policy sets it, and the second
    the control.
    """
    if (kind := next((kind for kind in SUBPOPULATIONS if kind == population), None)) is None:
        return None
    targets = sorted({name for _, policies in policy_sets for name in policies})
    if len(targets) != 1 or not data.is_discrete(*targets):
        raise DolabError(f"population={kind!r} needs policies on one discrete target.")
    (target,), levels = targets, data.get_levels(targets[0])
    if kind == "overlap":
        if len(levels) != 2 or not all(policies for _, policies in policy_sets):
            raise DolabError("population='overlap' needs each policy to set one binary target.")
        return Subpopulation(kind, target, float(levels[1]))
    if len(levels) == 2 and target not in data.categories:
        return Subpopulation(kind, target, float(levels[int(kind == "treated")]))
    defining = policy_sets[kind == "untreated" :][:1]
    if not defining or (level := get_constant_value(data, defining[0], target)) is None:
        keyword = "do" if kind == "treated" else "versus"
        raise DolabError(f"population={kind!r} needs {keyword} to fix {target!r} at one level.")
    return Subpopulation(kind, target, level)


def get_constant_value(data: EstimationData, policies: PolicySet, target: str) -> float | None:
    """Return the encoded value at which `policies` fix `target`, or None if they do not."""
    policy = policies.policies.get(target)
    if policy is None or not policy.deterministic or not isinstance(policy.rule, ConstantRule):
        return None
    return float(data.encode_values(target, policy.rule.action)[0])


def _encode_condition(data: EstimationData, name: str, value: Any) -> float | Range:
    data.validate_columns([name])
    if not isinstance(value, tuple):
        return float(data.encode_values(name, value)[0])
    if name in data.categories:
        raise DolabError(f"{name!r} is a category, so a condition on it is a level, not a range.")
    try:
        low, high = value
        limits = -math.inf if low is None else float(low), math.inf if high is None else float(high)
    except TypeError, ValueError:
        limits = math.nan, math.nan
    if not limits[0] <= limits[1]:
        raise DolabError(
            f"A range of {name!r} is (low, high), with low ≤ high or either None, not {value!r}."
        )
    return limits


def _split_variable(data: EstimationData, name: str) -> list[float | Range]:
    """Return the levels of a discrete variable, or else the ranges between its rounded quartiles.

    No limit is a row's value, which a report may not reveal.
    """
    if data.is_discrete(name):
        return list(data.get_levels(name).tolist())
    values = data.get_column(name)
    values = values[~np.isnan(values)]
    edges = np.quantile(values, np.arange(1, _QUANTILE_BIN_COUNT) / _QUANTILE_BIN_COUNT)
    decimals = 1 - math.floor(math.log10(np.ptp(edges) or values.std() or 1))
    edges = np.unique([round(edge, decimals) for edge in edges.tolist()])
    highs = [*edges[np.unique(np.searchsorted(edges, values))[:-1]].tolist(), math.inf]
    lows = [-math.inf, *(math.nextafter(high, math.inf) for high in highs[:-1])]
    return list(zip(lows, highs, strict=True))


def _format_range(name: str, low: float, high: float) -> str:
    """A `low` that is the float after a round number is written as a strict inequality."""
    below = math.nextafter(low, -math.inf)
    is_strict = math.isfinite(low) and float(_format_limit(below)) == below
    limit = _format_limit(below if is_strict else low)
    if high == math.inf:
        return f"{quote_name(name)} {'>' if is_strict else '≥'} {limit}"
    prefix = f"{limit} {'<' if is_strict else '≤'} " * (low > -math.inf)
    return f"{prefix}{quote_name(name)} ≤ {_format_limit(high)}"


def _format_limit(limit: float) -> str:
    return f"{limit:z.12g}"
