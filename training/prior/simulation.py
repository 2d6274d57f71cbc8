"""Simulation of all regimes at once, to a fixed point where the structure has cycles."""

from dataclasses import dataclass

import numpy as np

from dolab.core.arrays import BoolArray, FloatArray, IntArray
from dolab.core.sampling import sample_categorical
from dolab.graphs.topology import sort_topologically
from training.prior.designs import ExperimentalDesign, Perturbation
from training.prior.mechanisms import (
    StrengthPrior,
    sample_activation,
    sample_linear_system,
    sample_signal,
    sample_table,
)
from training.prior.noise import sample_noise
from training.prior.options import SystemOptions, sample_log_uniform, sample_signs
from training.prior.structures import Structure

_PILOT_ROW_COUNT = 300  # unperturbed rows that standardise each variable, and are then dropped
_MAX_SWEEP_COUNT = 25
_TOLERANCE = 0.01


@dataclass
class SimulatedRows:
    """`values` has shape (row_count, variable_count). A numeric variable has `level_counts` 0."""

    values: FloatArray
    regime_indices: IntArray
    level_counts: IntArray
    has_depth: bool = False  # counts share a latent sequencing depth


class Simulator:
    """The state that all kinds of system share. Subclasses define `compute_node`.

    `acting` holds the values that children read, and `measured` those that are recorded.
    """

    def __init__(
        self,
        options: SystemOptions,
        structure: Structure,
        design: ExperimentalDesign,
        rng: np.random.Generator,
    ) -> None:
        self.options, self.structure, self.design, self.rng = options, structure, design, rng
        sizes = [regime.row_count for regime in design.regimes]
        self.regime_indices = np.repeat(np.arange(len(sizes) + 1), [*sizes, _PILOT_ROW_COUNT])
        self.row_count, self.node_count = len(self.regime_indices), len(structure.edges)
        self.noise = sample_noise(options, self.row_count, self.node_count, rng)
        self.acting = np.zeros((self.row_count, self.node_count), order="F")
        self.measured = self.acting.copy("F")
        self.level_counts = np.zeros(self.node_count, int)
        self.feedback_gain = 1.0
        self.perturbations = [[] for _ in range(self.node_count)]
        for index, regime in enumerate(design.regimes):
            for perturbation in regime.perturbations:
                rows = np.flatnonzero(self.regime_indices == index)
                rows = rows[rng.random(len(rows)) < perturbation.row_fraction]
                draws = rng.standard_normal(len(rows))
                self.perturbations[perturbation.variable].append((perturbation, rows, draws))

    def run(self) -> SimulatedRows:
        """Sweep the nodes in causal order, weakening feedback until the sweeps converge."""
        order = self.structure.order
        self._sweep(order)
        for sweep in range(3 * _MAX_SWEEP_COUNT * self.structure.back_edges.any()):
            previous = self.acting.copy("F")
            self._sweep(order)
            change = np.abs(self.acting - previous).mean(axis=0).max()
            if change < _TOLERANCE:
                break
            if sweep % _MAX_SWEEP_COUNT == _MAX_SWEEP_COUNT - 1 or change > 30:
                self.feedback_gain /= 2
        if "decoupled_targets" in self.options:
            self._decouple_targets()
        rows, count = slice(-_PILOT_ROW_COUNT), self.structure.observed_count
        return SimulatedRows(
            self.measured[rows, :count], self.regime_indices[rows], self.level_counts[:count]
        )

    def compute_node(self, node: int) -> FloatArray:
        raise NotImplementedError

    def perturb(self, node: int, perturbation: Perturbation, values: FloatArray, draws: FloatArray):
        if level_count := self.level_counts[node]:
            # A noisy perturbation randomises the level; any other favours one level.
            random_levels = np.floor(np.abs(draws) * 1e4) % level_count
            level = np.floor(abs(perturbation.shift) * 1e4) % level_count
            changed = random_levels if perturbation.noise_std > 0.2 else np.full(len(draws), level)
            return changed if perturbation.is_hard else np.where(draws > -0.4, changed, values)
        draws = np.sign(draws) if perturbation.is_two_level else draws
        gain = 0.0 if perturbation.is_hard else perturbation.gain
        return gain * values + perturbation.shift + perturbation.noise_std * draws

    def _decouple_targets(self) -> None:
        """Replace part or all of a knocked-out variable's column by noise, as in a transcript."""
        fraction = min(self.rng.uniform(0.3, 1.7), 1)
        for node, entries in enumerate(self.perturbations):
            if any(not entry[0].visibility for entry in entries) and not self.level_counts[node]:
                self.measured[:, node] *= np.sqrt(1 - fraction)
                self.measured[:, node] += self.rng.normal(0, np.sqrt(fraction), self.row_count)

    def _sweep(self, order: list[int]) -> None:
        for node in order:
            values = self.compute_node(node)
            if node in self.design.clamped and not self.level_counts[node]:
                values = np.full(self.row_count, values.mean())
            self.acting[:, node] = self.measured[:, node] = values
            for perturbation, rows, draws in self.perturbations[node]:
                self.acting[rows, node] = self.perturb(node, perturbation, values[rows], draws)
                if visibility := perturbation.visibility:
                    self.measured[rows, node] = (
                        visibility * self.acting[rows, node] + (1 - visibility) * values[rows]
                    )

    def get_parents(self, node: int) -> IntArray:
        return np.flatnonzero(self.structure.edges[:, node])


class NumericSimulator(Simulator):
    """Standardised numeric variables, some of which may be thresholded into categories."""

    def __init__(self, options, structure, design, rng) -> None:
        super().__init__(options, structure, design, rng)
        strengths, count = StrengthPrior.sample(rng), self.node_count - structure.factor_count
        weights = strengths.sample_weights(structure.edges.shape, rng) * structure.edges
        self._noise_stds = strengths.sample_noise_stds(self.node_count, rng)
        if options.mechanism == "linear":
            self._redraw_within_class(weights, strengths)
        weights[structure.observed_count : count] *= rng.uniform(1, 2)
        factor_scale = sample_log_uniform(0.15, 1.2, rng) / max(structure.factor_count, 1) ** 0.3
        loadings = rng.normal(size=weights[count:].shape)
        loadings[:1] = rng.choice([loadings[:1], rng.uniform(0.5, 1.5, loadings[:1].shape)])
        self._loadings = factor_scale * loadings * structure.edges[count:]
        self._parents = [np.flatnonzero(column[:count]) for column in structure.edges.T]
        style = int(rng.integers(96))
        self._has_inner_noise = options.mechanism == "network" and rng.random() < 0.35
        self._signals = []
        for node, parents in enumerate(self._parents):
            inputs = weights[parents, node]
            if self._has_inner_noise and len(parents):
                inputs = np.append(inputs, max(self._noise_stds[node] * 0.7, 0.2))
            self._signals.append(sample_signal(options.mechanism, inputs, style, rng))
        self._feedback = _sample_feedback(structure.back_edges, weights, rng)
        self._scale_slopes = rng.normal(0, 0.35, weights.shape) * ("heteroscedastic" in options)
        self._drift = self._sample_drift()
        if "categories" in options:
            is_category = rng.random(self.node_count) < rng.uniform(0.1, 0.9)
            is_category &= ~structure.back_edges.any(axis=0) & ~structure.back_edges.any(axis=1)
            is_category[count:] = False
            self.level_counts = rng.choice([2, 2, 3, 4, 5], self.node_count) * is_category
        # By level, parent and child. Ordinal categories keep the order of their levels.
        self._level_effects = rng.normal(size=(5, *weights.shape))
        if rng.random() < 0.5:
            self._level_effects[:] = np.linspace(-1.2, 3.6, 5)[:, None, None] / 1.2
        self._moments: dict[int, tuple[float, float]] = {}
        self._thresholds = np.sort(rng.normal(0, 0.25, (self.node_count, 4)), axis=1)

    def compute_node(self, node: int) -> FloatArray:
        parents = self._parents[node]
        inputs = self.acting[:, parents]
        for column, parent in zip(inputs.T, parents, strict=True):
            if self.level_counts[parent]:
                column[:] = self._level_effects[column.astype(int), parent, node]
        noise = self.noise[:, node]
        if "heteroscedastic" in self.options:
            noise = noise * np.exp(np.clip(inputs @ self._scale_slopes[parents, node], -1.5, 1.5))
        if self._has_inner_noise and len(parents):
            values = self._signals[node](np.column_stack([inputs, noise]))
            values += 0.15 * self._noise_stds[node] * noise
        else:
            values = self._signals[node](inputs) + self._noise_stds[node] * noise
        if len(self._loadings):
            values += self.noise[:, -len(self._loadings) :] @ self._loadings[:, node]
        pilot = values[-_PILOT_ROW_COUNT:]
        mean, std = self._moments.setdefault(node, (pilot.mean(), max(pilot.std(), 1e-6)))
        values = (values - mean) / std + self._drift[self.regime_indices, node]
        if len(sources := np.flatnonzero(self.structure.back_edges[:, node])):
            feedback = self.acting[:, sources]
            if self.options.mechanism != "linear":
                feedback = 2 * np.tanh(feedback / 2)
            values += self.feedback_gain * feedback @ self._feedback[sources, node]
        if level_count := self.level_counts[node]:
            cuts = np.linspace(-1.4, 1.4, level_count + 1)[1:-1]
            return np.searchsorted(cuts + self._thresholds[node, : len(cuts)], values).astype(float)
        return np.clip(values, -1e3, 1e3)

    def _redraw_within_class(self, weights: FloatArray, strengths: StrengthPrior) -> None:
        structure, count = self.structure, self.structure.observed_count
        if structure.back_edges.any() or structure.edges[:, count:].any():
            return
        order = sort_topologically(
            [np.flatnonzero(c).tolist() for c in structure.edges[:count, :count].T]
        )
        block = np.ix_(order, order)
        weights[block], self._noise_stds[order] = sample_linear_system(
            structure.edges[block], strengths, self.rng.random() < 0.8, self.rng
        )
        structure.edges[block] = weights[block] != 0

    def _sample_drift(self) -> FloatArray:
        """Random intercepts that pass to the children, by regime and node."""
        drift = self.rng.standard_normal((len(self.design.regimes) + 1, self.node_count))
        is_structural = "regime_drift" in self.options and self.rng.random() < 0.4
        return drift * sample_log_uniform(0.02, 0.5, self.rng) * is_structural


class KineticSimulator(Simulator):
    """Steady states of gene regulation, as positive levels relative to the maximum."""

    def __init__(self, options, structure, design, rng) -> None:
        super().__init__(options, structure, design, rng)
        edges = structure.edges | structure.back_edges
        self._parents = [np.flatnonzero(column) for column in edges.T]
        self._activations = [sample_activation(len(parents), rng) for parents in self._parents]
        self._noise_std = sample_log_uniform(0.02, 0.25, rng)
        self._protein_lag = rng.uniform(0, 1)  # the part of the noise that children do not see
        self._rates = rng.uniform(0.5, 1, self.node_count)
        self.acting[:] = 0.5

    def compute_node(self, node: int) -> FloatArray:
        level = self._rates[node] * self._activations[node](self.acting[:, self._parents[node]])
        noise = self._noise_std * (1 - self._protein_lag) * np.sqrt(level) * self.noise[:, node]
        return np.maximum(level + noise, 0)

    def perturb(self, node, perturbation, values, draws):
        if perturbation.shift:  # an off-target effect
            return values * np.exp(0.2 * perturbation.shift)
        return values * perturbation.gain

    def run(self) -> SimulatedRows:
        rows, rng = super().run(), self.rng
        draws = rng.standard_normal((3, *rows.values.shape))
        rows.values += self._noise_std * self._protein_lag * np.sqrt(rows.values) * draws[0]
        rows.values *= np.exp(sample_log_uniform(0.02, 0.2, rng) * draws[1])
        rows.values += sample_log_uniform(0.002, 0.04, rng) * draws[2]
        rows.values = np.abs(rows.values) if rng.random() < 0.5 else np.maximum(rows.values, 0)
        return rows


class TableSimulator(Simulator):
    """Categorical variables with conditional probability tables."""

    def __init__(self, options, structure, design, rng) -> None:
        super().__init__(options, structure, design, rng)
        self.level_counts = rng.integers(2, rng.choice([3, 4, 5, 7]), self.node_count)
        self._style = int(rng.integers(4))
        self._sharpness = sample_log_uniform(0.7, 6, rng)

    def compute_node(self, node: int) -> FloatArray:
        parents, rng = self.get_parents(node), self.rng
        style = self._style if self._style < 3 else int(rng.integers(3))
        levels = self.level_counts[parents].tolist()
        table = sample_table(levels, self.level_counts[node], style, self._sharpness, rng)
        uniforms = (self.noise[:, node].argsort().argsort() + 0.5) / self.row_count
        probabilities = table[tuple(self.acting[:, parents].T.astype(int))]
        return sample_categorical(probabilities, uniforms).astype(float)


def _sample_feedback(back_edges: BoolArray, weights: FloatArray, rng) -> FloatArray:
    """Weights of the back edges, about as strong as the others but with a bounded sum."""
    typical = np.clip(np.abs(weights[weights != 0]).mean() if weights.any() else 0.4, 0.15, 0.5)
    feedback = back_edges * typical * rng.uniform(0.5, 1.3, weights.shape)
    feedback /= np.maximum(np.linalg.norm(feedback, axis=0) / 0.7, 1)
    return feedback * sample_signs(rng, weights.shape)
