"""An adaptive box around the best run, by the rule of TuRBO (Eriksson et al. 2019)."""

import numpy as np

from dolab.core.arrays import FloatArray

_INITIAL_SIDE, _MIN_SIDE, _MAX_SIDE = 0.8, 2**-7, 1.6
_SUCCESS_TOLERANCE, _MIN_FAILURE_TOLERANCE = 3, 4


def compute_side_length(best_utilities: FloatArray, setting_count: int) -> float:
    """Return the box's side as a fraction of each range, from the best utility after each run.

    It doubles after consecutive runs that improve the best, and halves after consecutive runs that
    do not. `best_utilities` is NaN until a run meets the constraints.
    """
    side, success_count, failure_count = _INITIAL_SIDE, 0, 0
    for is_success in np.diff(best_utilities[~np.isnan(best_utilities)]) > 0:
        success_count = success_count + 1 if is_success else 0
        failure_count = 0 if is_success else failure_count + 1
        if success_count == _SUCCESS_TOLERANCE:
            side, success_count = min(2 * side, _MAX_SIDE), 0
        if failure_count == max(_MIN_FAILURE_TOLERANCE, setting_count):
            side, failure_count = side / 2 if side / 2 >= _MIN_SIDE else _INITIAL_SIDE, 0
    return side
