"""The results of `estimate`."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import pandas as pd

from dolab.core.errors import DolabError
from dolab.core.formatting import append_unit, format_count, format_list
from dolab.core.results import Result
from dolab.effects.estimators.bounds import Limits
from dolab.effects.estimators.overlap import Overlap
from dolab.effects.identification import Identification

_SIGNIFICANCE_LEVEL = 0.05
_POPULATION_PHRASES = {
    "all": "",
    "treated": " among the treated",
    "untreated": " among the untreated",
    "overlap": " in the overlap population",
}
_CONTRAST_PHRASES = {
    "difference": ", minus that under {}",
    "ratio": ", divided by that under {}",
    "lift": ", as a relative change from that under {}",
}
_SENSITIVITY_TEXT = (
    "to erase the effect, a hidden confounder would have to explain {} of the variance that the "
    "covariates leave unexplained, in both the treatment and the outcome."
)


class Alternative(NamedTuple):
    """The estimate if some edges are as `when` says. Only a learned graph gives a `probability`."""

    when: str
    probability: float | None
    estimate: Estimate


@dataclass(frozen=True, repr=False)
class Estimate(Result):
    """The estimate for one outcome and policy, or the reason why there is none.

    Attributes
    ----------
    outcome, policy
        Labels of the estimated quantity and of the policy.
    value, error, interval
        The point estimate, its standard error and its 95% confidence interval, or None. The
        interval of a ratio, or by an instrument, may be infinite.
    method
        The estimator and the estimand.
    rows, dropped
        The numbers of rows used, and of rows dropped for missing values.
    overlap
        The diagnosis of positivity.
    can_extrapolate
        Whether `extrapolate=True` gives a value despite the positivity violations.
    conflicts
        The regimes that the graph pools but whose data disagree.
    sensitivity
        The robustness value (Cinelli and Hazlett 2020) of a contrast that rests on adjustment.
    identification
        If the effect is not identifiable, the witness and the remedies.
    bounds
        If it is not identifiable, assumption-free bounds on it, without sampling error.
    alternatives
        The estimates under different orientations of uncertain edges.
    populations
        If overlap is lacking, the values of `population` that have it.
    first_stage_f
        With instruments, the robust F statistic of their effect on the treatment.
    refusal
        The reason why there is no value, unless that is identification or overlap.
    notes
        Sentences on further assumptions, dependent rows and unused regimes.
    """

    outcome: str
    policy: str
    value: float | None = None
    error: float | None = None
    interval: Limits | None = None
    method: str = ""
    rows: int = 0
    dropped: int = 0
    overlap: Overlap = field(default_factory=Overlap)
    can_extrapolate: bool = False
    conflicts: tuple[str, ...] = ()
    sensitivity: float | None = None
    identification: Identification | None = None
    bounds: Limits | None = None
    alternatives: tuple[Alternative, ...] = ()
    populations: tuple[str, ...] = ()
    first_stage_f: float | None = None
    refusal: str = ""
    notes: tuple[str, ...] = ()

    @property
    def summary(self) -> str:
        """The value and interval, or the reason why there are none, as one phrase."""
        if self.value is not None and self.interval is not None:
            if not all(map(math.isfinite, self.interval)):
                return f"{self.value:.3g} (the 95% interval is unbounded)"
            value, low, high = format_to_precision(self.value, *self.interval)
            return f"{value} (95% interval {low} to {high})"
        if self.alternatives:
            return "it depends on edges that the data leave open"
        if self.refusal:
            return f"no estimate: {self.refusal}"
        if self.identification is None:
            return "no estimate, for lack of overlap"
        limits = " to ".join(f"{limit:.3g}" for limit in self.bounds or ())
        obstacle = self.identification.format_obstacle()
        return obstacle + f", but the data bound it from {limits}" * bool(limits)

    @property
    def diagnostics(self) -> str:
        """The standard error, effective sample size and sensitivity, as a suffix for `summary`."""
        size, text = self.overlap.effective_rows, self.format_error()
        if size and self.value is not None:
            text += f"; effective sample size {size:,.0f}"
        return text if self.sensitivity is None else f"{text}; sensitivity {self.sensitivity:.0%}"

    def format_error(self) -> str:
        """Return the standard error as a suffix for `summary`, or nothing if it is 0 or None."""
        if not self.error:
            return ""
        return f"; standard error {self.error:,.{max(0, 1 - math.floor(math.log10(self.error)))}f}"

    def format_details(self) -> Iterator[str]:
        """Yield a table of any alternatives, then sentences on the method and its diagnostics."""
        if self.alternatives:
            yield self._format_alternatives()
        if self.identification is not None:
            yield str(self.identification)
        if self.method and self.value is not None:
            rows = f", on {format_count(self.rows, 'row')}" if self.rows else ""
            yield f"By {self.method}{rows}."
        if self.dropped:
            yield (
                f"Dropped {format_count(self.dropped, 'row')} with missing values, which is safe "
                "only if they are like the rest."
            )
        if self.conflicts:
            yield (
                f"Against the graph, the rows of {format_list(map(repr, self.conflicts))} disagree "
                "with the rest, so the interval is widened. `check` can say why."
            )
        yield from self._format_overlap()
        yield from self.notes
        if self.sensitivity is not None:
            yield f"Sensitivity: {_SENSITIVITY_TEXT.format(f'about {self.sensitivity:.0%}')}"

    def to_dict(self) -> dict[str, Any]:
        """Return the attributes as JSON-compatible values."""
        identification = self.identification
        return {
            **vars(self),
            "interval": self.interval and [x if math.isfinite(x) else None for x in self.interval],
            "populations": list(self.populations),
            "notes": list(self.notes),
            "conflicts": list(self.conflicts),
            "bounds": self.bounds and list(self.bounds),
            "overlap": {
                "gaps": list(self.overlap.positivity_violations),
                "remarks": list(self.overlap.remarks),
                "effective_rows": self.overlap.effective_rows,
            },
            "identification": None if identification is None else identification.to_dict(),
            "alternatives": [
                {"when": when, "probability": probability, **estimate.to_dict()}
                for when, probability, estimate in self.alternatives
            ],
        }

    def __str__(self) -> str:
        headline = f"{self.outcome} under {self.policy}: {self.summary}{self.format_error()}"
        return "\n".join([headline, *self.format_details()])

    def _format_alternatives(self) -> str:
        rows = [("if", "probability", "estimate")]
        rows += [(when, f"{p or 0:.2f}", each.summary) for when, p, each in self.alternatives]
        width, has_probabilities = max(len(row[0]) for row in rows), self.alternatives[0][1]
        return "\n".join(
            f"  {when:<{width}}  {f'{probability:<11}  ' if has_probabilities else ''}{summary}"
            for when, probability, summary in rows
        )

    def _format_overlap(self) -> Iterator[str]:
        violations, size = (
            "; ".join(self.overlap.positivity_violations),
            self.overlap.effective_rows,
        )
        if violations and self.value is None:
            yield f"Lacking: {violations}."
            if self.populations:
                options = " or ".join(map(repr, self.populations))
                yield f"The data do support population={options} (--population)."
            if self.can_extrapolate:
                yield "To rely on a fitted model there, use extrapolate=True or --extrapolate."
        elif violations:
            yield f"Extrapolated, which the interval does not allow for: {violations}."
        elif self.overlap.remarks or size:
            size_remarks = [f"effective sample size {size:,.0f}"] if size else []
            yield f"Overlap: {'; '.join([*self.overlap.remarks, *size_remarks])}."


@dataclass(frozen=True, repr=False)
class Effect(Result):
    """The result of `estimate`. Indexing it gives an `Estimate`.

    Attributes
    ----------
    estimates
        An estimate for each outcome and policy.
    versus, given
        Labels of the baseline policy and of the conditions, or empty.
    doses
        For a dose-response curve, the target and its values.
    population, contrast
        The arguments of `estimate`.
    heterogeneity
        With subgroups, the p-value of the test that they have the same value, by quantity.
    unit, dose_unit
        The unit that all estimates share, and that of `doses`, or empty.
    """

    estimates: tuple[Estimate, ...]
    versus: str = ""
    given: str = ""
    doses: tuple[str, tuple[float, ...]] | None = None
    population: str = "all"
    contrast: str = "difference"
    heterogeneity: Mapping[str, float] = field(default_factory=dict)
    unit: str = ""
    dose_unit: str = ""

    @property
    def value(self) -> Any:
        """The point estimate or None; with several estimates, a Series with NaN for None."""
        return self[0].value if len(self.estimates) == 1 else self.table["value"]

    @property
    def interval(self) -> Any:
        """The 95% interval or None; with several estimates, a DataFrame with NaN for None."""
        return self[0].interval if len(self.estimates) == 1 else self.table[["low", "high"]]

    @property
    def table(self) -> pd.DataFrame:
        """A row for each estimate, indexed by whichever of outcome and policy vary."""
        rows = [(e.value, e.error, *(e.interval or (None, None))) for e in self.estimates]
        table = pd.DataFrame(rows, columns=["value", "error", "low", "high"], dtype=float)
        for label in "outcome", "policy":
            table[label] = [getattr(estimate, label) for estimate in self.estimates]
        index = [label for label in ("outcome", "policy") if table[label].nunique() > 1]
        return table.set_index(index or ["outcome"])

    def __getitem__(self, index: int) -> Estimate:
        return self.estimates[index]

    def to_svg(self) -> str:
        """Draw the estimates.

        Returns
        -------
        str
            An SVG of the dose-response curves, of each estimate with its interval or, if nothing is
            identifiable, of the witness.

        Raises
        ------
        DolabError
            If there is neither a value nor a witness.
        """
        from dolab.drawing.figures import (
            ChartInterval,
            ChartLine,
            render_interval_chart,
            render_line_chart,
        )

        points = {
            index: (estimate.value, *estimate.interval)
            for index, estimate in enumerate(self.estimates)
            if estimate.value is not None
            and estimate.interval is not None
            and all(map(math.isfinite, estimate.interval))
        }
        failures = (estimate.identification for estimate in self.estimates)
        witness = next((failure.witness for failure in failures if failure is not None), None)
        if not points and witness:
            return witness.to_svg()
        if not points:
            raise DolabError("There is no estimate to draw.")
        if self.doses is None:
            labels = self._format_labels()
            intervals = [ChartInterval(labels[index], *point) for index, point in points.items()]
            return render_interval_chart(intervals, self._title)
        target, doses = self.doses
        curves: dict[str, list[tuple[float, ...]]] = defaultdict(list)
        for index, point in points.items():
            curves[self[index].outcome].append((doses[index % len(doses)], *point))
        lines = [
            ChartLine(name, *zip(*sorted(curve), strict=True)) for name, curve in curves.items()
        ]
        return render_line_chart(lines, append_unit(target, self.dose_unit), self._title)

    def to_dict(self) -> dict[str, Any]:
        """Return JSON-compatible values. A single estimate's value and interval are at the top."""
        estimates = [estimate.to_dict() for estimate in self.estimates]
        single = {key: estimates[0][key] for key in ("value", "interval") if len(estimates) == 1}
        keys = "versus", "given", "population", "contrast", "unit"
        labels = {key: getattr(self, key) for key in keys}
        return {
            **single,
            **labels,
            "heterogeneity": dict(self.heterogeneity),
            "estimates": estimates,
        }

    def __str__(self) -> str:
        if len(self.estimates) == 1:
            headline = f"{self._title}: {self[0].summary}{self[0].format_error()}"
            return "\n".join([headline, *self[0].format_details()])
        labels = self._format_labels()
        width, lines = max(map(len, labels)), [f"{self._title}:"]
        labels_by_note = defaultdict(list)
        have_same_rows = len({estimate.rows for estimate in self.estimates}) == 1
        for label, estimate in zip(labels, self.estimates, strict=True):
            lines.append(f"  {label:<{width}}  {estimate.summary}{estimate.diagnostics}")
            if not have_same_rows and estimate.rows:
                lines[-1] += f"; {format_count(estimate.rows, 'row')}"
            overlap = replace(estimate.overlap, effective_rows=None)
            rows = estimate.rows * have_same_rows
            shared = replace(estimate, overlap=overlap, sensitivity=None, rows=rows)
            for note in shared.format_details():
                labels_by_note[note].append(label)
        for label, p_value in self.heterogeneity.items():
            verdict = "differ" if p_value < _SIGNIFICANCE_LEVEL else "do not differ significantly"
            prefix = f"[{label}] " * (len(self.heterogeneity) > 1)
            lines.append(f"{prefix}The subgroups {verdict} (p = {max(p_value, 1e-300):.2g}).")
        for note, scope in labels_by_note.items():
            separator = "\n" if "\n" in note else " "
            lines.append(f"[{format_list(scope)}]{separator}" * (len(scope) < len(labels)) + note)
        if any(estimate.sensitivity is not None for estimate in self.estimates):
            lines.append(f"Sensitivity: {_SENSITIVITY_TEXT.format('that share')}")
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        has_chart = sum(estimate.value is not None for estimate in self.estimates) > 1
        return super()._repr_html_() + (self.to_svg() if has_chart else "")

    @property
    def _title(self) -> str:
        outcomes = {estimate.outcome for estimate in self.estimates}
        policies = {estimate.policy for estimate in self.estimates}
        title = append_unit(min(outcomes) if len(outcomes) == 1 else "Outcomes", self.unit)
        title += f" given {self.given}" * bool(self.given)
        title += _POPULATION_PHRASES[self.population]
        title += f" under {min(policies) if len(policies) == 1 else 'each policy'}"
        return title + _CONTRAST_PHRASES[self.contrast].format(self.versus) * bool(self.versus)

    def _format_labels(self) -> list[str]:
        return [key if isinstance(key, str) else ", ".join(key) for key in self.table.index]


def format_to_precision(value: float, low: float, high: float) -> list[str]:
    """Format the three numbers to the second significant digit of the interval's half-width."""
    if high == low:
        return [f"{value:.4g}"] * 3
    decimals = max(0, 1 - math.floor(math.log10((high - low) / 2)))
    return [f"{number:z,.{decimals}f}" for number in (value, low, high)]
