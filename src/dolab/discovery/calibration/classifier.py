"""An ensemble of multilayer perceptrons from a pair's evidence to the probability of its state.

A network reads the statistics of (a, b) and of (b, a), of both variables, and of the study. It is
evaluated in both orders, so that its answer cannot depend on which variable comes first.
"""

import functools
import io
import zipfile
from dataclasses import dataclass
from importlib import resources
from typing import Any

import numpy as np
from scipy.special import expit

from dolab.core.arrays import BoolArray, FloatArray, IntArray
from dolab.core.errors import DolabError
from dolab.discovery.calibration.features import Features

MODEL_FILE_NAME = "model.npz"
MODEL_VERSION = 2
STAGES = "first", "second"
INPUT_KINDS = "pair", "node", "study"
# The outputs for (a, b): logits of a -> b alone, of both directions, of a <-> b, of a being an
# ancestor of b, and of a being the child of a pervasive factor.
EDGE, FEEDBACK, CONFOUNDED, ANCESTOR, FACTOR_CHILD = range(OUTPUT_COUNT := 5)

_PAIRS_PER_CHUNK = 2**14
_MAX_TRAINED_VARIABLE_COUNT = 120


@dataclass(frozen=True)
class PairProbabilities:
    """Matrices of shape (variable_count, variable_count), indexed [a, b]."""

    edge: FloatArray  # a -> b, with or without b -> a
    feedback: FloatArray  # both
    confounded: FloatArray  # a <-> b, where an experiment on a or b could show it
    ancestor: FloatArray
    factor_child: FloatArray  # of shape (variable_count,)

    @property
    def adjacency(self) -> FloatArray:
        return np.minimum(self.edge + self.edge.T - self.feedback, 1)

    def permute(self, order: IntArray) -> PairProbabilities:
        """Return the same probabilities, with variable `order[i]` at index i."""
        matrices = self.edge, self.feedback, self.confounded, self.ancestor
        edge, feedback, confounded, ancestor = (matrix[np.ix_(order, order)] for matrix in matrices)
        return PairProbabilities(edge, feedback, confounded, ancestor, self.factor_child[order])


def compute_logits(weights: dict[str, Any], hidden: Any) -> Any:
    """Apply the layers after the first to its output `hidden` (..., unit_count).

    Half of the units gate the others (Dauphin et al. 2017), so that diagnostics can set the weight
    of a statistic. Training calls this with JAX arrays.
    """
    values, gates = hidden[..., : len(weights["hidden"])], hidden[..., len(weights["hidden"]) :]
    hidden = (values + values * gates / (1 + abs(gates))) @ weights["hidden"] + weights[
        "hidden_bias"
    ]
    return hidden.clip(0) @ weights["output"] + weights["output_bias"]


def standardize_inputs(values: Any, scaling: FloatArray) -> Any:
    """Clip the last axis to the training range, and standardise it. `scaling` has four rows."""
    low, high, mean, std = scaling
    return (values.clip(low, high) - mean) / std


@dataclass(frozen=True)
class PairClassifier:
    feature_names: list[str]
    scalings: dict[str, FloatArray]  # by kind of input
    members: list[dict[str, FloatArray]]

    def predict_probabilities(
        self, features: Features, allowed: BoolArray, required: BoolArray
    ) -> PairProbabilities:
        """Condition on knowledge: `allowed` and `required` are masks of edges [a, b]."""
        if features.names != self.feature_names:
            raise DolabError(
                "The calibration model was trained on other statistics than this version of dolab "
                "computes. Reinstall dolab or, in a clone, run `make train`."
            )
        logits, count = self._compute_mean_logits(features), len(allowed)
        # The prior odds of an edge are inversely proportional to the number of variables.
        offset = np.log(max(count / _MAX_TRAINED_VARIABLE_COUNT, 1))
        forward = np.where(allowed & ~required.T, logits[EDGE] - offset, -np.inf)
        is_free = allowed & allowed.T & ~required & ~required.T
        both = np.where(is_free, logits[FEEDBACK] + logits[FEEDBACK].T - 2 * offset, -np.inf)
        states = np.array([np.where(required | required.T, -np.inf, 0), forward, forward.T, both])
        states[1:3] = np.where([required, required.T], 0, states[1:3])
        states = np.exp(states - states.max(axis=0))
        states /= states.sum(axis=0)
        off_diagonal = 1 - np.eye(count)
        edge = (states[1] + states[3]) * off_diagonal
        factor_logits = (logits[FACTOR_CHILD] * off_diagonal).sum(axis=1) / max(count - 1, 1)
        return PairProbabilities(
            edge=edge,
            feedback=states[3] * off_diagonal,
            confounded=expit(logits[CONFOUNDED] + logits[CONFOUNDED].T - offset) * off_diagonal,
            ancestor=np.maximum(expit(logits[ANCESTOR]) * off_diagonal, edge),
            factor_child=expit(factor_logits) * (count > 1),
        )

    def _compute_mean_logits(self, features: Features) -> FloatArray:
        """Return shape (OUTPUT_COUNT, variable_count, variable_count)."""
        nodes = standardize_inputs(features.stack_nodes(), self.scalings["node"])
        study = standardize_inputs(features.stack_study(), self.scalings["study"])
        count = len(nodes)
        logits, step = np.zeros((count, count, OUTPUT_COUNT)), max(_PAIRS_PER_CHUNK // count, 1)
        heads = [
            nodes @ weights["head"] + study @ weights["study"] + weights["bias"]
            for weights in self.members
        ]
        for start in range(0, count, step):
            rows, every = slice(start, start + step), slice(None)
            pairs = (
                features.stack_pairs(rows, every),
                features.stack_pairs(every, rows).swapaxes(0, 1),
            )
            inputs = np.concatenate(
                [standardize_inputs(x, self.scalings["pair"]) for x in pairs], -1
            )
            for weights, head in zip(self.members, heads, strict=True):
                hidden = inputs.reshape(-1, inputs.shape[-1]) @ weights["pair"]
                hidden = hidden.reshape(*inputs.shape[:2], -1) + head
                hidden += (nodes[rows] @ weights["tail"])[:, None]
                logits[rows] += compute_logits(weights, hidden)
        return np.moveaxis(logits, -1, 0) / len(self.members)


def pack_classifiers(classifiers: dict[str, PairClassifier]) -> dict[str, Any]:
    """Return the arrays of the model file, for classifiers by stage."""
    arrays: dict[str, Any] = {"version": MODEL_VERSION}
    for stage, classifier in classifiers.items():
        arrays[f"{stage}/feature_names"] = np.array(classifier.feature_names)
        arrays |= {f"{stage}/scaling/{kind}": rows for kind, rows in classifier.scalings.items()}
        for index, weights in enumerate(classifier.members):
            arrays |= {
                f"{stage}/{index}/{name}": np.float16(array) for name, array in weights.items()
            }
    return arrays


def unpack_classifier(arrays: dict[str, Any], stage: str) -> PairClassifier:
    members: dict[str, dict[str, FloatArray]] = {}
    for key, array in arrays.items():
        match key.split("/"):
            case [prefix, member, name] if prefix == stage:
                members.setdefault(member, {})[name] = array.astype(np.float32)
    scalings = members.pop("scaling")
    return PairClassifier(
        arrays[f"{stage}/feature_names"].tolist(), scalings, list(members.values())
    )


def read_model_arrays() -> dict[str, Any]:
    """Return the arrays of the packaged model file, which holds no pickle."""
    content = resources.files(__package__).joinpath(MODEL_FILE_NAME).read_bytes()
    return dict(np.load(io.BytesIO(content), allow_pickle=False))


@functools.cache
def load_classifiers() -> list[PairClassifier]:
    """Return the classifier of each of `STAGES`, or raise `DolabError` if there is none."""
    try:
        arrays = read_model_arrays()
        if arrays["version"] != MODEL_VERSION:
            raise ValueError(f"version {arrays['version']}, not {MODEL_VERSION}")
        return [unpack_classifier(arrays, stage) for stage in STAGES]
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
        raise DolabError(
            f"Cannot read the calibration model {MODEL_FILE_NAME} ({error}). Reinstall dolab or, "
            "in a clone, run `make train`."
        ) from error
