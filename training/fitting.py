"""Fitting one stage's ensemble by minimising log loss over the simulated pairs."""

from collections.abc import Iterable
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import optax

from dolab.discovery.calibration import classifier as model
from training.examples import Example
from training.labels import compute_edge_labels

_UNIT_COUNTS = 256, 96
_BATCH_SIZE = 512
_LEARNING_RATE, _WEIGHT_DECAY = 2e-3, 0.5
# There are far fewer studies and variables than pairs, so their statistics overfit first.
_DROPOUT_RATES = {"pair": 0.05, "node": 0.25, "study": 0.5}
_ANCESTOR_WEIGHT, _FACTOR_WEIGHT = 0.15, 0.1
_TYPICAL_VARIABLE_COUNT = 16
_EASY_PAIRS_PER_VARIABLE = 2


@dataclass
class PairTable:
    """A weighted sample of unordered pairs. Inputs are standardised, in half precision."""

    feature_names: list[str]
    scalings: dict[str, np.ndarray]
    pairs: np.ndarray  # (pair_count, 2, feature_count): of (a, b) and of (b, a)
    nodes: np.ndarray  # (node_count, feature_count)
    studies: np.ndarray  # (system_count, feature_count)
    indices: np.ndarray  # (pair_count, 3): into `nodes` for a and b, and into `studies`
    labels: np.ndarray  # (pair_count, 2, 4): edge, confounded, ancestor, factor child
    weights: np.ndarray


def build_pair_table(examples: Iterable[Example], rng: np.random.Generator) -> PairTable:
    """Keep every adjacent or doubtful pair, and a reweighted sample of the others."""
    columns = {name: [] for name in ("pairs", "nodes", "studies", "indices", "labels", "weights")}
    node_count = 0
    for index, example in enumerate(examples):
        features, truth = example.features, example.labels
        count = len(truth["edges"])
        estimate = features.arrays.get(
            "first_pass.probability", features.arrays["bayesian.probability"]
        )
        is_hard = truth["edges"] | truth["confounded"] | (estimate > 0.03)
        is_hard |= features.arrays["pooled_search.edge"] > 0
        easy_rate = min(2 * _EASY_PAIRS_PER_VARIABLE / count, 1)
        rates = np.where(is_hard | is_hard.T, 1, easy_rate)
        a, b = np.nonzero(np.triu(rng.random(rates.shape) < rates, 1))
        tails, heads = np.column_stack([a, b]), np.column_stack([b, a])
        matrices = [
            matrix[tails, heads]
            for matrix in (compute_edge_labels(example), truth["confounded"], truth["ancestry"])
        ]
        columns["pairs"].append(features.stack_pairs(tails, heads).astype(np.float16))
        columns["nodes"].append(features.stack_nodes())
        columns["studies"].append(features.stack_study()[None])
        columns["indices"].append(np.column_stack([node_count + tails, np.full(len(a), index)]))
        columns["labels"].append(np.stack([*matrices, truth["factor_children"][tails]], axis=-1))
        # A weight that depends on the study alone leaves the optimal probabilities unchanged.
        columns["weights"].append((_TYPICAL_VARIABLE_COUNT / count) ** 0.7 / rates[a, b])
        node_count += count
    arrays = {name: np.concatenate(parts) for name, parts in columns.items()}
    scalings = {}
    for kind, name in zip(model.INPUT_KINDS, ("pairs", "nodes", "studies"), strict=True):
        rows = arrays[name].reshape(-1, arrays[name].shape[-1])
        sample = rows[:: max(len(rows) // 200_000, 1)].astype(np.float32)
        low, high = np.quantile(sample, [0.0005, 0.9995], axis=0)
        std = np.maximum(sample.std(axis=0), (high - low) / 12 + 1e-3)
        scalings[kind] = np.array([low, high, sample.mean(axis=0), std], np.float32)
        for chunk in np.array_split(rows, len(rows) // 50_000 + 1):
            chunk[:] = model.standardize_inputs(chunk, scalings[kind])
    return PairTable(features.names, scalings, **arrays)


def fit_member(
    table: PairTable, rows: np.ndarray, epoch_count: int, seed: int
) -> dict[str, np.ndarray]:
    """Return the weights of one network, trained on `rows` of the table."""
    rng, step_count = np.random.default_rng(seed), epoch_count * (len(rows) // _BATCH_SIZE)
    weights = _initialize_weights(table, rng)
    schedule = optax.warmup_cosine_decay_schedule(0, _LEARNING_RATE, step_count // 20, step_count)
    is_decayed = {name: array.ndim > 1 for name, array in weights.items()}
    optimizer = optax.chain(
        optax.clip_by_global_norm(1.0),
        optax.adamw(schedule, weight_decay=_WEIGHT_DECAY, mask=is_decayed),
    )

    @jax.jit
    def update_weights(weights, state, batch):
        updates, state = optimizer.update(jax.grad(compute_loss)(weights, *batch), state, weights)
        return optax.apply_updates(weights, updates), state

    # A pool of dropout masks, as drawing new ones would cost as much as the gradient
    masks = {
        kind: (
            (rng.random((4 * _BATCH_SIZE, table.scalings[kind].shape[1])) > rate) / (1 - rate)
        ).astype(np.float32)
        for kind, rate in _DROPOUT_RATES.items()
    }
    state = optimizer.init(weights)
    for _ in range(epoch_count):
        shuffled = rng.permutation(rows)[: len(rows) // _BATCH_SIZE * _BATCH_SIZE]
        for batch in shuffled.reshape(-1, _BATCH_SIZE):
            start = rng.integers(3 * _BATCH_SIZE)
            batch_masks = [masks[kind][start : start + _BATCH_SIZE] for kind in model.INPUT_KINDS]
            weights, state = update_weights(
                weights, state, (*gather_batch(table, batch), batch_masks)
            )
    return {name: np.asarray(array) for name, array in weights.items()}


def gather_batch(table: PairTable, rows: np.ndarray) -> tuple[np.ndarray, ...]:
    indices = table.indices[rows]
    inputs = table.pairs[rows], table.nodes[indices[:, :2]], table.studies[indices[:, 2]]
    return *inputs, table.labels[rows], table.weights[rows].astype(np.float32)


def compute_loss(weights, pairs, nodes, studies, labels, row_weights, masks):
    """Return the weighted mean log loss of the pair's state, plus that of the other outputs."""
    pairs, nodes, studies = pairs * masks[0][:, None], nodes * masks[1][:, None], studies * masks[2]
    hidden = (
        jnp.concatenate([pairs, pairs[:, ::-1]], axis=-1) @ weights["pair"]
        + nodes @ weights["tail"]
        + nodes[:, ::-1] @ weights["head"]
        + (studies @ weights["study"] + weights["bias"])[:, None]
    )
    logits = model.compute_logits(weights, hidden)
    edges, confounded, ancestors, factor_children = jnp.moveaxis(labels.astype(jnp.float32), -1, 0)
    both = logits[..., model.FEEDBACK].sum(axis=1)
    state_logits = jnp.column_stack([0 * both, logits[..., model.EDGE], both])
    is_feedback = jnp.floor(edges[:, 0] * edges[:, 1])
    is_absent = 1 - edges.sum(axis=1) + is_feedback
    states = jnp.column_stack([is_absent, edges - is_feedback[:, None], is_feedback])
    binary_loss = optax.sigmoid_binary_cross_entropy
    losses = (
        optax.softmax_cross_entropy(state_logits, states)
        + binary_loss(logits[..., model.CONFOUNDED].sum(axis=1), confounded[:, 0])
        + _ANCESTOR_WEIGHT * binary_loss(logits[..., model.ANCESTOR], ancestors).sum(axis=1)
        + _FACTOR_WEIGHT * binary_loss(logits[..., model.FACTOR_CHILD], factor_children).sum(axis=1)
    )
    return row_weights @ losses / len(losses)


def _initialize_weights(table: PairTable, rng: np.random.Generator) -> dict[str, np.ndarray]:
    first, second = _UNIT_COUNTS
    node_count, input_count = table.nodes.shape[1], 2 * table.pairs.shape[2]

    def sample_matrix(row_count: int, column_count: int, fan_in: int) -> np.ndarray:
        return rng.normal(0, fan_in**-0.5, (row_count, column_count)).astype(np.float32)

    return {
        "pair": sample_matrix(input_count, first, input_count),
        "tail": sample_matrix(node_count, first, 10 * input_count),
        "head": sample_matrix(node_count, first, 10 * input_count),
        "study": sample_matrix(table.studies.shape[1], first, 10 * input_count),
        "bias": np.zeros(first, np.float32),
        "hidden": sample_matrix(first // 2, second, first // 2),
        "hidden_bias": np.zeros(second, np.float32),
        "output": sample_matrix(second, model.OUTPUT_COUNT, 10 * second),
        "output_bias": np.full(model.OUTPUT_COUNT, -2, np.float32),
    }
