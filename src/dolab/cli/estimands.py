"""The options that say which effect to estimate or predict, or which rule to learn."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import dolab
from dolab.cli.options import Repeated, parse_assignments
from dolab.core.errors import DolabError, validate_names

if TYPE_CHECKING:
    from dolab.core.interventions import Intervention

_option = partial(typer.Option, rich_help_panel="Effects to estimate")
_rule_option = partial(typer.Option, rich_help_panel="Learning a rule for --outcome")


@dataclass(frozen=True)
class EffectOptions:
    """The keywords of `estimate` that define its estimand. An option that is not given is None."""

    do: Annotated[Repeated, _option(help="A policy: 'X = 1', 'X = W < 2', 'X = X + 1'.")]
    table: Annotated[Repeated, _option(metavar="NAME=FILE", help="A policy, given as a table.")]
    dose: Annotated[Repeated, _option(metavar="NAME=A,B,C", help="Values to try, for a curve.")]
    compare: Annotated[Repeated, _option(help="Another policy to list beside it.")]
    versus: Annotated[str | None, _option(help="A policy to subtract; '' for none.")]
    given: Annotated[
        Repeated, _option(metavar="NAME=VALUE", help="A condition; LOW..HIGH for a range.")
    ]
    population: Annotated[
        str | None, _option(metavar="all|treated|untreated|overlap", help="Whom the effect is on.")
    ]
    by: Annotated[str | None, _option(help="A variable that defines subgroups.")]
    instrument: Annotated[Repeated, _option(help="An instrumental variable; repeatable.")]
    mediator: Annotated[Repeated, _option(help="Split the effect at this variable.")]
    contrast: Annotated[
        str | None, _option(metavar="difference|ratio|lift", help="How to compare with --versus.")
    ]
    distribution: Annotated[bool | None, _option(help="Give probabilities, not the mean.")]
    extrapolate: Annotated[bool | None, _option(help="Trust a model beyond the data.")]

    @property
    def has_policy(self) -> bool:
        return any([self.do, self.table, self.dose, self.compare])

    @property
    def input_files(self) -> list[Path]:
        return list(map(Path, self._table_files.values()))

    def parse_keywords(self, study: dolab.Study) -> dict[str, Any]:
        """Return the keywords of `estimate`."""
        from dolab.effects.requests import parse_directions, read_policy_table
        from dolab.models.syntax import parse_policies

        policies = parse_policies("; ".join(self.do), study.levels) if self.do else {}
        policy, files = parse_directions(policies, study.variables), self._table_files
        doses = _group_assignments(self.dose, "--dose NAME=A,B,C")
        if len({*policy, *files, *doses}) < len(policy) + len(files) + len(doses):
            raise DolabError("--do, --table and --dose must name different targets.")
        policy |= {name: read_policy_table(file) for name, file in files.items()}
        policy |= {x: _parse_doses(",".join(doses[x]), x in study.levels) for x in doses}
        conditions = {
            name: [text if name in study.levels else _parse_condition(text) for text in texts]
            for name, texts in _group_assignments(self.given, "--given NAME=VALUE").items()
        }
        names = "versus population by instrument mediator contrast distribution extrapolate"
        keywords = {name: getattr(self, name) for name in names.split()}
        return {
            "do": [policy] * bool(policy) + [*(self.compare or ())],
            "given": conditions,
            **{name: value for name, value in keywords.items() if value is not None},
        }

    @property
    def _table_files(self) -> dict[str, str]:
        return parse_assignments(self.table, "--table NAME=FILE")


@dataclass(frozen=True)
class RuleOptions:
    """The arguments of `learn_policy` in `report`. An option that is not given is None."""

    rule_target: Annotated[str | None, _rule_option(help="The variable that the rule sets.")]
    rule_input: Annotated[Repeated, _rule_option(help="A variable that it may read; repeatable.")]
    max_treated_fraction: Annotated[
        float | None, _rule_option(help="The largest fraction that can be treated.")
    ]
    untreated: Annotated[str | None, _rule_option(help="The level that is no treatment.")]
    rule_minimize: Annotated[
        bool | None, _rule_option("--rule-minimize", help="A lower outcome is better.")
    ]

    def parse_keywords(self) -> dict[str, Any]:
        """Return the keywords of `learn_policy`, or none if no option was given."""
        if all(value is None for value in vars(self).values()):
            return {}
        if not (self.rule_target and self.rule_input):
            raise DolabError("To learn a rule, give --outcome, --rule-target and --rule-input.")
        return {
            "target": self.rule_target,
            "inputs": self.rule_input,
            "max_treated_fraction": self.max_treated_fraction,
            "untreated": self.untreated,
            "minimize": bool(self.rule_minimize),
        }


def parse_interventions(
    texts: list[str], variables: tuple[str, ...], categorical_names: set[str]
) -> dict[str, Intervention]:
    """Parse the settings NAME=SETTING of a prediction."""
    from dolab.models.syntax import parse_setting

    interventions: dict[str, Intervention] = {}
    for text in texts:
        name, _, setting = map(str.strip, text.partition("="))
        if not setting or name in interventions:
            raise DolabError(f"Write each target once, as NAME=SETTING, not {text!r}.")
        validate_names([name], variables)
        interventions[name] = setting if name in categorical_names else parse_setting(setting)
    return interventions


def _group_assignments(texts: Repeated, usage: str) -> dict[str, list[str]]:
    """Parse options of the form NAME=VALUE, of which several may have the same name."""
    values: dict[str, list[str]] = {}
    for text in texts or ():
        ((name, value),) = parse_assignments([text], usage).items()
        values.setdefault(name, []).append(value)
    return values


def _parse_condition(text: str) -> str | tuple[str | None, str | None]:
    low, separator, high = text.partition("..")
    return (low.strip() or None, high.strip() or None) if separator else text


def _parse_doses(text: str, is_categorical: bool) -> list[Any]:
    try:
        return [token.strip() if is_categorical else float(token) for token in text.split(",")]
    except ValueError:
        raise DolabError(f"Write the doses as numbers with commas between, not {text!r}.") from None
