"""Declaration of a designed experiment's set columns, and pooling of single runs."""

import numpy as np
import pandas as pd
import pytest

from dolab import DolabError, Study
from dolab.data.regimes import Regime

TABLE = pd.DataFrame(np.random.default_rng(0).normal(size=(8, 3)), columns=["a", "b", "y"])


def test_set_columns_are_hard_targets_and_blocks_are_batches():
    study = Study(TABLE.assign(Block=list("ppppqqqq")), set_columns=["A", "b"])
    assert study.regimes == (Regime("designed experiment", "hard", ("a", "b")),)
    assert study.variables == ("a", "b", "y")
    assert study.dependence.batch_indices.tolist() == [0] * 4 + [1] * 4


def test_a_baseline_beside_the_design_stays_observational():
    study = Study(TABLE.assign(regime=["baseline"] * 4 + ["trial"] * 4), set_columns="a")
    assert study.regimes == (Regime("baseline"), Regime("trial", "hard", ("a",)))


@pytest.mark.parametrize(("names", "message"), [("c", "no column"), (list("aby"), "no outcome")])
def test_invalid_set_columns_are_rejected(names, message):
    with pytest.raises(DolabError, match=message):
        Study(TABLE, set_columns=names)


def test_pooling_merges_only_runs_with_the_same_targets():
    study = Study(TABLE[:5])
    for index, targets in enumerate(["ab", "ay", "ab"], 1):
        study = study.append(TABLE[4 + index :][:1], Regime(f"run {index}", "hard", (*targets,)))
    pooled = study.pool_runs().to_frame()
    assert list(pooled.regime[5:]) == ["run 3 and earlier", "run 2", "run 3 and earlier"]
    assert pooled.iloc[:, 1:].equals(study.to_frame().iloc[:, 1:])


@pytest.mark.parametrize(("targets", "row_count"), [("a", 1), ("ab", 3)])
def test_pooling_keeps_runs_with_one_target_or_three_rows(targets, row_count):
    study = Study(TABLE[:5])
    for name in "run 1", "run 2":
        study = study.append(TABLE[-row_count:], Regime(name, "hard", (*targets,)))
    assert study.pool_runs() is study
