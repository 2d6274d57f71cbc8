"""Simulated tables of awkward kinds, and questions beyond the average effect, with true answers.

Each function takes a random generator and returns a `Replicate`. Its `oracle` is the value of a
correctly specified estimator on the same rows.
"""

from functools import cache, partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from scipy.special import expit

import dolab
from dolab.effects.effect import Estimate
from dolab.models.syntax import parse_policies

_ROW_COUNT = 1000
_BACK_DOOR = "Z -> X -> Y; Z -> Y"
_INSTRUMENTED = "I -> X -> Y; X <-> Y; Z -> I; Z -> X; Z -> Y"
_CONTRAST = "X = 1", "X = 0"


class Replicate(NamedTuple):
    estimate: Estimate
    truth: float
    oracle: float


def fit_coefficients(y, *columns, weights=1.0):
    """Return the least-squares coefficients of `columns`, then the intercept."""
    scale = np.sqrt(weights) * np.ones(len(y))
    design = np.column_stack([*columns, np.ones(len(y))])
    return np.linalg.lstsq(design * scale[:, None], y * scale)[0]


def sample_confounded(rng, row_count=_ROW_COUNT):
    """The effect of X is 1 + Z, and the mean of Y without it is 3."""
    z, noise = rng.normal(size=(2, row_count))
    x = (rng.random(row_count) < expit(z - 0.5)) * 1
    return pd.DataFrame({"Z": z, "X": x, "Y": 3 + x * (1 + z) + z + noise})


def _fit_individual_effects(frame, weights=1.0):
    slope, modifier, *_ = fit_coefficients(
        frame.Y, frame.X, frame.X * frame.Z, frame.Z, weights=weights
    )
    return slope + modifier * frame.Z


@cache
def _integrate_effect(population):
    z = np.linspace(-8, 8, 4001)
    e = expit(z - 0.5)
    tilt = {"treated": e, "untreated": 1 - e, "overlap": e * (1 - e), "range": z >= 0.5}[population]
    return np.average(1 + z, weights=tilt * np.exp(-z * z / 2))


def simulate_response_surface(rng):
    a, b, c = rng.uniform(-1, 1, (3, 30))
    y = 85 + 3 * a - 2 * b - 12 * a * a - 8 * b * b - 2 * c * c + 4 * a * b + rng.normal(size=30)
    frame = pd.DataFrame({"a": a, "b": b, "c": c, "y": y})
    effect = dolab.estimate("a -> y; b -> y; c -> y", frame, "y", "a = 0; b = 0; c = 0")
    return Replicate(effect[0], 85, fit_coefficients(y, a, b, a * a, b * b, c * c, a * b)[-1])


def simulate_small_trial(rng):
    frame = pd.DataFrame(rng.normal(size=(40, 3)), columns=[*"ABC"])
    frame["X"] = rng.permutation(40) % 2
    frame["Y"] = frame.X + frame.A + 0.5 * frame.B + 0.3 * frame.A**2 + rng.normal(size=40)
    effect = dolab.estimate("A -> Y; B -> Y; C -> Y; X -> Y", frame, "Y", *_CONTRAST)
    oracle = fit_coefficients(frame.Y, frame.X, frame.A, frame.B, frame.A**2)[0]
    return Replicate(effect[0], 1, oracle)


def simulate_small_observational_sample(rng):
    frame = sample_confounded(rng, 80)
    effect = dolab.estimate(_BACK_DOOR, frame, "Y", *_CONTRAST)
    return Replicate(effect[0], 1, _fit_individual_effects(frame).mean())


def simulate_group_codes(rng):
    site, offsets = rng.integers(100, size=_ROW_COUNT), rng.normal(size=100)
    x = (rng.random(_ROW_COUNT) < expit(offsets[site])) * 1
    frame = pd.DataFrame({"Z": site, "X": x, "Y": 2 * offsets[site] + rng.normal(size=_ROW_COUNT)})
    within = frame[["X", "Y"]] - frame.groupby("Z").transform("mean")
    effect = dolab.estimate(_BACK_DOOR, frame, "Y", *_CONTRAST)
    return Replicate(effect[0], 0, fit_coefficients(within.Y, within.X)[0])


def simulate_clusters(rng):
    mouse = np.repeat(np.arange(16), 25)
    y = rng.normal(size=16)[mouse] + 0.5 * rng.normal(size=400)
    frame = pd.DataFrame({"mouse_id": mouse, "X": mouse % 2, "Y": y})
    effect = dolab.estimate("X -> Y", frame, "Y", *_CONTRAST)
    return Replicate(effect[0], 0, fit_coefficients(y, frame.X)[0])


def simulate_time_series(rng):
    z, x, noise = lfilter([0.19**0.5], [1, -0.9], rng.normal(size=(3, 2100)))[:, 100:]
    frame = pd.DataFrame({"Z": z, "X": z / 2 + x, "Y": z / 2 + x + z + noise})
    effect = dolab.estimate(_BACK_DOOR, frame, "Y", *_CONTRAST)
    return Replicate(effect[0], 1, fit_coefficients(frame.Y, frame.X, z)[0])


def simulate_duplicates(rng):
    frame = sample_confounded(rng, 400)
    effect = dolab.estimate(_BACK_DOOR, pd.concat([frame] * 3), "Y", *_CONTRAST)
    return Replicate(effect[0], 1, _fit_individual_effects(frame).mean())


def simulate_censoring(rng):
    """Half of the outcomes are below the limit. The oracle sees their values."""
    x = rng.integers(2, size=400)
    y = x + rng.normal(size=400)
    frame = pd.DataFrame({"X": x, "Y": np.where(y < 0.5, "<0.5", y.astype(str))})
    return Replicate(
        dolab.estimate("X -> Y", frame, "Y", *_CONTRAST)[0], 1, fit_coefficients(y, x)[0]
    )


def _simulate_population(rng, population):
    frame = sample_confounded(rng)
    e = expit(frame.Z - 0.5)
    weights = {"treated": frame.X, "untreated": 1 - frame.X, "overlap": e * (1 - e)}[population]
    effect = dolab.estimate(_BACK_DOOR, frame, "Y", *_CONTRAST, population=population)
    oracle = np.average(_fit_individual_effects(frame), weights=weights)
    return Replicate(effect[0], _integrate_effect(population), oracle)


def simulate_range(rng):
    frame = sample_confounded(rng)
    effect = dolab.estimate(_BACK_DOOR, frame, "Y", *_CONTRAST, given={"Z": (0.5, None)})
    oracle = _fit_individual_effects(frame[frame.Z >= 0.5]).mean()
    return Replicate(effect[0], _integrate_effect("range"), oracle)


def simulate_ratio(rng):
    frame = sample_confounded(rng)
    effect = dolab.estimate(_BACK_DOOR, frame, "Y", *_CONTRAST, contrast="ratio")
    effects = _fit_individual_effects(frame)
    return Replicate(effect[0], 4 / 3, 1 + effects.mean() / (frame.Y - frame.X * effects).mean())


def simulate_survey(rng):
    frame = sample_confounded(rng, 2 * _ROW_COUNT).assign(G=rng.integers(2, size=2 * _ROW_COUNT))
    frame["Y"] += frame.X * (2 * frame.G - 1)  # G is not in the graph
    probabilities = np.where(frame.G, 0.8, 0.3) * np.where(frame.X, 1, 0.7)
    frame = frame.assign(weight=1 / probabilities)[rng.random(len(frame)) < probabilities]
    effect = dolab.estimate(_BACK_DOOR, dolab.Study(frame, weight_column="weight"), "Y", *_CONTRAST)
    oracle = np.average(_fit_individual_effects(frame, frame.weight.values), weights=frame.weight)
    return Replicate(effect[0], 1, oracle)


def simulate_shift(rng):
    z, x, noise = rng.normal(size=(3, _ROW_COUNT))
    x += z / 2
    frame = pd.DataFrame({"Z": z, "X": x, "Y": x + 0.3 * x * x + z + noise})
    effect = dolab.estimate(_BACK_DOOR, frame, "Y", "X = X + 0.5", {})
    linear, quadratic, *_ = fit_coefficients(frame.Y, x, x * x, z)
    return Replicate(effect[0], 0.575, 0.5 * linear + quadratic * (x.mean() + 0.25))


def _estimate_by_two_stages(frame):
    reduced_form, first_stage = (fit_coefficients(frame[x], frame.I, frame.Z)[0] for x in "YX")
    return reduced_form / first_stage


def _simulate_linear_instrument(rng, strength):
    z, i, u, x, noise = rng.normal(size=(5, _ROW_COUNT))
    x = strength * (i + z) + z + u + x / 2
    frame = pd.DataFrame({"Z": z, "I": i + z, "X": x, "Y": x + z + u + noise / 2})
    effect = dolab.estimate(_INSTRUMENTED, frame, "Y", *_CONTRAST, instrument="I")
    return Replicate(effect[0], 1, _estimate_by_two_stages(frame))


def _simulate_three_instruments(rng, strength):
    z, u, x, noise, *instruments = rng.normal(size=(7, _ROW_COUNT))
    index = instruments[0] + instruments[1] / 2
    x = strength * index + z + u + x / 2
    frame = pd.DataFrame({"Z": z, "X": x, "Y": x + z + u + noise * (1 + np.abs(index)) / 4})
    frame["I"], frame["J"], frame["K"] = np.add(instruments, z)
    graph = f"{_INSTRUMENTED}; Z -> J -> X; Z -> K -> X"
    effect = dolab.estimate(graph, frame, "Y", *_CONTRAST, instrument=["I", "J", "K"])
    return Replicate(effect[0], 1, _estimate_by_two_stages(frame.assign(I=index)))


def simulate_compliers(rng):
    """Compliers have the effect 2, and those who always take the treatment have 0."""
    z, u, noise = rng.normal(size=(3, _ROW_COUNT))
    i, is_complier = (rng.random(_ROW_COUNT) < expit(z)) * 1, np.abs(u) < 0.8
    x = np.where(is_complier, i, u > 0)
    frame = pd.DataFrame({"Z": z, "I": i, "X": x, "Y": 2 * x * is_complier + z + u + noise})
    effect = dolab.estimate(_INSTRUMENTED, frame, "Y", *_CONTRAST, instrument="I")
    return Replicate(effect[0], 2, _estimate_by_two_stages(frame))


def _simulate_mediation(rng, component_index):
    z, m, noise = rng.normal(size=(3, _ROW_COUNT))
    x = (rng.random(_ROW_COUNT) < expit(z / 2)) * 1
    m += 0.6 * x + z / 2
    frame = pd.DataFrame({"Z": z, "X": x, "M": m, "Y": x + m / 2 + x * m / 2 + z + noise})
    graph = f"{_BACK_DOOR}; X -> M -> Y; Z -> M"
    effect = dolab.estimate(graph, frame, "Y", *_CONTRAST, mediator="M")
    by_x, by_m, interaction, *_ = fit_coefficients(frame.Y, x, m, x * m, z)
    slope = fit_coefficients(m, x, z)[0]
    oracles = by_x + interaction * (m - slope * x).mean(), slope * (by_m + interaction)
    return Replicate(effect[component_index], (1, 0.6)[component_index], oracles[component_index])


def simulate_learned_policy(rng):
    """The truth is the value of the rule that was learned; the oracle knows the outcome's form."""
    frame = sample_confounded(rng)
    policy = dolab.learn_policy(_BACK_DOOR, frame, "Y", "X", "Z", 0.3)
    rule, z = parse_policies(policy.rule)["X"].rule, np.linspace(-6, 6, 2401)
    truth = 3 + np.average(rule(pd.DataFrame({"Z": z})) * (1 + z), weights=np.exp(-z * z / 2))
    half = frame[::2]
    values = half.Y + (rule(half) - half.X) * _fit_individual_effects(half)
    return Replicate(policy.estimate, truth, values.mean())


ESTIMANDS = {
    "30-run response surface": simulate_response_surface,
    "40-row trial": simulate_small_trial,
    "80 observational rows": simulate_small_observational_sample,
    "100 integer site codes": simulate_group_codes,
    "16 clusters": simulate_clusters,
    "time series": simulate_time_series,
    "duplicated rows": simulate_duplicates,
    "half censored": simulate_censoring,
    **{
        f"population: {name}": partial(_simulate_population, population=name)
        for name in ("treated", "untreated", "overlap")
    },
    "subgroup by range": simulate_range,
    "ratio": simulate_ratio,
    "survey weights": simulate_survey,
    "shift": simulate_shift,
    "two-stage least squares": partial(_simulate_linear_instrument, strength=0.5),
    "weak instrument": partial(_simulate_linear_instrument, strength=0.06),
    "three instruments": partial(_simulate_three_instruments, strength=0.5),
    "three weak instruments": partial(_simulate_three_instruments, strength=0.06),
    "complier effect": simulate_compliers,
    "natural direct effect": partial(_simulate_mediation, component_index=0),
    "natural indirect effect": partial(_simulate_mediation, component_index=1),
    "value of a learned policy": simulate_learned_policy,
}
