"""The posterior over the objective: function networks and direct models, weighted by validation."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, stdtrit

from dolab.core.arrays import FloatArray
from dolab.core.stopping import raise_if_cancelled
from dolab.design.optimization.network import PATH_COUNT, FunctionNetwork, MechanismSampler
from dolab.design.optimization.objective import Objective
from dolab.design.optimization.observations import Observations
from dolab.design.optimization.space import SearchSpace
from dolab.design.optimization.structure import StructureSampler
from dolab.discovery.posterior import Posterior

FINAL_DRAW_COUNT = 16

_SEARCH_DRAW_COUNT = 2
_NETWORK_COUNT, _DIRECT_COUNT, _GRAPH_COUNT = 8, 4, 2
_PRIOR_NETWORK_LOG_ODDS = 1.5
_VALIDATION_TEMPERATURE = 2.0  # leave-one-out scores are correlated, so they overstate evidence
_MIN_WEIGHT = 0.02
_MAX_VALIDATION_ROW_COUNT = 64
_MAX_DESIGN_COUNT = 100
_DRAWS_PER_CHUNK = 256
_PATH_SIGNS = np.resize([1.0, -1.0], (PATH_COUNT, 1))  # equal within each antithetic pair


@dataclass(frozen=True)
class Prediction:
    """Posterior samples at some designs. Each array has shape (sample_count, design_count).

    `utilities` are to be maximized: the signed `values` where the constraints hold, and elsewhere
    less than any observed value. They are in units of the objective's observed deviation.
    """

    means: dict[str, FloatArray]
    values: FloatArray
    is_feasible: np.ndarray
    utilities: FloatArray


class Surrogate:
    """Weighted posterior samples of the goal's means, as functions of the design.

    Each variable's hyperparameters come from `chain_count` independent Markov chains.

    Attributes
    ----------
    weights
        Shape (sample_count,).
    network_weight
        The total weight of the samples that go through intermediate variables.
    scale
        The standard deviation of the objective over the rows.
    """

    def __init__(
        self,
        posterior: Posterior,
        space: SearchSpace,
        objective: Objective,
        rng: np.random.Generator,
        chain_count: int = 1,
    ) -> None:
        self.space, self.objective = space, objective
        self.observations = observations = Observations(posterior.study, space.settings)
        self._goals = posterior.study.get_indices(objective.variables)
        self.deviations = dict(
            zip(objective.variables, observations.deviations[self._goals].tolist(), strict=True)
        )
        columns = observations.get_columns(objective.variables)
        self.row_values = objective.compute_values(columns, self.deviations)
        self.scale = float(np.nanstd(self.row_values)) or 1.0
        self._min_utility = np.nanmin(objective.sign * self.row_values) / self.scale

        structures = StructureSampler(posterior, observations, space, objective)
        graph_count = max(_GRAPH_COUNT, chain_count)
        graph_indices = rng.integers(len(posterior.models), size=graph_count).tolist()

        def sample_networks(count: int, is_direct: bool) -> list[FunctionNetwork]:
            samplers = [MechanismSampler(observations, rng) for _ in range(chain_count)]
            networks = []
            choices = [structures.build_structure(index, is_direct) for index in graph_indices]
            for index in range(count):
                raise_if_cancelled()
                structure, seed = choices[index % graph_count], int(rng.integers(2**32))
                sampler = samplers[index % chain_count]
                networks.append(FunctionNetwork(structure, self._goals, sampler, seed))
            return networks

        network_count = _NETWORK_COUNT if structures.intermediates else 0
        networks = sample_networks(network_count, is_direct=False)
        direct = sample_networks(_NETWORK_COUNT + _DIRECT_COUNT - network_count, is_direct=True)
        self.network_weight = self._weigh_networks(networks, direct) if networks else 0.0
        self._networks = networks + direct
        weights = [self.network_weight / len(networks) for _ in networks]
        weights += [(1 - self.network_weight) / len(direct) for _ in direct]
        self.weights = np.repeat(weights, PATH_COUNT) / PATH_COUNT

    def predict(self, designs: FloatArray) -> Prediction:
        """Return samples of the means under `designs`, for a search."""
        return self._build_prediction(designs, _SEARCH_DRAW_COUNT, 0.0)

    def estimate(self, designs: FloatArray, draw_count: int = FINAL_DRAW_COUNT) -> Prediction:
        """Return samples of the means for an interval, averaged over `draw_count` noise draws.

        Residual variance is pure error plus lack of fit, such as variation finer than the spacing
        of the runs. Only replicates identify the split. Without them it keeps its uniform prior, so
        half of that variance is expected to be error in the mean.
        """
        return self._build_prediction(designs, draw_count, self.observations.is_unreplicated / 2)

    def _build_prediction(
        self, designs: FloatArray, draw_count: int, misfit_fraction: float
    ) -> Prediction:
        def sample_means(network: FunctionNetwork, actions: FloatArray) -> FloatArray:
            draws = network.simulate_goals(actions, draw_count)
            means: FloatArray = draws.mean(axis=2)
            for index, goal in enumerate(self._goals) if misfit_fraction else ():
                if goal not in self.observations.settings:
                    variances = draws[index].var(axis=1) + network.get_noise_deviation(goal) ** 2
                    means[index] += _PATH_SIGNS * np.sqrt(misfit_fraction * variances)
            return means

        actions, objective = self.space.decode_designs(designs), self.objective
        chunks = np.array_split(actions, -(-len(actions) * draw_count // _DRAWS_PER_CHUNK))
        samples = np.block([[sample_means(n, chunk) for chunk in chunks] for n in self._networks])
        means = dict(zip(objective.variables, samples, strict=True))
        values = objective.compute_values(means, self.deviations)
        violations = objective.compute_violations(means, self.deviations)
        utilities = objective.sign * values / self.scale
        penalized = np.minimum(utilities, self._min_utility) - violations
        is_feasible = violations == 0
        return Prediction(means, values, is_feasible, np.where(is_feasible, utilities, penalized))

    def summarize_samples(self, samples: FloatArray) -> FloatArray:
        """Return shape (3, design_count): the posterior mean, and the ends of its 95% interval.

        The quantile is Student's, as the variance is estimated from a few hyperparameter samples.
        """
        mean = self.weights @ samples
        deviation = np.sqrt(self.weights @ np.square(samples - mean))
        radius = stdtrit(_NETWORK_COUNT - 1, 0.975) * deviation
        return np.array([mean, mean - radius, mean + radius])

    def summarize_values(self, prediction: Prediction) -> FloatArray:
        """Return `summarize_samples` of the objective. A distance is never negative."""
        estimates = self.summarize_samples(prediction.values)
        return estimates.clip(0) if self.objective.target_values else estimates

    def list_observed_designs(self) -> FloatArray:
        """Return the allowed designs nearest to the rows, the best observed first."""
        observations, space = self.observations, self.space
        columns = []
        for (index, setting), is_optional in zip(
            observations.settings.items(), space.is_optional, strict=True
        ):
            values = observations.values[:, index]
            changes = values - observations.get_natural_values(index).mean()
            positions = setting.locate_values(np.nan_to_num(changes if setting.is_soft else values))
            is_unset = is_optional & ~observations.is_targeted[:, index]
            columns.append(np.where(is_unset, -1, positions))
        designs = np.array(columns).T[np.argsort(-self.objective.sign * self.row_values)]
        first_indices = np.sort(np.unique(designs, axis=0, return_index=True)[1])
        designs = designs[first_indices[:_MAX_DESIGN_COUNT]]
        return np.where(designs < 0, np.nan, designs)

    def _weigh_networks(
        self, networks: list[FunctionNetwork], direct: list[FunctionNetwork]
    ) -> float:
        """Compare the leave-one-out predictions of the goals from the settings alone."""
        observations, settings = self.observations, list(self.observations.settings)
        is_usable = ~np.isnan(observations.values[:, settings + self._goals]).any(axis=1)
        is_usable &= ~np.delete(observations.is_targeted, settings, axis=1).any(axis=1)
        is_experiment = observations.is_targeted.any(axis=1)
        rows = np.flatnonzero(is_usable & is_experiment)[-_MAX_VALIDATION_ROW_COUNT:]
        log_odds = _PRIOR_NETWORK_LOG_ODDS
        if len(rows):
            is_given = observations.is_targeted[np.ix_(rows, settings)] | ~self.space.is_optional
            offsets = observations.values[np.ix_(rows, settings)] * is_given
            actions = np.stack([~is_given, offsets], axis=2)
            for sign, group in (1, networks), (-1, direct):
                draws = np.array([n.simulate_goals(actions, 4, rows) for n in group])
                noise = [[n.get_noise_deviation(goal) ** 2 for goal in self._goals] for n in group]
                variances = draws.var(axis=(0, 2, 3)) + np.mean(noise, axis=0)[:, None]
                errors = observations.values[np.ix_(rows, self._goals)].T - draws.mean(
                    axis=(0, 2, 3)
                )
                # Student's t with 4 degrees of freedom, so that no single row decides.
                deviances = np.log(variances) + 5 * np.log1p(np.square(errors) / variances / 4)
                is_scored = ~np.isin(self._goals, settings)
                log_odds -= sign * deviances[is_scored].sum() / 2 / _VALIDATION_TEMPERATURE
        return float(np.clip(expit(log_odds), _MIN_WEIGHT, 1 - _MIN_WEIGHT))
