"""`make train`: rebuild the calibration model from a seed. An interrupted run resumes."""

import argparse
import hashlib
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from rich.progress import track

from dolab.discovery import calibration
from dolab.discovery.calibration.classifier import (
    MODEL_FILE_NAME,
    STAGES,
    PairClassifier,
    pack_classifiers,
)
from training.examples import read_example, write_first_pass, write_second_pass
from training.fingerprint import compute_fingerprint
from training.fitting import build_pair_table, fit_member
from training.prior.systems import SEEDS_PER_SAMPLER, SYSTEM_COUNTS

SEEDS = [
    index * SEEDS_PER_SAMPLER + seed
    for index, count in enumerate(SYSTEM_COUNTS.values())
    for seed in range(count)
]
MEMBER_COUNT, EPOCH_COUNT = 3, 5


def fit_stage(directory: Path, stage: str) -> PairClassifier:
    """Member k of the first stage never sees the systems whose seed is k modulo `MEMBER_COUNT`.

    The second stage is then trained on first-stage probabilities that are out of sample.
    """
    stages = list(STAGES[: STAGES.index(stage) + 1])
    examples = (read_example(directory, seed, stages) for seed in SEEDS)
    table = build_pair_table(examples, np.random.default_rng(0))
    folds = np.array(SEEDS)[table.indices[:, 2]] % MEMBER_COUNT
    members = [
        fit_member(table, np.flatnonzero((folds != index) | (stage != "first")), EPOCH_COUNT, index)
        for index in track(range(MEMBER_COUNT), f"Fitting the {stage} stage")
    ]
    return PairClassifier(table.feature_names, table.scalings, members)


def write_model(classifiers: dict[str, PairClassifier]) -> None:
    path = Path(calibration.__file__).with_name(MODEL_FILE_NAME)
    np.savez_compressed(path, fingerprint=compute_fingerprint(), **pack_classifiers(classifiers))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cache", type=Path, default=Path("build/training"), help="about 1 GB")
    # Evidence that other statistics or another prior produced must not be reused.
    sources = sorted(Path(__file__).parent.rglob("*.py"))
    digest = hashlib.sha256(
        compute_fingerprint().tobytes() + b"".join(map(Path.read_bytes, sources))
    )
    directory = parser.parse_args().cache / digest.hexdigest()[:12]
    directory.mkdir(parents=True, exist_ok=True)
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:

        def run_jobs(job, description: str) -> None:
            list(track(pool.map(job, SEEDS, chunksize=10), description, total=len(SEEDS)))

        run_jobs(partial(write_first_pass, directory), "First pass")
        first = fit_stage(directory, "first")
        folds = [replace(first, members=[member]) for member in first.members]
        run_jobs(partial(write_second_pass, directory, folds), "Second pass")
    write_model({"first": first, "second": fit_stage(directory, "second")})


if __name__ == "__main__":
    main()
