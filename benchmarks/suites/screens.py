"""Perturbation screens, read from raw counts with the defaults: accuracy, nulls and cost."""

import sys
import tempfile
import warnings

import anndata
import numpy as np
import pandas as pd
from scipy import sparse
from scipy.stats import mannwhitneyu

import dolab
from benchmarks.measure import (
    get_data_directory,
    measure_command,
    print_header,
    print_row,
    time_call,
)
from benchmarks.suites.prediction_real import VALIDATION_TITLES, print_validation
from dolab.core.errors import DolabWarning
from tests.support.screens import simulate_screen

_OPTIONS = {
    "regime_column": "guide",
    "replicate_column": "bio_rep",
    "depth_column": "response_n_umis",
}
_CONFIDENT = 0.9


def run(quick: bool) -> None:
    warnings.simplefilter("ignore", DolabWarning)
    if (directory := get_data_directory()) is None:
        print("Skipped the real screens: DOLAB_DATA is unset.")
    else:
        cells = anndata.read_h5ad(directory / "papalexi/raw.h5ad")
        measure_ancestors(cells, directory / "cropseq/raw.h5ad")
        measure_halves(cells, 1 if quick else 5)
        measure_nulls(cells[cells.obs.gene == "non-targeting"].copy(), 1 if quick else 3)
        if not quick:
            measure_withheld_knockouts(cells)
            measure_report(directory / "papalexi/raw.h5ad")
    measure_transcript_rule(2 if quick else 5)
    for command in "inspect", "learn":
        measure_scale(*((20_000, 2000, 30) if quick else (200_000, 20_000, 300)), command)


def measure_ancestors(cells, cropseq_path) -> None:
    print_header("data", "ancestor", "of", "probability", "seconds to learn")
    for name, study, sources, outcome in (
        ("cropseq", dolab.read(cropseq_path, regime_column="guide"), ["TP53"], "MKI67"),
        ("papalexi", dolab.Study(cells, **_OPTIONS), ["IFNGR2", "JAK2", "IFNGR1"], "STAT1"),
    ):
        result, seconds = time_call(dolab.learn, study)
        for source in sources:
            probability = result.ancestor_probability.loc[source, outcome]
            print_row(name, source, outcome, probability, seconds)


def measure_halves(cells, half_count: int) -> None:
    """Test each confident edge from a target in the other half, with all the target's guides."""
    print()
    print_header("half", "variables", "edges over 0.9", "testable", "confirmed")
    values = cells.X.toarray() / cells.obs.response_n_umis.to_numpy()[:, None]
    values, genes = pd.DataFrame(values, columns=cells.var_names), cells.obs.gene.to_numpy()
    for seed in range(half_count):
        is_train = np.random.default_rng(seed).permutation(len(cells)) < len(cells) / 2
        study = dolab.Study(cells[is_train].copy(), **_OPTIONS)
        edges = _list_confident_edges(dolab.learn(study))
        controls = values[~is_train & (genes == "non-targeting")]
        p_values = [
            mannwhitneyu(values[head][~is_train & (genes == tail)], controls[head]).pvalue
            for tail, head in edges
            if tail in genes
        ]
        confirmed_count = sum(p < 0.05 for p in p_values)
        print_row(seed, len(study.variables), len(edges), len(p_values), confirmed_count)


def measure_nulls(controls, run_count: int) -> None:
    """Relabel control cells as knock-outs of three measured genes and one that is not measured."""
    print()
    print_header("relabelled", "run", "new edges from targets", "q < 0.05", "tests")
    for seed in range(run_count):
        rng = np.random.default_rng(seed)
        targets = [*rng.choice(controls.var_names[-9:], 3, replace=False), "IRF1"]
        labels = [*(f"{name}g{guide}" for guide in (1, 2) for name in targets), "NTg1"]
        partitions = {
            "cells": np.minimum(rng.integers(12, size=len(controls)), 8),
            "guides": rng.permutation(9)[pd.factorize(controls.obs.guide)[0]],
            "replicates": rng.permutation([0, 3, 8])[pd.factorize(controls.obs.bio_rep)[0]],
        }
        for name, indices in partitions.items():
            relabelled = controls.copy()
            relabelled.obs["guide"] = np.array(labels)[indices]
            result = dolab.learn(dolab.Study(relabelled, **_OPTIONS))
            edges = {edge for edge in _list_confident_edges(result) if edge[0] in targets}
            if edges:
                frame = result.study.to_frame().drop(columns="regime")
                frame = frame.assign(bio_rep=result.study.dependence.cluster_indices)
                frame = frame.assign(response_n_umis=result.study.depths)
                frame = frame.drop(columns=list(result.study.unmeasured_targets))
                baseline = dolab.Study(frame, **_OPTIONS | {"regime_column": None})
                edges -= set(_list_confident_edges(dolab.learn(baseline)))
            q_values = result.total_effects.q_value
            print_row(name, seed, len(edges), (q_values < 0.05).sum(), q_values.count())


def measure_withheld_knockouts(cells) -> None:
    print()
    print_header(*VALIDATION_TITLES)
    print_validation("papalexi", dolab.cross_validate(dolab.Study(cells, **_OPTIONS)))


def measure_transcript_rule(run_count: int) -> None:
    """Two guides for G0 change its transcript and G1 by the given log fold changes."""
    print()
    print_header("transcript", "G1", "runs", "known through its guides", "ancestor of G1")
    for changes in (-1.0, 1.0), (-0.2, 1.0), (0.0, 1.0), (0.0, 0.0):
        effects, outcomes = {f"G0_g{guide}": dict(enumerate(changes)) for guide in (1, 2)}, []
        for seed in range(run_count):
            cells = simulate_screen(effects, gene_count=6, seed=seed)
            options = _OPTIONS | {"replicate_column": "replicate", "depth_column": "umis"}
            study = dolab.Study(cells, **options)
            probability = dolab.learn(study).ancestor_probability.loc["G0", "G1"]
            outcomes.append(("G0" in study.unmeasured_targets, probability))
        print_row(*changes, run_count, *np.mean(outcomes, axis=0))


def measure_report(path) -> None:
    print()
    print_header("command", "seconds", "MB")
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in _OPTIONS.items()]
    with tempfile.TemporaryDirectory() as directory:
        command = [sys.executable, "-m", "dolab", "report", str(path), *flags]
        print_row("report", *measure_command([*command, "-o", f"{directory}/report.html"])[1:])


def measure_scale(cell_count: int, gene_count: int, target_count: int, command: str) -> None:
    """Run `command` on counts of which 2% are not 0. Each target raises one other gene."""
    print()
    print_header("command", "cells", "genes", "targets", "seconds", "MB")
    rng, entry_count = np.random.default_rng(0), gene_count // 50
    genes = rng.integers(gene_count, size=(cell_count, entry_count), dtype=np.int32)
    targets = rng.integers(-target_count // 10, target_count, cell_count)
    is_raised = (targets >= 0) & (rng.random(cell_count) < 0.5)
    genes[is_raised, 0] = target_count + targets[is_raised]
    offsets = np.arange(0, genes.size + 1, entry_count, dtype=np.int32)
    counts = sparse.csr_matrix(
        (np.ones(genes.size, np.float32), genes.ravel(), offsets), (cell_count, gene_count)
    )
    counts.sum_duplicates()
    labels = [
        f"{'NT' if target < 0 else f'G{target}'}_g{index % 3}"
        for index, target in enumerate(targets)
    ]
    obs = pd.DataFrame({"perturbation": labels}).rename(index=str)
    var = pd.DataFrame(index=[f"G{index}" for index in range(gene_count)])
    with tempfile.TemporaryDirectory() as directory:
        anndata.AnnData(counts, obs, var).write_h5ad(path := f"{directory}/screen.h5ad")
        measurement = measure_command([sys.executable, "-m", "dolab", command, path])
    print_row(command, cell_count, gene_count, target_count, *measurement[1:])


def _list_confident_edges(result) -> list[tuple[str, str]]:
    probability = result.probability.stack()
    return probability.index[probability > _CONFIDENT].tolist()
