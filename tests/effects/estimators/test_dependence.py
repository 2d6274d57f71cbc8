import numpy as np
import pandas as pd
import pytest

import dolab
from dolab import estimate
from tests.support.estimation import BACK_DOOR, UNIT_CONTRAST


@pytest.mark.parametrize("column", ["X", "Z"])
def test_sorting_the_rows_or_changing_the_seed_changes_nothing(column, rows):
    expected = estimate(BACK_DOOR, rows, "Y", *UNIT_CONTRAST)
    effect = estimate(BACK_DOOR, rows.sort_values(column), "Y", *UNIT_CONTRAST, seed=1)
    assert effect.interval == pytest.approx(expected.interval)


def test_blank_cluster_labels_are_clusters_of_one_row(rows):
    expected = estimate(BACK_DOOR, rows, "Y", *UNIT_CONTRAST)[0].error
    labels = np.resize(np.array(["", None], object), len(rows))
    effect = estimate(BACK_DOOR, rows, "Y", *UNIT_CONTRAST, cluster=labels)
    assert effect[0].error == pytest.approx(expected, rel=0.001)


@pytest.mark.filterwarnings("ignore::dolab.core.errors.DolabWarning")
def test_cluster_may_name_a_column_of_obs():
    anndata = pytest.importorskip("anndata")
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 2)), columns=["x", "y"])
    obs = pd.DataFrame({"donor": np.arange(300) % 10}, frame.index.astype(str))
    cells = anndata.AnnData(frame.set_axis(obs.index), obs)
    expected = dolab.estimate("x -> y", frame, "y", "x = 1", cluster=obs.donor).interval
    assert dolab.estimate("x -> y", cells, "y", "x = 1", cluster="donor").interval == expected
    with pytest.raises(dolab.DolabError, match="replicate_column='donor'"):
        dolab.estimate("x -> y", dolab.Study(cells), "y", "x = 1", cluster="donor")
