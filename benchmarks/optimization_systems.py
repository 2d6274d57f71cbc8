"""Systems with an outcome to maximize: random processes, and published benchmarks.

The published equations are those of Aglietti et al. (2020, 2023) and Sussex et al. (2023). Outcomes
that they minimize are negated.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy.special import expit
from scipy.stats import truncnorm

# Called as node(name, natural values): records the variable, and returns it or its setting.
type Node = Callable[[str, np.ndarray], np.ndarray]
type Equations = Callable[[Node, np.random.Generator, int], None]

OUTCOME = "y"
RUN_COUNT, BATCH_SIZE = 16, 4


@dataclass(frozen=True)
class System:
    """`optimum` is the highest mean outcome among settings whose means are below `upper_bounds`."""

    equations: Equations
    ranges: Mapping[str, tuple[float, float]]
    optimum: float
    observation_count: int = 0
    rows_per_run: int = 1
    upper_bounds: Mapping[str, float] = field(default_factory=dict)

    def sample_rows(self, count: int, do: Mapping, rng: np.random.Generator) -> pd.DataFrame:
        columns = {}

        def record_node(name: str, natural: np.ndarray) -> np.ndarray:
            columns[name] = np.full(count, do[name], float) if name in do else natural
            return columns[name]

        self.equations(record_node, rng, count)
        return pd.DataFrame(columns)

    def sample_initial_rows(self, rng: np.random.Generator) -> pd.DataFrame:
        """Return observational rows or, for a function network, 2 (size + 1) random runs."""
        return self.sample_rows(self.observation_count or 2 * len(self.ranges) + 2, {}, rng)

    def compute_means(self, do: Mapping) -> pd.Series:
        return self.sample_rows(40_000, do, np.random.default_rng(0)).mean()


def build_random_process(seed: int, kind: str) -> System:
    """Return 4 to 12 settings, a third irrelevant, that act through 3 intermediates.

    Each intermediate is a saturating function of its settings, with a product term. The outcome
    peaks at 1 where they have the values of a random interior point. `kind` is "sensors";
    "no sensors", where they are not measured; or "confounded", where a hidden variable also moves
    the baseline's settings, one intermediate and the outcome.
    """
    rng = np.random.default_rng([18, seed])
    setting_count = int(rng.integers(4, 13))
    relevant = rng.permutation(setting_count)[: max(3, round(setting_count * 2 / 3))]
    weights = np.zeros((3, setting_count))
    for rank, index in enumerate(relevant):
        weights[rank % 3, index] = rng.choice([-1, 1]) * rng.uniform(0.6, 1.4)
    weights[np.arange(3), rng.permutation(relevant)[:3]] += rng.uniform(-0.4, 0.4, 3)
    pairs = np.array([rng.choice(relevant, 2, replace=False) for _ in range(3)])
    products, best = rng.uniform(-0.6, 0.6, 3), rng.uniform(-0.7, 0.7, (setting_count, 1))
    center, loadings = rng.uniform(-0.5, 0.5, setting_count), rng.normal(0, 0.1, setting_count)
    mixing = np.eye(3) + rng.uniform(-0.3, 0.3, (3, 3))

    def compute_intermediates(x: np.ndarray) -> np.ndarray:
        return 2 * np.tanh((weights @ x + products[:, None] * x[pairs].prod(axis=1)) / 2)

    def run_equations(node: Node, rng: np.random.Generator, count: int) -> None:
        hidden = rng.standard_normal(count) * (kind == "confounded")
        natural = center + 0.15 * rng.standard_normal((count, setting_count))
        natural += np.outer(hidden, loadings)
        x = np.array([node(f"x{index}", column) for index, column in enumerate(natural.T)])
        sensors = compute_intermediates(x) + 0.03 * rng.standard_normal((3, count))
        for index in range(3 * (kind != "no sensors")):  # the hidden variable biases one sensor
            node(f"s{index}", sensors[index] + 0.1 * hidden * (index == 0))
        squares = np.square(mixing @ (sensors - compute_intermediates(best))).sum(axis=0)
        node(OUTCOME, np.exp(-squares / 3) + 0.05 * hidden + 0.02 * rng.standard_normal(count))

    return System(run_equations, {f"x{i}": (-1.0, 1.0) for i in range(setting_count)}, 1.0, 30)


def _run_toy_graph(node: Node, rng: np.random.Generator, count: int) -> None:
    noise = rng.standard_normal((3, count))
    z = node("z", np.exp(-node("x", noise[0])) + noise[1])
    node(OUTCOME, -(np.cos(z) - np.exp(-z / 20) + noise[2]))


def _run_complete_graph(node: Node, rng: np.random.Generator, count: int) -> None:
    u1, u2, *noise = rng.standard_normal((9, count))
    a = node("a", node("f", noise[0]) ** 2 + u1 + noise[1])
    c = node("c", np.exp(-node("b", u2 + noise[2])) + noise[3])
    d = node("d", np.exp(-c) / 10 + noise[4])
    e = node("e", np.cos(a) + c / 10 + noise[5])
    node(OUTCOME, -(np.cos(d) - d / 5 + np.sin(e) - e / 4 + u1 + np.exp(-u2) + noise[6]))


def _run_synthetic_2(node: Node, rng: np.random.Generator, count: int) -> None:
    noise = rng.standard_normal((6, count))
    c = node("c", np.exp(-node("a", noise[0])) / 5 + noise[2])
    d = node("d", np.cos(node("b", noise[1])) + c / 10 + noise[3])
    e = node("e", np.exp(-c) / 10 + noise[4])
    node(OUTCOME, -(np.cos(d) - d / 5 + np.sin(e) - e / 4 + noise[5]))


def _run_psa(node: Node, rng: np.random.Generator, count: int) -> None:
    age = node("age", rng.uniform(55, 75, count))
    bmi = node("bmi", rng.normal(27 - 0.01 * age, 0.7))
    _run_treatment(node, rng, age, bmi, expit(-13 + 0.1 * age + 0.2 * bmi))


def _run_health(node: Node, rng: np.random.Generator, count: int) -> None:
    age = node("age", rng.uniform(55, 75, count))
    bmr = node("bmr", truncnorm.rvs(-1, 2, 1500, 10, count, random_state=rng))
    calories = node("calories", rng.uniform(-100, 100, count))
    height = node("height", truncnorm.rvs(-0.5, 0.5, 175, 10, count, random_state=rng))
    # Not recorded, because `learn` rejects a column that is an exact linear function of others.
    weight = (bmr + 6.8 * age - 5 * height) / 13.7 + calories * 150 / 7716
    _run_treatment(node, rng, age, node("bmi", weight / (height / 100) ** 2), rng.random(count))


def _run_treatment(
    node: Node, rng: np.random.Generator, age: np.ndarray, bmi: np.ndarray, statin: np.ndarray
) -> None:
    """Run the equations that PSA and Health share. `statin` is that variable's natural value."""
    aspirin = node("aspirin", expit(-8 + 0.1 * age + 0.03 * bmi))
    statin = node("statin", statin)
    cancer = node("cancer", expit(2.2 - 0.05 * age + 0.01 * bmi - 0.04 * statin + 0.02 * aspirin))
    mean = 6.8 + 0.04 * age - 0.15 * bmi - 0.6 * statin + 0.55 * aspirin + cancer
    node(OUTCOME, -rng.normal(mean, 0.4))


def _build_function_network(
    function: Callable[[np.ndarray], list], size: int, bounds: tuple[float, float], optimum: float
) -> System:
    """`function` maps the actions to all nodes, the outcome last. The first rows are uniform."""

    def run_equations(node: Node, rng: np.random.Generator, count: int) -> None:
        actions = np.array([node(f"a{i}", rng.uniform(*bounds, count)) for i in range(size)])
        *intermediates, outcome = function(actions)
        for index, values in enumerate(intermediates):
            node(f"n{index}", values)
        node(OUTCOME, outcome)

    return System(run_equations, {f"a{i}": bounds for i in range(size)}, optimum)


def _compute_dropwave(a: np.ndarray) -> list:
    norm = np.hypot(*a)
    return [norm, (1 + np.cos(12 * norm)) / (2 + 0.5 * norm**2)]


def _compute_alpine(a: np.ndarray) -> list:
    return list(-np.cumprod(np.sqrt(a) * np.sin(a), axis=0))


def _compute_rosenbrock(a: np.ndarray) -> list:
    return list(np.cumsum(-100 * (a[1:] - a[:-1] ** 2) ** 2 - (1 - a[:-1]) ** 2, axis=0))


def _compute_ackley(a: np.ndarray) -> list:
    squares, cosines = np.mean(a**2, axis=0), np.mean(np.cos(2 * np.pi * a), axis=0)
    return [squares, cosines, 20 * np.exp(-0.2 * np.sqrt(squares)) + np.exp(cosines) - 20 - np.e]


PUBLISHED_SYSTEMS = {
    "ToyGraph": System(_run_toy_graph, {"x": (-5, 5), "z": (-5, 20)}, 2.172, 100, 10),
    "CompleteGraph": System(
        _run_complete_graph, {"b": (-5, 4), "d": (-5, 5), "e": (-6, 3)}, 3.48, 100, 10
    ),
    "PSA": System(_run_psa, {"aspirin": (0, 1), "statin": (0, 1)}, -5.155, 100, 10),
    "Dropwave": _build_function_network(_compute_dropwave, 2, (-5.12, 5.12), 1.0),
    "Alpine2": _build_function_network(_compute_alpine, 6, (0, 10), 381.1),
    "Rosenbrock": _build_function_network(_compute_rosenbrock, 5, (-2, 2), 0.0),
    "Ackley": _build_function_network(_compute_ackley, 6, (-2, 2), 0.0),
    "Synthetic 1": System(
        _run_toy_graph, {"x": (-3, 2), "z": (-1, 1)}, 0.625, 100, 100, {"x": 1, "z": 1}
    ),
    # The optimum sets a to -ln 50 and e to -1, and leaves d unset.
    "Synthetic 2": System(
        _run_synthetic_2,
        {"a": (-5, 5), "d": (-1, 1), "e": (-1, 1)},
        0.944,
        100,
        100,
        dict.fromkeys("cde", 10),
    ),
    "Health": System(
        _run_health,
        {"calories": (-400, 400), "aspirin": (0, 1), "statin": (0, 1)},
        -5.355,
        100,
        10,
        {"bmi": 25},
    ),
}

PROCESS_KINDS = "sensors", "no sensors", "confounded"


def build_system(name: str, seed: int) -> System:
    """Return a published system, or a random process of the kind `name`."""
    return build_random_process(seed, name) if name in PROCESS_KINDS else PUBLISHED_SYSTEMS[name]
