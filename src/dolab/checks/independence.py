"""Single tests of conditional independence, and of invariance across regimes."""

from collections.abc import Hashable
from dataclasses import asdict, dataclass
from typing import Any, Self

import pandas as pd

from dolab.checks.tester import (
    IndependenceTester,
    NullHypothesis,
    RegressionSpecification,
    TestResult,
    select_reference_regime,
)
from dolab.core.errors import DolabError, validate_names
from dolab.core.formatting import Names, format_list, normalize_names
from dolab.core.results import Result
from dolab.data.study import Study, as_study


@dataclass(frozen=True, repr=False)
class IndependenceResult(Result):
    """The result of a test of conditional independence or invariance.

    Attributes
    ----------
    variable
        The response of the regression.
    other, regime
        The variable or the regime that it was tested against. The unused one is None.
    given
        The conditioning set.
    within
        The experimental regime, if the test used that regime only.
    p_value
        The weighted Bonferroni combination of the component tests.
    effect
        The effect size, on the scale of a correlation.
    test
        The name of the component test that detected the effect.
    rows
        The effective row count.
    """

    variable: str
    other: str | None
    regime: str | None
    given: tuple[str, ...]
    within: str | None
    p_value: float
    effect: float
    test: str
    rows: int

    @classmethod
    def from_test(cls, hypothesis: NullHypothesis, result: TestResult, study: Study) -> Self:
        """Return `result` with the names of the variables and regimes of `hypothesis`."""
        regression, other, _ = hypothesis
        groups = regression.regime_groups
        is_single_regime = len(groups) == 1 and len(groups[0]) == 1
        regime = study.regimes[groups[0][0]] if is_single_regime else None
        return cls(
            regression.variable,
            other if isinstance(other, str) else None,
            study.regimes[other].name if isinstance(other, int) else None,
            regression.given,
            regime.name if regime and regime.targets else None,
            *result,
        )

    @property
    def pair(self) -> Hashable:
        """A key for the two variables, or the variable and the regime, in either order."""
        return frozenset((self.variable, self.other)), self.regime

    def format_statement(self, holds: bool) -> str:
        """Return the null hypothesis in words if `holds`, and otherwise its negation."""
        given = f", given {format_list(self.given)}" if self.given else ""
        if self.other is None:
            verb = "is unchanged" if holds else "changes"
            return f"{self.variable} {verb} in the regime {self.regime!r}{given}"
        within = f" in the regime {self.within!r}" if self.within else ""
        verb = "is independent of" if holds else "depends on"
        return f"{self.variable} {verb} {self.other}{within}{given}"

    def format_statistics(self) -> str:
        """Return the effect size, p-value and test name as text."""
        return f"effect {self.effect:.2f}, {format_p_value(self.p_value)}, {self.test}"

    def __str__(self) -> str:
        return f"Test that {self.format_statement(holds=True)}: {self.format_statistics()}"

    def to_dict(self) -> dict[str, Any]:
        """Return the attributes as JSON-compatible values."""
        return {**asdict(self), "given": list(self.given)}


def independence(
    study: Study | pd.DataFrame, a: str, b: str, given: Names = (), method: str = "auto"
) -> IndependenceResult:
    """Test that two variables are conditionally independent within each regime.

    Parameters
    ----------
    study
        The data.
    a, b
        The variables. `a` is regressed on `given`, so the test is best where `a` is the effect.
    given
        The conditioning set.
    method
        "auto", or "linear" to assume linear dependence. On numeric variables that is the test of
        partial correlation.

    Returns
    -------
    IndependenceResult
        The p-value and effect size.

    Raises
    ------
    DolabError
        If a name is unknown or repeated, or too few rows have residual variation.
    """
    study = as_study(study)
    regime_groups = tuple((index,) for index in range(len(study.regimes)))
    regression = RegressionSpecification(a, normalize_names(given), regime_groups)
    return _run_single_test(study, NullHypothesis(regression, b), method)


def invariance(
    study: Study | pd.DataFrame, variable: str, regime: str, given: Names = (), method: str = "auto"
) -> IndependenceResult:
    """Test that a conditional distribution is the same in a regime as in the reference regime.

    Parameters
    ----------
    study
        The data. The reference is its largest other observational regime or, lacking one, its
        largest other regime.
    variable
        The variable whose distribution is compared.
    regime
        The name of the regime to test.
    given
        The conditioning set.
    method
        "auto", or "linear" to assume linear dependence.

    Returns
    -------
    IndependenceResult
        The p-value and effect size.

    Raises
    ------
    DolabError
        If a name is unknown or repeated, the study has one regime, or too few rows have residual
        variation.
    """
    study = as_study(study)
    names = [declared.name for declared in study.regimes]
    validate_names([regime], names, "regime")
    regime_index = names.index(regime)
    other_indices = tuple(index for index in range(len(names)) if index != regime_index)
    if not other_indices:
        raise DolabError(f"There is no other regime to compare {regime!r} with.")
    group = select_reference_regime(study, other_indices), regime_index
    regression = RegressionSpecification(variable, normalize_names(given), (group,))
    return _run_single_test(study, NullHypothesis(regression, regime_index), method)


def format_p_value(p_value: float) -> str:
    """Return `p_value` as text such as "p = 0.03"."""
    return "p < 1e-12" if p_value < 1e-12 else f"p = {p_value:.2g}"


def _run_single_test(study: Study, hypothesis: NullHypothesis, method: str) -> IndependenceResult:
    names = [hypothesis.regression.variable, *hypothesis.regression.given]
    names += [hypothesis.other] if isinstance(hypothesis.other, str) else []
    validate_names(names, study.variables)
    name_list = format_list(map(repr, names))
    if len(set(names)) < len(names):
        raise DolabError(f"The tested and given variables must be distinct, got {name_list}.")
    (result,) = IndependenceTester(study, method).run_tests([hypothesis])
    if result is None:
        raise DolabError(f"Too few complete rows of {name_list} have residual variation to test.")
    return IndependenceResult.from_test(hypothesis, result, study)
