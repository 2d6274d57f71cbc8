"""Weighted ridge least squares, residualisation and forward selection."""

from collections.abc import Iterator, Sequence

import numpy as np

from dolab.core.arrays import BoolArray, FloatArray

RIDGE_PENALTY = 1e-9  # relative to columns of unit mean square; it only resolves collinearity
RANK_TOLERANCE = 1e-10  # an eigenvalue of a normalised Gram matrix that counts as zero
MIN_ROWS_PER_COLUMN = 10  # in selection by the BIC

_MAX_SELECTED_BLOCK_COUNT = 30


class LeastSquares:
    """Ridge regression on `design` of shape (row_count, column_count), with optional row weights.

    Responses have shape (row_count,) or (row_count, response_count).
    """

    def __init__(self, design: FloatArray, weights: FloatArray | None = None) -> None:
        self.design = design
        self._weights = np.ones(len(design)) if weights is None else weights
        self._weights = self._weights / (self._weights.sum() or 1.0)
        self._gram = (design.T * self._weights) @ design + RIDGE_PENALTY * np.eye(design.shape[1])

    def solve_normal_equations(self, moments: FloatArray) -> FloatArray:
        """Multiply `moments` by the inverse of the design's weighted mean Gram matrix."""
        return np.asarray(np.linalg.solve(self._gram, moments))

    def fit_coefficients(self, responses: FloatArray) -> FloatArray:
        return self.solve_normal_equations(self.design.T @ (responses.T * self._weights).T)

    def residualize(self, responses: FloatArray) -> FloatArray:
        return responses - self.design @ self.fit_coefficients(responses)


def compute_bic_gain(block: FloatArray, fixed: FloatArray, residuals: FloatArray) -> float:
    """Return how much `block` lowers the BIC of `residuals`, which are orthogonal to `fixed`."""
    remaining = LeastSquares(np.hstack([fixed, block])).residualize(residuals)
    after, before = (np.square(values).sum(axis=0) + 1e-300 for values in (remaining, residuals))
    return float(_compute_bic_gains(after / before, block.shape[1], len(residuals)))


def select_blocks_by_bic(
    fixed: FloatArray, blocks: Sequence[FloatArray], responses: FloatArray
) -> list[int]:
    """Return the indices of the `blocks` of columns that forward selection adds to `fixed`.

    All arrays have shape (row_count, any). Each selected block is swept out of the Gram matrix.
    """
    row_count, response_count = responses.shape
    centred = responses - responses.mean(axis=0)
    columns = np.hstack([fixed, *blocks, centred / np.maximum(centred.std(axis=0), 1e-300)])
    gram = _sweep_block(columns.T @ columns / row_count, slice(fixed.shape[1]))
    offsets = np.cumsum([fixed.shape[1], *(block.shape[1] for block in blocks)])
    widths = np.diff(offsets)
    selected: list[int] = []
    for _ in range(min(len(blocks), _MAX_SELECTED_BLOCK_COUNT)):
        residual_variances = gram.diagonal()[-response_count:] + 1e-6
        gains = np.full(len(blocks), -np.inf)
        capacity = row_count / MIN_ROWS_PER_COLUMN - fixed.shape[1] - widths[selected].sum()
        for width in np.unique(widths[(widths > 0) & (widths <= capacity)]):
            candidates = np.flatnonzero(widths == width)
            indices = offsets[candidates, None] + np.arange(width)
            ridge = 100 * RIDGE_PENALTY * np.eye(width)
            block_grams = gram[indices[:, :, None], indices[:, None, :]] + ridge
            moments = gram[indices, -response_count:]
            explained = (moments * np.linalg.solve(block_grams, moments)).sum(axis=1)
            ratios = np.maximum(1 - explained / residual_variances, 1e-12)
            gains[candidates] = _compute_bic_gains(ratios, width, row_count)
        gains[selected] = -np.inf
        if gains[best := int(gains.argmax())] <= 0:
            break
        selected.append(best)
        gram = _sweep_block(gram, slice(offsets[best], offsets[best + 1]))
    return selected


def _compute_bic_gains(variance_ratios: FloatArray, width: int, row_count: int) -> FloatArray:
    """Sum, over the last axis of responses, the gain of `width` columns that leave these ratios."""
    gains = -row_count * np.log(variance_ratios) - width * np.log(row_count)
    return np.asarray(gains.sum(axis=-1))


def _sweep_block(gram: FloatArray, block: slice) -> FloatArray:
    pivot = gram[block, block] + RIDGE_PENALTY * np.eye(len(gram[block]))
    return gram - gram[:, block] @ np.linalg.solve(pivot, gram[block])


def compute_whitening(gram: FloatArray, tolerance: float = RANK_TOLERANCE) -> FloatArray:
    """Return W with W `gram` Wᵀ = I, omitting the eigenvalues of at most `tolerance`."""
    if len(gram) == 1 and gram[0, 0] > tolerance:
        return gram**-0.5
    eigenvalues, eigenvectors = np.linalg.eigh(gram)
    is_kept = eigenvalues > tolerance
    return np.asarray((eigenvectors[:, is_kept] / np.sqrt(eigenvalues[is_kept])).T)


class CandidateBlock:
    """Functions that one `OrthonormalDesign` may add, of shape (function_count, row_count)."""

    def __init__(self, functions: FloatArray) -> None:
        self.functions = _normalize_functions(functions)
        self._gram, self._rank = self.functions @ self.functions.T, 0

    def get_whitening(self, basis: FloatArray) -> FloatArray:
        """Whiten the residuals on `basis`, which must extend the basis of any earlier call."""
        if len(basis) > self._rank:
            projections = self.functions @ basis[self._rank :].T
            self._gram -= projections @ projections.T
            self._whitening, self._rank = compute_whitening(self._gram, 1e-8), len(basis)
        return self._whitening


class OrthonormalDesign:
    """A design that grows by blocks, for repeated residualisation with exact degrees of freedom.

    Every array is transposed: `basis` has shape (rank, row_count) and spans the constant.
    """

    def __init__(self, basis: FloatArray, max_rank: int) -> None:
        self.basis, self._max_rank = basis, max_rank

    @property
    def rank(self) -> int:
        return len(self.basis)

    @property
    def capacity(self) -> int:
        """The number of functions that selection may still add."""
        return max(0, self._max_rank - self.rank)

    def residualize(self, functions: FloatArray, row_mask: BoolArray | None = None) -> FloatArray:
        """Return the residuals of a fit to the rows in `row_mask`, and zero in the other rows."""
        if row_mask is None or row_mask.all():
            fitted: FloatArray = np.dot(functions @ self.basis.T, self.basis)
            return np.subtract(functions, fitted, out=fitted)
        excluded = self.basis[:, ~row_mask]
        whitening = compute_whitening(np.eye(self.rank) - excluded @ excluded.T)
        coefficients = (functions * row_mask) @ self.basis.T @ whitening.T @ whitening
        return np.asarray((functions - coefficients @ self.basis) * row_mask)

    def compute_leverage_correction(self) -> FloatArray:
        """Return 1 / √(1 - leverage) for each row, which undoes the shrinkage of its residual."""
        leverage = np.einsum("fr,fr->r", self.basis, self.basis)
        return np.asarray(np.maximum(1 - leverage, 1e-4) ** -0.5)

    def add_functions(self, functions: FloatArray) -> None:
        """Add an orthonormal basis of the part of `functions` outside the design."""
        residuals = self.residualize(_normalize_functions(functions))
        self.basis = np.vstack([self.basis, compute_whitening(residuals @ residuals.T) @ residuals])

    def select_nested_blocks(
        self,
        responses: FloatArray,
        sequences: list[Iterator[CandidateBlock]],
        significance_level: float,
    ) -> None:
        """Add the next block of each sequence in turn, while its blocks pass an F-test."""
        from scipy.special import fdtrc

        residuals = self.residualize(responses)
        while sequences:
            sequence = sequences.pop(0)
            candidate = next(sequence, None)
            if candidate is None or len(block := candidate.functions) > self.capacity:
                continue
            # Most blocks fail, so the test uses Gram matrices and residualises no block.
            whitening = candidate.get_whitening(self.basis)
            if not (block_rank := len(whitening)):
                continue
            explained = np.square(residuals @ block.T @ whitening.T).sum()
            unexplained = max(np.vdot(residuals, residuals) - explained, RANK_TOLERANCE)
            degrees_of_freedom = block.shape[1] - self.rank - block_rank
            f_statistic = (explained / block_rank) / (unexplained / degrees_of_freedom)
            dimensions = block_rank * len(residuals), degrees_of_freedom * len(residuals)
            if fdtrc(*dimensions, f_statistic) < significance_level:
                self.add_functions(block)
                residuals = self.residualize(residuals)
                sequences.append(sequence)


def _normalize_functions(functions: FloatArray) -> FloatArray:
    """Centre each row, and scale it to unit norm."""
    centred = functions - functions.mean(axis=1, keepdims=True)
    centred *= 1 / np.maximum(np.sqrt(np.vecdot(centred, centred))[:, None], RANK_TOLERANCE)
    return np.asarray(centred)
