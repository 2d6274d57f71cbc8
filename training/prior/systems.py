"""One draw from the prior: a study, what its owner knows, and the truth."""

import warnings
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from dolab import Knowledge, Study
from dolab.core.arrays import BoolArray
from dolab.data.regimes import Regime
from training.prior import strata
from training.prior.designs import sample_design
from training.prior.measurement import measure_rows
from training.prior.options import MIN_FACTOR_CHILD_COUNT, SystemOptions, sample_options
from training.prior.simulation import KineticSimulator, NumericSimulator, TableSimulator
from training.prior.structures import compute_ancestry, sample_structure

# The general prior and its strata, with the number of training systems from each
SYSTEM_COUNTS = {
    sample_options: 3000,
    strata.sample_screen_options: 420,
    strata.sample_dense_options: 280,
    strata.sample_small_options: 3000,
    strata.sample_nuisance_options: 1000,
    strata.sample_sequential_options: 900,
    strata.sample_latent_options: 700,
    strata.sample_table_options: 150,
    strata.sample_kinetic_options: 100,
    strata.sample_gaussian_options: 300,
    strata.sample_pooled_screen_options: 160,
    strata.sample_apparatus_options: 160,
    strata.sample_spurious_options: 500,
    strata.sample_factorial_options: 400,
}
SEEDS_PER_SAMPLER = 100_000

_SIMULATORS = {"kinetic": KineticSimulator, "table": TableSimulator}
_KNOWLEDGE_PROBABILITY = 0.08


@dataclass(frozen=True)
class SimulatedSystem:
    """The matrices have shape (variable_count, variable_count), in the order of the study."""

    options: SystemOptions
    study: Study
    knowledge: Knowledge | None
    edges: BoolArray
    confounded: BoolArray
    ancestry: BoolArray
    factor_children: BoolArray  # of shape (variable_count,)


def sample_system(seed: int, stream: int = 0, mechanism: str | None = None) -> SimulatedSystem:
    """Draw a system with at least two variables that vary. Training uses `stream` 0 only.

    `seed // SEEDS_PER_SAMPLER` selects one of the samplers in `SYSTEM_COUNTS`.
    `mechanism` replaces the drawn kind of mechanism; "held_out" is absent from training.
    """
    rng = np.random.default_rng([stream, seed])
    while True:
        options = list(SYSTEM_COUNTS)[seed // SEEDS_PER_SAMPLER](rng)
        if system := simulate_system(
            replace(options, mechanism=mechanism or options.mechanism), rng
        ):
            return system


def simulate_system(options: SystemOptions, rng: np.random.Generator) -> SimulatedSystem | None:
    """Return a system with these options, or None if fewer than two of its variables vary."""
    structure = sample_structure(options, rng)
    design = sample_design(options, structure, rng)
    simulator = _SIMULATORS.get(options.mechanism, NumericSimulator)
    rows = simulator(options, structure, design, rng).run()
    measure_rows(rows, options, design.exact, rng)
    frame = pd.DataFrame(rows.values).add_prefix("x")
    if (frame.nunique() < 2).any():
        return None
    names = list(frame.columns)
    types = {
        name: "category" if level_count else "number"
        for name, level_count in zip(names, rows.level_counts, strict=True)
    }
    regimes = [
        Regime(f"r{index}", regime.kind, tuple(names[target] for target in regime.targets))
        for index, regime in enumerate(design.regimes)
    ]
    frame["regime"] = pd.Categorical.from_codes(rows.regime_indices, [r.name for r in regimes])
    with warnings.catch_warnings(action="ignore"):
        study = Study(frame, regimes, columns=names, types=types)
    if list(study.variables) != names:
        return None
    edges, confounded, factor_children = structure.project()
    if rows.has_depth and len(names) >= MIN_FACTOR_CHILD_COUNT:
        factor_children |= (rows.level_counts == 0) & ~np.isin(range(len(names)), design.exact)
    ancestry = compute_ancestry(edges)
    has_knowledge = rng.random() < _KNOWLEDGE_PROBABILITY and not (ancestry & ancestry.T).any()
    knowledge = _sample_knowledge(names, edges, ancestry, rng) if has_knowledge else None
    return SimulatedSystem(options, study, knowledge, edges, confounded, ancestry, factor_children)


def _sample_knowledge(names, edges, ancestry, rng) -> Knowledge:
    """True knowledge: some required edges, some roots, or tiers."""
    match rng.integers(3):
        case 0:
            required = np.argwhere(edges & (rng.random(edges.shape) < rng.uniform(0.1, 0.6)))
            return Knowledge(required=[(names[a], names[b]) for a, b in required])
        case 1:
            is_known_root = ~edges.any(axis=0) & (rng.random(len(names)) < 0.8)
            return Knowledge(roots=[names[root] for root in np.flatnonzero(is_known_root)])
    order = np.argsort(ancestry.sum(axis=0), kind="stable")
    tiers = np.array_split(order, min(rng.integers(2, 5), len(names)))
    return Knowledge(tiers=[[names[variable] for variable in tier] for tier in tiers])
