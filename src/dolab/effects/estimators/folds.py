"""The splits of cross-fitting: each fold is predicted by models fitted to the others."""

from collections.abc import Callable, Iterable

import numpy as np

from dolab.core.arrays import IntArray
from dolab.core.progress import track_progress
from dolab.core.workers import WorkerPool
from dolab.effects.estimators.data import Columns
from dolab.effects.estimators.learners import DEFAULT_LEARNERS, FitOptions
from dolab.effects.estimators.task import EstimationContext

_FOLD_COUNT = 4  # five are slower and no more accurate; three add error with boosting
_MAX_TRAINING_ROW_COUNT = 100_000  # the error of a nuisance model matters only at second order


class CrossFittingFolds:
    """`splits` has each fold's training and test rows, as indices into `columns`.

    The default learners have few parameters, so that sample splitting would only add noise. With
    them there is one split, `is_in_sample`, unless the rows are too many.
    """

    def __init__(
        self,
        context: EstimationContext,
        rows: IntArray,
        names: Iterable[str],
        groups: tuple[str, ...],
    ) -> None:
        data, self._learners, self.groups = context.data, context.learners, groups
        self.row_count, self.columns = len(rows), data.get_columns(names, rows)
        self._worker_count = context.worker_count
        self._weights = data.get_weights(rows)
        is_large = len(rows) > 2 * _MAX_TRAINING_ROW_COUNT
        self.is_in_sample = self._learners == DEFAULT_LEARNERS and (bool(groups) or not is_large)
        if self.is_in_sample:
            self.splits = [(np.arange(len(rows)),) * 2]
            return
        rng, fold_count = np.random.default_rng(context.seed), 2 if is_large else _FOLD_COUNT
        # A group's effect is estimated from its rows in the other folds.
        units = np.arange(len(rows)) if groups else data.get_unit_indices(rows)
        folds = rng.permutation(units.max() + 1)[units] % fold_count
        order = rng.permutation(len(rows))
        self.splits = [
            (order[folds[order] != fold][:_MAX_TRAINING_ROW_COUNT], np.flatnonzero(folds == fold))
            for fold in np.unique(folds)
        ]

    def get_fit_options(self, train: IntArray) -> FitOptions:
        weights = None if self._weights is None else self._weights[train]
        return FitOptions(self._learners, self.groups, weights)

    def map_splits[Fit](self, fit_split: Callable[[IntArray, IntArray], Fit]) -> list[Fit]:
        """Return `fit_split` of each split's training and test rows, on the workers' threads."""
        fits, split_count = [], len(self.splits)
        with (
            WorkerPool(self._worker_count if split_count > 1 else 1) as pool,
            track_progress("Fitting", split_count) as advance,
        ):
            for fit in pool.map_locally(lambda split: fit_split(*split), self.splits):
                fits.append(fit)
                advance(1)
        return fits

    def take_rows(
        self, rows: IntArray, names: Iterable[str], columns: Columns | None = None
    ) -> Columns:
        selection = slice(None) if self.is_in_sample else rows  # a view, not a copy
        return {name: (columns or self.columns)[name][selection] for name in names}
