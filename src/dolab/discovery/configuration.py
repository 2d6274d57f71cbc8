"""The constants of `learn`. None was fitted to a real data set.

The calibration model was trained with the values in the first three groups, so changing one of
them requires `make train`. Constants that belong to one textbook method stay beside it.
"""

# Limits on the cost of the evidence

MAX_NONLINEAR_ROW_COUNT = 10_000  # rows that the additive model and the networks read
MAX_SPLINE_COLUMN_COUNT = 1_000  # of all variables together
MAX_SPLINE_CELL_COUNT = 25_000_000  # rows times spline columns
MAX_TERM_COUNT = 40  # in one variable's mechanism, during a search
MAX_CANDIDATE_COUNT = 12  # parents that the stratified regressions and the networks consider
MAX_FACTOR_COUNT = 5  # pervasive latent factors
MAX_STRUCTURAL_VARIABLE_COUNT = 250  # of the structural equation models, whose cost is cubic
MAX_AUTO_EXACT_VARIABLE_COUNT = 10  # up to which method="auto" sums over all DAGs
EVIDENCE_SEED = 0x646F6C61  # searches and networks are deterministic functions of the data

# Smallest samples for a statistic

MIN_ROWS_FOR_VARIANCE = 10  # a smaller regime is compared by its means only
MIN_ROWS_FOR_SHAPE = 30  # for skew, outliers, or slopes of a regime's own

# Priors of the Bayesian scores. Penalties are -2 log prior odds.

SIGNIFICANT_Z = 3.3  # a two-sided level of 0.001
INITIAL_SLOPE_VARIANCE = 0.5  # of a standardised slope, over the noise variance
SLOPE_VARIANCE_RANGE = 0.25, 8.0  # of its empirical Bayes estimate
SHIFT_VARIANCE_RATIO = 4.0  # the prior variance of a regime shift, over that of a slope
SPLINE_PENALTY = 4.0  # of the smoothest block of splines; each rougher block has more
SPLINE_COLUMN_DISCOUNT = 2.0  # a spline coefficient has about 1/e of a slope's prior variance
PRODUCT_PENALTY = 4.0  # in addition to that of the product's edges
DRIFT_PRIOR_ODDS = 1 / 20  # that a variable has a random intercept in each regime

# The result

DEFAULT_MAX_CELL_COUNT = 25_000_000  # rows times variables; a larger study is sampled
MIN_SAMPLED_PROBABILITY = 0.01  # a less likely edge is in no sampled graph
MIN_LISTED_PROBABILITY = 0.2  # of a pair in `edges`, and of a latent confounder in a sampled graph
MIN_DIRECTION_FRACTION = 0.8  # of an edge's probability, for one direction to count as settled
