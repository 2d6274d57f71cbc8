# ruff: noqa: RUF001, RUF002
"""Regimes of the σ-calculus: an assignment of a mechanism to each variable."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from dolab.core.errors import DolabError, validate_names
from dolab.core.formatting import Names, format_list, normalize_names
from dolab.core.interventions import Intervention, Policy, Shift, as_policy
from dolab.effects.calculus.diagram import Diagram, VariableSet
from dolab.graphs.graph import Graph
from dolab.graphs.text import quote_name

if TYPE_CHECKING:
    from dolab.data.regimes import Regime

type RegimeLike = Names | Mapping[str, Intervention]


@dataclass(frozen=True, eq=False)
class SigmaRegime:
    """A regime σ. `policies` replace their targets' parents; `soft_targets` keep theirs.

    If `is_source`, data from the regime are available. Its targets may then have been set jointly,
    and an atomic experiment is assumed to cover every value.
    """

    policies: Mapping[str, Policy] = field(default_factory=dict)
    soft_targets: VariableSet = frozenset()
    is_source: bool = False
    name: str = ""  # as it appears in formulas; empty for the observational regime

    @cached_property
    def targets(self) -> VariableSet:
        return frozenset(self.policies)

    @cached_property
    def atomic_targets(self) -> VariableSet:
        """The targets that are fixed at one value."""
        names = (name for name, policy in self.policies.items() if _is_atomic(policy))
        return frozenset(() if self.is_source else names)

    @cached_property
    def variables(self) -> VariableSet:
        """The targets, soft targets and policy inputs."""
        inputs = (policy.inputs for policy in self.policies.values())
        return self.targets.union(self.soft_targets, *inputs)

    @property
    def is_observational(self) -> bool:
        """Whether the regime is observational."""
        return not self.policies and not self.soft_targets

    def build_diagram(self, observational_diagram: Diagram) -> Diagram:
        """Return the diagram G_σ. Raises `DolabError` if it has a cycle."""
        if not self.policies:
            return observational_diagram
        inputs = {name: policy.inputs for name, policy in self.policies.items()}
        diagram = observational_diagram.intervene(inputs)
        return diagram.add_confounder(self.targets) if self.is_source else diagram

    def restrict_targets(self, targets: VariableSet) -> SigmaRegime:
        """Return the regime restricted to its policies on `targets`."""
        policies = {name: policy for name, policy in self.policies.items() if name in targets}
        return self if len(policies) == len(self.policies) else _build_from_policies(policies)

    def find_changed_mechanisms(self, regime: SigmaRegime) -> VariableSet:
        """Return the variables whose mechanisms may differ between this regime and `regime`."""
        if self is regime:
            return frozenset()
        changed = self.targets | regime.targets
        if not self.is_source and not regime.is_source:
            changed = frozenset(
                name for name in changed if self.policies.get(name) != regime.policies.get(name)
            )
        return changed | self.soft_targets | regime.soft_targets

    def to_dict(self) -> dict[str, Any]:
        policies = {
            name: {"inputs": list(policy.inputs), "deterministic": policy.deterministic}
            for name, policy in self.policies.items()
        }
        return {"name": self.name, "policies": policies, "shifted": sorted(self.soft_targets)}

    def __str__(self) -> str:
        if self.is_observational:
            return "the observational data" if self.is_source else "no intervention"
        clauses = [
            f"sets {quote_name(name)}"
            + (f" from {format_list(map(quote_name, policy.inputs))}" if policy.inputs else "")
            for name, policy in self.policies.items()
        ]
        clauses += [f"shifts {quote_name(name)}" for name in sorted(self.soft_targets)]
        return f"the {'experiment' if self.is_source else 'regime'} that {format_list(clauses)}"


def build_query_regime(do: RegimeLike, graph: Graph) -> SigmaRegime:
    """Return the regime of a query. Names without values are atomic interventions."""
    interventions = _normalize_interventions(do, graph)
    for name, intervention in interventions.items():
        if isinstance(intervention, Shift):
            raise DolabError(
                f"A Shift leaves {name!r} tied to its causes, so it is no regime of the calculus. "
                "Set it to a value, a distribution or a Policy, or use identify or estimate."
            )
    return _build_from_policies({name: as_policy(value) for name, value in interventions.items()})


def split_shifts(do: RegimeLike, graph: Graph) -> tuple[dict[str, Intervention], tuple[str, ...]]:
    """Return `do` with a stochastic policy on the other inputs for each shift, and their targets.

    A shift is a `Shift`, or a policy that reads its own target.
    """
    interventions = _normalize_interventions(do, graph)
    shifts = {
        name: Policy([x for x in getattr(policy, "inputs", ()) if x != name])
        for name, policy in interventions.items()
        if isinstance(policy, Shift) or (isinstance(policy, Policy) and name in policy.inputs)
    }
    return interventions | shifts, tuple(shifts)


def build_source_regime(do: RegimeLike, graph: Graph) -> SigmaRegime:
    """Return the regime of a data source, in which a `Shift` is a soft intervention."""
    interventions = _normalize_interventions(do, graph)
    policies = {
        name: as_policy(intervention)
        for name, intervention in interventions.items()
        if not isinstance(intervention, Shift)
    }
    soft_targets = frozenset(interventions.keys() - policies.keys())
    is_atomic = not soft_targets and all(map(_is_atomic, policies.values()))
    return SigmaRegime(policies, soft_targets, True, _format_name(interventions, is_atomic, "σ"))


def convert_study_regime(
    regime: Regime, graph: Graph, off_targets: VariableSet
) -> SigmaRegime | None:
    """Return `regime` as a source, or None if its targets are unknown or not in `graph`."""
    if regime.kind == "unknown" or not {*graph.observed} >= {*regime.targets, *regime.inputs}:
        return None
    policy = Policy(regime.inputs, deterministic=regime.kind == "hard")
    declared = dict.fromkeys(regime.targets, policy if regime.removes_parents else Shift())
    return build_source_regime({**dict.fromkeys(sorted(off_targets), Shift()), **declared}, graph)


def validate_observed(names: Iterable[str], graph: Graph, message_prefix: str) -> None:
    """Raise `DolabError` unless all `names` are observed nodes of `graph`."""
    names = normalize_names(names)
    graph.get_indices(names)
    if latent := [repr(name) for name in names if name in graph.latent]:
        raise DolabError(
            f"{message_prefix} {format_list(latent)}, which the graph marks as hidden."
        )


def _normalize_interventions(do: RegimeLike, graph: Graph) -> dict[str, Intervention]:
    interventions: dict[str, Intervention]
    if isinstance(do, Mapping):
        interventions = dict(do)
    elif isinstance(do, str) and do not in graph.nodes:
        from dolab.models.syntax import parse_policies

        interventions = dict(parse_policies(do))
    else:
        interventions = dict.fromkeys(normalize_names(do), Policy(deterministic=True))
    validate_observed(interventions, graph, "The intervention sets")
    for name, policy in interventions.items():
        if isinstance(policy, Policy):
            description = f"variable for the policy on {name!r} called"
            validate_names(policy.inputs, graph.nodes, description)
            validate_observed(policy.inputs, graph, f"The policy on {name!r} reads")
    return interventions


def _build_from_policies(policies: Mapping[str, Policy]) -> SigmaRegime:
    is_atomic = all(map(_is_atomic, policies.values()))
    return SigmaRegime(policies, name=_format_name(policies, is_atomic, "σ*"))


def _is_atomic(policy: Policy) -> bool:
    return policy.deterministic and not policy.inputs


def _format_name(targets: Iterable[str], is_atomic: bool, symbol: str) -> str:
    names = [quote_name(name) for name in targets]
    if not names:
        return ""
    if is_atomic:
        return f"do({', '.join(names)})"
    return f"{symbol}_{names[0]}" if len(names) == 1 else f"{symbol}_{{{','.join(names)}}}"
