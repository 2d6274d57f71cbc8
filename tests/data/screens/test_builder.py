import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from typer.testing import CliRunner

import dolab
from dolab.cli.main import app
from dolab.data.overview import format_overview
from dolab.data.total_effects import compute_total_effects
from dolab.discovery.preprocessing.prepared import prepare_data
from tests.support.screens import convert_to_frame, simulate_screen

pytestmark = pytest.mark.filterwarnings("ignore::dolab.core.errors.DolabWarning")

OPTIONS = {"regime_column": "guide", "replicate_column": "replicate", "depth_column": "umis"}
KNOCKDOWN = {0: -1.5, 1: -1.0}
EFFECTS = {
    "G0_g1": KNOCKDOWN,
    "G0_g2": KNOCKDOWN,
    "G0_g3": {},
    "G0_g4": {**KNOCKDOWN, 5: 1.0},
    "KRASg1": {2: -1.0},
    "KRASg2": {2: -1.0},
    "G3_g1": {4: 1.0},
    "G3_g2": {},
}
CELLS = simulate_screen(EFFECTS)


def read_screen(cells=CELLS, **options):
    return dolab.Study(cells, **OPTIONS | options)


def relabel(labels, cells=CELLS):
    return replace(cells, obs=cells.obs.assign(guide=cells.obs.guide.replace(labels)))


def list_regimes(study):
    return [(regime.name, regime.kind) for regime in study.regimes]


def test_guides_are_pooled_and_assessed():
    study = read_screen()
    assert list_regimes(study) == [
        ("control", "observational"),
        ("G0", "soft"),
        ("G3", "soft"),
        ("KRAS", "hard"),
    ]
    guides = study.screen.guides.set_index("guide")
    assert guides.status[list(EFFECTS)].tolist() == [
        *("used", "used", "failed", "off target"),
        *("used", "used", "possibly off target", "undetermined"),
    ]
    assert guides.efficiency[["G0_g1", "G0_g2", "G0_g3"]].tolist() == pytest.approx(
        [1, 1, 0], abs=0.2
    )
    assert study.sizes.tolist() == [360, 240, 240, 240]
    effects = study.screen.off_target_effects
    assert list(zip(effects.guide, effects.variable, strict=True)) == [
        ("G0_g4", "G5"),
        ("G3_g1", "G4"),
    ]
    assert "G0_g3" in format_overview(study)
    assert json.loads(study.to_json())["screen"]["unmeasured_targets"] == ["KRAS"]


def test_unmeasured_target_is_a_root_with_the_sign_of_the_gene():
    result = dolab.learn(read_screen(columns=[f"G{index}" for index in range(6)]))
    edges = result.edges.set_index(["source", "target"])
    assert result.probability.loc["KRAS", "G2"] > 0.5
    assert edges.effect["KRAS", "G2"] > 0
    assert not result.ancestor_probability["KRAS"].any()
    assert "only with G3_g1; possibly off target" in result._explainer.explain_directed_edge(3, 4)
    effects = result.total_effects.query("q_value < 0.001")
    assert {*(effects.regime + ">" + effects.variable)} >= {"G0>G0", "G0>G1", "KRAS>G2"}


def test_target_whose_transcript_does_not_move_is_known_through_its_guides():
    study = read_screen(simulate_screen({"G0_g1": {1: 1.0}, "G0_g2": {1: 1.0}}))
    assert study.unmeasured_targets == ("G0",)
    assert {"G0", "G0 mRNA"} <= {*study.variables}


@pytest.mark.parametrize("changes", [{}, {0: -1.0, 1: 1.0}], ids=["no effect", "knock-down"])
def test_target_stays_measured_if_its_transcript_moves_or_its_guides_do_nothing(changes):
    for seed in range(5):
        cells = simulate_screen({"G0_g1": changes, "G0_g2": changes}, gene_count=10, seed=seed)
        assert read_screen(cells).unmeasured_targets == ()


def test_activation_screen_codes_the_perturbation_as_1():
    frame = read_screen(simulate_screen({"G0_g1": {0: 1.0}, "MYC_g1": {}})).to_frame()
    assert frame.MYC.tolist() == (frame.regime == "MYC").tolist()


def test_table_and_sparse_matrix_give_the_same_study():
    expected = read_screen(max_variables=12).to_frame()
    pd.testing.assert_frame_equal(
        read_screen(convert_to_frame(CELLS), max_variables=12).to_frame(), expected
    )


def test_selection_keeps_targets_and_responders_without_densifying(monkeypatch):
    cells = simulate_screen({"G0_g1": {0: -1.5, 700: 1.5, 900: 1.5}}, 1000, 80)
    to_array = sparse.csr_array.toarray

    def guard_size(matrix):
        assert np.prod(matrix.shape) < np.prod(cells.X.shape) / 10
        return to_array(matrix)

    monkeypatch.setattr(sparse.csr_array, "toarray", guard_size)
    study = dolab.Study(cells, regime_column="guide", max_variables=3)
    assert study.variables == ("G0", "G700", "G900")
    assert study.depths.tolist() == cells.X.sum(axis=1).tolist()
    assert any("Of 1,000 detected genes" in note for note in study.notes)


def test_screens_without_effects_select_no_chance_responders():
    null_effects = {f"G{gene}_g{guide}": {} for gene in range(4) for guide in (1, 2)}
    false_count = 0
    for seed in range(10):
        study = read_screen(simulate_screen(null_effects, 300, 30, seed=seed))
        false_count += (
            not any(" 0 responding genes" in note for note in study.notes)
            or bool(study.screen.dropped_cell_counts)
            or (compute_total_effects(study).q_value < 0.05).any()
        )
    assert false_count <= 1


def test_more_targets_than_the_limit_keeps_the_strongest():
    effects = {f"G{gene}_g1": {} for gene in range(1, 6)} | {"G0_g1": KNOCKDOWN}
    assert read_screen(simulate_screen(effects), max_variables=2).variables == ("G0", "G1")


def test_unassigned_cells_and_rare_combinations_are_counted_and_left_out():
    labels = CELLS.obs.guide.astype(object).copy()
    labels.iloc[:5], labels.iloc[5:7] = None, "G0_g1+KRASg1"
    study = read_screen(replace(CELLS, obs=CELLS.obs.assign(guide=labels)))
    counts = study.screen.dropped_cell_counts
    assert (counts["unassigned"], counts["in a rare combination of targets"]) == (5, 2)
    assert len(study) + sum(counts.values()) == len(labels)


def test_other_labels_are_mapped_by_table_pattern_or_control():
    expected, names = list_regimes(read_screen()), [*EFFECTS, "NTg1", "NTg2", "NTg3"]
    targets = {name: name[:-2].rstrip("_") for name in names}
    opaque = relabel({name: f"p{index}" for index, name in enumerate(names)})
    mapping = {f"p{index}": targets[name] for index, name in enumerate(names)}
    table = pd.DataFrame({"guide_id": list(mapping), "target_gene": list(mapping.values())})
    wrapped = relabel({name: f"v{name[-1]}:{targets[name]}" for name in names})
    for study in (
        read_screen(opaque, guides=table),
        read_screen(opaque, guides=mapping),
        read_screen(wrapped, guide_pattern=":(.+)"),
        read_screen(relabel(dict.fromkeys(names[-3:], "lacZ")), controls="lacZ"),
    ):
        assert list_regimes(study) == expected


def test_plain_gene_labels_keep_their_digits():
    labels = {name: "G0" if name < "G1" else "NKX2-1" for name in EFFECTS}
    assert read_screen(relabel(labels)).unmeasured_targets == ("NKX2-1",)


@pytest.mark.parametrize(
    ("cells", "options", "message"),
    [
        (relabel({f"NTg{n}": "lacZ" for n in "123"}), {}, "no recognisable control.*--control"),
        (CELLS, {"controls": "NTg9"}, "NTg9"),
        (CELLS, {"guide_pattern": "G.*"}, "must have one group"),
        (CELLS, {"guide_pattern": "("}, "no regular expression"),
        (CELLS, {"guides": pd.DataFrame({"a": [1]})}, "needs the columns 'guide' and 'target'"),
        (CELLS, {"max_variables": 0}, "max_variables"),
        (CELLS, {"max_variables": 5, "screen": False}, "need a column of guide labels"),
        (CELLS, {"layer": "counts"}, "no layer 'counts'.*--layer"),
        (replace(CELLS, X=CELLS.X * 0), {}, "no gene with a value other than 0.*--layer"),
    ],
)
def test_bad_input_names_the_option(cells, options, message):
    with pytest.raises(dolab.DolabError, match=message):
        read_screen(cells, **options)


def test_all_zero_target_is_named_and_becomes_unmeasured():
    study = read_screen(convert_to_frame(CELLS).assign(G3=0))
    assert study.unmeasured_targets == ("G3", "KRAS")
    assert any("0 in every cell: G3" in note and "--layer" in note for note in study.notes)


def test_screen_can_be_switched_off():
    study = read_screen(screen=False)
    assert (study.screen, len(study), len(study.regimes)) == (None, len(CELLS.obs), 11)


def test_replicates_relabelled_as_knockouts_show_no_effect():
    cells = simulate_screen({})
    labels = np.array(["NTg1", "G0_g1", "MYC_g1"])[cells.obs.replicate]
    study = read_screen(replace(cells, obs=cells.obs.assign(guide=labels)))
    assert compute_total_effects(study).q_value.isna().all()
    data = prepare_data(study)[0]
    means = data.compute_regime_means(data.values)[:, data.level_counts == 0]
    assert np.ptp(means, axis=0).max() < 1e-9
    assert any("No replicate holds both" in note for note in study.notes)


def test_commands_inspect_a_screen_and_write_its_total_effects():
    convert_to_frame(CELLS).iloc[:, [0, 1, 2, 3, -3, -2, -1]].to_csv("cells.csv", index=False)
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in OPTIONS.items()]
    runner = CliRunner()
    assert "G0_g3" in runner.invoke(app, ["inspect", "cells.csv", *flags]).stdout
    assert (
        "11 regimes" in runner.invoke(app, ["inspect", "cells.csv", "--no-screen", *flags]).stdout
    )
    assert (
        runner.invoke(app, ["learn", "cells.csv", "--total-effects=e.csv", *flags]).exit_code == 0
    )
    expected = compute_total_effects(dolab.read("cells.csv", **OPTIONS))
    pd.testing.assert_frame_equal(pd.read_csv("e.csv"), expected, check_dtype=False)
