"""The trust region's side follows the successes and failures of the runs."""

import numpy as np
import pytest

from dolab.design.optimization.trust_region import compute_side_length


@pytest.mark.parametrize(
    ("best_utilities", "setting_count", "expected"),
    [
        ([], 2, 0.8),
        ([0, 1, 2, 2, 3], 2, 0.8),
        (range(10), 2, 1.6),
        ([0] * 5, 2, 0.4),
        ([0] * 5, 6, 0.8),
        ([np.nan] * 9 + [0], 2, 0.8),
        ([0] * 29, 2, 0.8),
    ],
)
def test_the_side_doubles_halves_and_restarts(best_utilities, setting_count, expected):
    assert compute_side_length(np.array(best_utilities, float), setting_count) == expected
