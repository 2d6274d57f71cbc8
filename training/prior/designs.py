"""Random experimental designs: regimes, their row counts, and what each does to its targets."""

from dataclasses import dataclass, field, replace

import numpy as np

from training.prior.options import SystemOptions, sample_key, sample_log_uniform, sample_signs
from training.prior.structures import Structure

_STYLE_WEIGHTS = {"hard": 0.46, "constant": 0.13, "shift": 0.22, "refit": 0.09, "settings": 0.10}
_MAX_REGIME_COUNT = 220


@dataclass(frozen=True)
class Perturbation:
    """What a regime does to one variable, in standard deviations of its observational values.

    A hard one sets it to `shift` plus noise of `noise_std`. A soft one multiplies it by `gain`,
    and adds `shift` and such noise. Its own column shows the fraction `visibility` of the change.
    """

    variable: int
    is_hard: bool
    shift: float
    noise_std: float = 0.0
    gain: float = 1.0
    row_fraction: float = 1.0
    visibility: float = 1.0
    is_two_level: bool = False  # the noise is plus or minus `noise_std`


@dataclass
class SimulatedRegime:
    """`kind` and `targets` are as declared to the learner; `perturbations` are what happened."""

    row_count: int
    kind: str = "observational"
    targets: list[int] = field(default_factory=list)
    perturbations: list[Perturbation] = field(default_factory=list)


@dataclass
class ExperimentalDesign:
    """`clamped` variables are constant unless set. `exact` ones are recorded without error."""

    regimes: list[SimulatedRegime]
    clamped: list[int]
    exact: list[int]


def sample_design(
    options: SystemOptions, structure: Structure, rng: np.random.Generator
) -> ExperimentalDesign:
    count, style = options.variable_count, sample_key(_STYLE_WEIGHTS, rng)
    if structure.shape == "layers" and rng.random() < 0.5:
        style = "settings"
    style = options.style or style
    is_root = ~(structure.edges | structure.back_edges)[:, :count].any(axis=0)
    is_screen = options.mechanism == "kinetic" and rng.random() < 0.75
    if style == "factorial":
        return _sample_factorial_design(options, is_root, rng)
    target_sets = _sample_target_sets(
        options, is_root if style == "settings" else None, is_screen, rng
    )
    settings = _sample_settings(style, is_root, rng)
    if style in ("apparatus", "pooled_screen"):
        is_target = _sample_system_targets(style, structure, rng)
        target_sets = [[v] for v in sorted({*np.flatnonzero(is_target).tolist(), *settings})]
    row_range = sample_key({(1, 3): 0.1, (4, 30): 0.16, (30, 200): 0.36, (200, 1000): 0.38}, rng)
    row_range = options.experiment_row_range or row_range
    row_count = 1 if is_screen else round(sample_log_uniform(*row_range, rng))
    strength = rng.uniform(0.5, 4) if rng.random() < 0.8 else sample_log_uniform(3, 10, rng)
    if row_count < 30 and rng.random() < 0.3:
        strength = sample_log_uniform(4, 60, rng)
    perturb = _PerturbationSampler(options, style, options.strength or strength, is_root, rng)
    experiments = [
        SimulatedRegime(row_count, targets=targets, perturbations=[*map(perturb, targets)])
        for targets in target_sets
    ]
    for regime in (regime for regime in experiments if settings.get(regime.targets[0])):
        regime.perturbations = [
            Perturbation(regime.targets[0], True, regime.perturbations[0].shift)
        ]
    if options.mechanism == "kinetic":
        experiments = _convert_to_knockouts(experiments, rng)
    declares_soft = rng.random() < 0.12  # the default for labels that name a column
    for regime in experiments:
        is_hard = all(perturbation.is_hard for perturbation in regime.perturbations)
        regime.kind = "hard" if is_hard and not declares_soft else "soft"
    _apply_violations(experiments, options, perturb, rng)
    regimes = _sample_baselines(experiments, options, row_count, rng) + experiments
    _limit_row_counts(regimes, count, rng)
    clamped = [variable for variable, is_clamped in settings.items() if is_clamped]
    if style in ("constant", "settings") and rng.random() < 0.25:
        clamped = [v for targets in target_sets for v in targets if is_root[v]]
    return ExperimentalDesign(regimes, clamped, list(settings))


def _sample_factorial_design(options, is_root, rng) -> ExperimentalDesign:
    """Return one regime that randomises the roots, except one if all variables are roots."""
    targets = np.flatnonzero(is_root)[: len(is_root) - 1].tolist()
    row_count = round(sample_log_uniform(*options.experiment_row_range, rng))
    std, is_two_level = sample_log_uniform(0.8, 4, rng), rng.random() < 0.5
    perturbations = [Perturbation(v, True, 0.0, std, is_two_level=is_two_level) for v in targets]
    return ExperimentalDesign(
        [SimulatedRegime(row_count, "hard", targets, perturbations)], [], targets
    )


def _sample_settings(style: str, is_root, rng) -> dict[int, bool]:
    """Return the roots that only an experimenter changes, and whether each is clamped.

    In a pooled screen they record the knock-out of a gene that is not measured.
    """
    if style not in ("apparatus", "pooled_screen"):
        return {}
    roots = np.flatnonzero(is_root).tolist()
    is_clamped = (rng.random(len(roots)) < rng.uniform(-0.2, 1)).tolist()
    return {
        root: flag
        for root, flag in zip(roots, is_clamped, strict=True)
        if flag or style == "apparatus"
    }


def _sample_system_targets(style: str, structure: Structure, rng):
    """Return a mask of the targets: in a screen, mostly the variables that have children."""
    count = structure.observed_count
    if style == "apparatus":
        return rng.random(count) < rng.uniform(-0.5, 1.2)
    has_children = structure.edges[:count].any(axis=1)
    return rng.random(count) < np.where(has_children, rng.uniform(0.3, 1), 0.1)


class _PerturbationSampler:
    """Draws the perturbations of one study, which resemble each other."""

    def __init__(self, options, style, strength, is_root, rng) -> None:
        self._style, self._strength, self._is_root, self._rng = style, strength, is_root, rng
        self._noise_std = rng.choice([0.1, 0.5, 1.0, sample_log_uniform(0.05, 2, rng)])
        self._sign = sample_signs(rng) if rng.random() < 0.6 else 0
        self._strength_spread = rng.choice([0, 0.5])
        if style in ("hard", "refit") and rng.random() < 0.25:
            self._strength = rng.uniform(0, 0.7)
        if style == "sequential":  # ranges in the user's units differ in standard deviations
            self._sign, self._strength_spread = 0, rng.uniform(0, 0.4) * np.log(strength)
        self._is_partial = "partial" in options

    def __call__(self, variable: int) -> Perturbation:
        rng = self._rng
        shift = (self._sign or sample_signs(rng)) * self._strength
        shift *= rng.lognormal(0, self._strength_spread)
        fraction = rng.uniform(0.3, 1) if self._is_partial else 1.0
        style = self._style
        if style == "pooled_screen":
            visibility = min(rng.uniform(0, 1.5), 1)
            return Perturbation(variable, False, -abs(shift), 0.0, 1.0, fraction, visibility)
        if style in ("settings", "apparatus"):
            style = "hard" if self._is_root[variable] else rng.choice(["shift", "refit"])
        if style == "refit":
            gain = rng.choice([rng.uniform(-1, 1), sample_log_uniform(0.3, 4, rng)])
            noise_std = np.sqrt(max(1 - gain**2, 0)) * rng.choice([0, 1])
            return Perturbation(variable, False, shift, noise_std, gain, fraction)
        noise_std = self._noise_std if style == "hard" else 0.0
        return Perturbation(variable, style != "shift", shift, noise_std, 1.0, fraction)


def _sample_target_sets(options, is_root, is_screen, rng) -> list[list[int]]:
    count = options.variable_count
    if options.experiment_count is not None:
        order = np.resize(rng.permutation(count), options.experiment_count)
        is_redrawn = rng.random(len(order)) < rng.random()
        return np.where(is_redrawn, rng.integers(count, size=len(order)), order)[:, None].tolist()
    fraction = sample_key({0.0: 0.2, 1.0: 0.33, rng.uniform(0.05, 1): 0.47}, rng)
    if is_screen:
        fraction = 1.0 if rng.random() < 0.7 else rng.uniform(0.3, 1)
    is_target = rng.permutation(count) < np.ceil((options.target_fraction or fraction) * count)
    if is_root is not None and fraction:
        is_target |= is_root
    target_sets = [[variable] for variable in np.flatnonzero(is_target).tolist()]
    if count > 3 and not is_screen and rng.random() < 0.15:
        max_extra = rng.integers(1, min(4, count // 3) + 1)
        for targets in target_sets:
            extra = rng.choice(count, rng.integers(max_extra + 1)).tolist()
            targets[:] = sorted({*targets, *extra})
    return (target_sets * rng.choice([1, 2, 3], p=[0.82, 0.13, 0.05]))[:_MAX_REGIME_COUNT]


def _convert_to_knockouts(experiments, rng) -> list[SimulatedRegime]:
    """Replace the perturbations by a gain on transcription: 0 for a knock-out, or a knock-down."""
    gains = sample_key({(0.0,): 0.35, (0.0, 0.5): 0.45, (rng.uniform(0.1, 0.5),): 0.2}, rng)
    return [
        replace(
            regime,
            perturbations=[
                replace(perturbation, is_hard=gain == 0, gain=gain, shift=0.0, noise_std=0.0)
                for perturbation in regime.perturbations
            ],
        )
        for gain in gains
        for regime in experiments
    ][:_MAX_REGIME_COUNT]


def _apply_violations(experiments, options, perturb, rng) -> None:
    def select(violation: str, max_fraction: float) -> list[SimulatedRegime]:
        fraction = min(rng.uniform(0.1, max_fraction), 1) * (violation in options)
        return [regime for regime in experiments if rng.random() < fraction]

    for regime in select("loss_of_function", 1.3):
        regime.kind = "soft"
        regime.perturbations = [replace(p, visibility=0.0) for p in regime.perturbations]
    for regime in select("failed", 0.5):
        regime.perturbations = []
        regime.kind = "soft" if rng.random() < 0.7 else regime.kind
    for regime in select("off_target", 0.7):
        for variable in set(rng.choice(options.variable_count, 2).tolist()) - {*regime.targets}:
            shift = np.clip(perturb(variable).shift, -4, 4) * rng.uniform(0.2, 1)
            regime.perturbations.append(Perturbation(variable, False, shift))
    for regime in select("unknown_targets", 1.6):
        regime.kind, regime.targets = "unknown", []


def _sample_baselines(experiments, options, experiment_row_count, rng) -> list[SimulatedRegime]:
    if options.baseline_row_range:
        return [SimulatedRegime(round(sample_log_uniform(*options.baseline_row_range, rng)))]
    if len(experiments) > 3 and rng.random() < 0.1:
        return []
    row_range = sample_key({(20, 200): 0.2, (200, 3000): 0.58, (3000, 15_000): 0.22}, rng)
    row_count = round(sample_log_uniform(*row_range, rng))
    if len(experiments) > 3 and rng.random() < 0.15:
        row_count = max(experiment_row_count, 10)
    if options.mechanism == "kinetic" and experiment_row_count == 1:
        row_count = round(sample_log_uniform(1, 40, rng))
    if options.variable_count <= 8 and rng.random() < 0.08:
        row_count = round(sample_log_uniform(10_000, 50_000, rng))
    splits = rng.integers(2, 12) if "regime_drift" in options and rng.random() < 0.25 else 1
    splits = options.baseline_count or splits
    return [SimulatedRegime(max(row_count // splits, 5)) for _ in range(splits)]


def _limit_row_counts(regimes, variable_count, rng) -> None:
    """Keep most studies small, as the evidence for each must be computed."""
    max_cells = 200_000 if rng.random() < 0.75 else 600_000
    total = sum(regime.row_count for regime in regimes)
    factor = min(1, max_cells / variable_count / total)
    for regime in regimes:
        regime.row_count = max(1, round(regime.row_count * factor))
    regimes[0].row_count += max(0, 20 - sum(regime.row_count for regime in regimes))
