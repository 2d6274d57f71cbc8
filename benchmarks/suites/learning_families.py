"""`learn` on systems that each violate one assumption, from a generator that training never saw.
`recall` is the fraction of true edges with a probability over 0.9. `class F1` is the F1 of the true
interventional equivalence class, whose open edges count as wrong."""

import numpy as np

import dolab
from benchmarks.edge_metrics import (
    compute_calibration_error,
    compute_edge_metrics,
    format_confident,
    list_predictions,
)
from benchmarks.families import FAMILIES, simulate_family
from benchmarks.measure import print_header, print_row


def run(quick: bool) -> None:
    print_header(
        "family", "part of the prior", "F1", "class F1", "true of those over 0.9", "recall"
    )
    predictions, all_metrics, all_class_f1s = [], [], []
    for family, part in FAMILIES.items():
        metrics, class_f1s = [], []
        for seed in range(1 if quick else 4):
            study, edges = simulate_family(family, seed)
            result = dolab.learn(study)
            metrics.append(compute_edge_metrics(result, edges))
            predictions.append(list_predictions(result, edges))
            class_f1s += [] if family == "cycles" else [_compute_class_f1(study, edges)]
        _print_summary(family, part, metrics, class_f1s)
        all_metrics += metrics
        all_class_f1s += class_f1s
    _print_summary("all", "", all_metrics, all_class_f1s)
    print(f"\nCalibration error: {compute_calibration_error(np.vstack(predictions)):.3f}")


def _compute_class_f1(study, edges) -> float:
    targets = [regime.targets for regime in study.regimes if regime.targets]
    return len(dolab.Graph(edges, nodes=study.variables).essential(targets).directed) / len(edges)


def _print_summary(family, part, metrics, class_f1s) -> None:
    recall = sum(m.confident_true_count for m in metrics) / sum(m.edge_count for m in metrics)
    f1, class_f1 = np.mean([m.f1 for m in metrics]), np.mean(class_f1s) if class_f1s else ""
    print_row(family, part, f1, class_f1, format_confident(metrics), recall)
