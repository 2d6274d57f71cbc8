"""Disclosure control: a report shows no value or level that only a few rows have."""

import math
import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from dolab.core.arrays import BoolArray, FloatArray
from dolab.data.study import Study
from dolab.effects.effect import Effect, Estimate
from dolab.effects.policy_learning import LearnedPolicy, format_literal
from dolab.graphs.text import quote_name

MIN_GROUP_SIZE = 5  # rows, for a value, a level, or the statistics of a group to be shown

_LACKING_VALUES = "rows with the values that the policy needs; `dolab estimate` says which"


class DisclosureFilter:
    """The rare levels and extreme values of `study`, whose `columns` are (variable_count, rows).

    They are counted in the observational rows, and again in all rows in which no regime set the
    variable. A value that a regime set is no observation.
    """

    def __init__(self, study: Study, columns: FloatArray) -> None:
        self._study, self._columns = study, dict(zip(study.variables, columns, strict=True))
        self._rare_levels: dict[str, set[str]] = {}
        for name, levels in study.levels.items():
            total, *counts = (
                np.bincount(values[~np.isnan(values)].astype(int), minlength=len(levels))
                for values in (self._columns[name], *self._list_observations(name))
            )
            is_rare = (total == 0) | np.any(
                [(c > 0) & (c < MIN_GROUP_SIZE) for c in counts], axis=0
            )
            self._rare_levels[name] = {levels[code] for code in np.flatnonzero(is_rare)}

    def list_rare_levels(self) -> list[tuple[str, str]]:
        return [(name, level) for name, levels in self._rare_levels.items() for level in levels]

    def has_rare_level(self, name: str) -> bool:
        return bool(self._rare_levels.get(name))

    def redact_setting(self, name: str, setting: Any) -> Any:
        """Return a suggested `setting` as it may be shown, or None if it may not.

        A default range ends at an extreme row, so a number in the data's tails is rounded inwards,
        to about a tenth of the range. A rare level, or a number that is still a row's, gives None.
        """
        if name in self._rare_levels:
            return None if setting in self._rare_levels[name] else setting
        if not isinstance(setting, int | float) or not self._is_in_tail(name, setting):
            return setting
        column = self._list_observations(name)[1]
        low, median, high = np.nanquantile(column, [0.01, 0.5, 0.99]).tolist()
        width = max(high - low, abs(setting - median)) or 1
        magnitude = 10.0 ** math.floor(math.log10(width / 10))
        step = max(factor * magnitude for factor in (1, 2, 5) if factor * magnitude <= width / 9.9)
        step = max(step, 1) if float(setting).is_integer() else step
        round_inwards = math.floor if setting > median else math.ceil
        rounded = float(f"{step * round_inwards(round(setting / step, 9)):.12g}")
        return None if rounded in column and self._is_in_tail(name, rounded) else rounded

    def redact_curves(self, curves: pd.DataFrame) -> pd.DataFrame:
        """Apply `redact_setting` to the column `value` of a batch's curves."""
        values = list(map(self.redact_setting, curves.variable, curves.value, strict=True))
        redacted = curves.assign(value=pd.Series(values, curves.index, object))
        return redacted.dropna().drop_duplicates(["variable", "value"])

    def redact_notes(self, notes: Iterable[str]) -> list[str]:
        """Return `notes` without the rare levels that they quote."""
        notes = list(notes)
        for level in sorted(set[str]().union(*self._rare_levels.values())):
            notes = [note.replace(repr(level), "a rare level") for note in notes]
        return notes

    def redact_effect(self, effect: Effect) -> Effect:
        """Drop the estimates for rare levels, and the observed ranges in each diagnosis."""
        assignments = "|".join(
            re.escape(f"{quote_name(name)} = {level}") for name, level in self.list_rare_levels()
        )
        pattern = re.compile(rf"(^P\(|\| | and )({assignments or '(?!)'})([)\]]$| \| | and )")
        estimates = (e for e in effect.estimates if not pattern.search(e.outcome))
        p_values = {
            key: p
            for key, p in effect.heterogeneity.items()
            if not pattern.search(key.partition(" under ")[0])
        }
        return replace(
            effect, estimates=tuple(map(_redact_overlap, estimates)), heterogeneity=p_values
        )

    def redact_policy(self, policy: LearnedPolicy) -> LearnedPolicy:
        """Replace the rare levels in the rule, and drop the comparisons with them."""
        rule, literals = policy.rule, [format_literal(x) for _, x in self.list_rare_levels()]
        for literal in literals:
            rule = rule.replace(literal, "(a rare level)")
        gains = {key: gain for key, gain in policy.gains.items() if not key.endswith((*literals,))}
        return replace(policy, rule=rule, gains=gains)

    def _list_observations(self, name: str) -> list[FloatArray]:
        """Return the values in observational rows, then in all rows in which it was not set."""
        regimes, indices = self._study.regimes, self._study.rows.regime_indices
        masks: BoolArray = np.array(
            [
                [regime.kind == "observational" for regime in regimes],
                [not (regime.removes_parents and name in regime.targets) for regime in regimes],
            ]
        )
        return [self._columns[name][mask[indices]] for mask in masks]

    def _is_in_tail(self, name: str, value: float) -> bool:
        """Return whether `value` is in the observed range, with few rows at or beyond it."""
        return any(
            0 < min((values >= value).sum(), (values <= value).sum()) < MIN_GROUP_SIZE
            for values in self._list_observations(name)
        )


def compute_outlier_limits(column: FloatArray) -> tuple[float, float]:
    """Return limits beyond which a value, as one of under `MIN_GROUP_SIZE`, would dominate a mean.

    They are the range without so many values at each end, extended by its width on both sides.
    """
    observed = column[~np.isnan(column)]
    if len(observed) < 4 * MIN_GROUP_SIZE:
        return -np.inf, np.inf
    ranks = [MIN_GROUP_SIZE - 1, len(observed) - MIN_GROUP_SIZE]
    low, high = np.partition(observed, ranks)[ranks].tolist()
    return 2 * low - high, 2 * high - low


def _redact_overlap(estimate: Estimate) -> Estimate:
    violations = (_LACKING_VALUES,) if estimate.overlap.positivity_violations else ()
    overlap = replace(estimate.overlap, positivity_violations=violations, remarks=())
    alternatives = (a._replace(estimate=_redact_overlap(a.estimate)) for a in estimate.alternatives)
    return replace(estimate, overlap=overlap, alternatives=tuple(alternatives))
