"""A space-filling first batch."""

import numpy as np
from scipy.spatial.distance import cdist, pdist
from scipy.stats import qmc

from dolab.core.arrays import FloatArray
from dolab.design.optimization.space import SearchSpace

_TRIAL_PAIR_COUNT, _MAX_TRIAL_COUNT = 10**6, 200
_REPULSION_EXPONENT = 8


def build_initial_design(
    space: SearchSpace, count: int, existing: FloatArray, rng: np.random.Generator
) -> FloatArray:
    """Return the most spread of several Latin hypercubes (Morris and Mitchell 1995).

    `existing` are the designs that are already run or pending. If a run may not set everything,
    the runs set consecutive groups of settings in turn.
    """
    setting_count = len(space.settings)

    def compute_energy(designs: FloatArray) -> float:
        for column, setting in zip(designs.T, space.settings, strict=True):
            if setting.choices:
                column[:] = (np.floor(column * len(setting.choices)) + 0.5) / len(setting.choices)
        distances = np.append(pdist(designs), cdist(designs, np.nan_to_num(existing, nan=0.5)))
        return float(np.sum((distances + 0.01) ** -_REPULSION_EXPONENT))

    # Without jitter, later batches would repeat the first one's levels: for one run, the center.
    sampler = qmc.LatinHypercube(setting_count, scramble=len(existing) > 0, rng=rng)
    trial_count = np.clip(
        _TRIAL_PAIR_COUNT // (count * (count + len(existing))), 1, _MAX_TRIAL_COUNT
    )
    designs = min((sampler.random(count) for _ in range(trial_count)), key=compute_energy)
    starts = (len(existing) + np.arange(count)[:, None]) * space.max_target_count
    is_set = (np.arange(setting_count) - starts) % setting_count < space.max_target_count
    return np.where(is_set, designs, np.nan)
