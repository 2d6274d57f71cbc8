"""Bayesian optimization with BoTorch: log expected improvement on one Gaussian process.

Each run sets every setting, and enters the model as the mean of its rows.
"""

import numpy as np
import pandas as pd
import torch
from botorch.acquisition import PosteriorMean, qLogExpectedImprovement
from botorch.acquisition.objective import GenericMCObjective, ScalarizedPosteriorTransform
from botorch.fit import fit_gpytorch_mll
from botorch.models import SingleTaskGP
from botorch.models.transforms import Normalize
from botorch.optim import optimize_acqf
from botorch.sampling import SobolQMCNormalSampler
from gpytorch.mlls import ExactMarginalLogLikelihood

from benchmarks.optimization_systems import BATCH_SIZE, OUTCOME, RUN_COUNT, System

_SEARCH_OPTIONS = {"num_restarts": 10, "raw_samples": 512, "options": {"maxiter": 200}}
_SAMPLE_COUNT = 256
_REQUIRED_FEASIBILITY = 0.9


class BaselineModel:
    """A fitted `SingleTaskGP` of the outcome, and of each bounded variable that is no setting."""

    def __init__(self, system: System, rows: pd.DataFrame) -> None:
        self._names, bounds = list(system.ranges), system.upper_bounds
        outputs = [OUTCOME, *(name for name in bounds if name not in system.ranges)]
        self._limits = [bounds[name] for name in outputs[1:]]
        ranges = [(lo, min(hi, bounds.get(name, hi))) for name, (lo, hi) in system.ranges.items()]
        self._bounds = torch.tensor(ranges, dtype=torch.double).T
        x, y = (torch.tensor(rows[names].to_numpy().copy()) for names in (self._names, outputs))
        self._points = x.clamp(*self._bounds)
        self._model = SingleTaskGP(x, y, input_transform=Normalize(x.shape[1], bounds=self._bounds))
        fit_gpytorch_mll(ExactMarginalLogLikelihood(self._model.likelihood, self._model))

    def suggest_batch(self) -> list[dict[str, float]]:
        constraints = [
            lambda samples, index=index, limit=limit: samples[..., index] - limit
            for index, limit in enumerate(self._limits, 1)
        ]
        acquisition = qLogExpectedImprovement(
            self._model,
            self._select_best(self._points)[1],
            sampler=SobolQMCNormalSampler(torch.Size([_SAMPLE_COUNT])),
            objective=GenericMCObjective(lambda samples, **_: samples[..., 0]),
            constraints=constraints or None,
        )
        batch = optimize_acqf(acquisition, self._bounds, BATCH_SIZE, **_SEARCH_OPTIONS)[0]
        return [dict(zip(self._names, point, strict=True)) for point in batch.tolist()]

    def recommend_settings(self) -> dict[str, float]:
        """Return the best of the rows' settings and the maximizer of the posterior mean."""
        weights = torch.eye(1 + len(self._limits), dtype=torch.double)[0]
        acquisition = PosteriorMean(self._model, ScalarizedPosteriorTransform(weights))
        maximizer = optimize_acqf(acquisition, self._bounds, 1, **_SEARCH_OPTIONS)[0]
        point = self._select_best(torch.cat([self._points, maximizer]))[0]
        return dict(zip(self._names, point.tolist(), strict=True))

    @torch.no_grad()
    def _select_best(self, points: torch.Tensor) -> tuple[torch.Tensor, float]:
        """Return the probably feasible point with the highest posterior mean, and that mean."""
        posterior = self._model.posterior(points)
        means, deviations = posterior.mean, posterior.variance.sqrt()
        scores = (torch.tensor(self._limits) - means[:, 1:]) / deviations[:, 1:]
        feasibility = torch.special.ndtr(scores).prod(dim=1).clamp(max=_REQUIRED_FEASIBILITY)
        index = means[:, 0].where(feasibility == feasibility.max(), -torch.inf).argmax()
        return points[index], float(means[index, 0])


def run_baseline(system: System, seed: int) -> list[dict[str, float]]:
    """Return the recommended settings after `RUN_COUNT` runs, and after twice as many."""
    torch.manual_seed(seed)
    rng, settings = np.random.default_rng(seed), []
    rows = system.sample_initial_rows(rng)
    model = BaselineModel(system, rows)
    for _ in range(2):
        for _ in range(RUN_COUNT // BATCH_SIZE):
            runs = [
                system.sample_rows(system.rows_per_run, do, rng) for do in model.suggest_batch()
            ]
            rows = pd.concat([rows, pd.DataFrame([run.mean() for run in runs])])
            model = BaselineModel(system, rows)
        settings.append(model.recommend_settings())
    return settings
