"""A result file gives the live result's answers, holds no rows, and rejects damage."""

import io
import json
import random
import warnings
import zipfile

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import dolab
from dolab.cli.main import app
from dolab.core.errors import DolabWarning
from dolab.core.signatures import RESULT_MANIFEST_NAME
from dolab.discovery import learn
from dolab.drawing.scene import SIGN_COLOURS
from dolab.storage import archive
from tests.support.screens import simulate_screen

DO = {"X2": "down", "X9": 1.0}
TABLE_NAMES = [
    *("edges", "feedback_edges", "mechanisms"),
    *("probability", "hidden_probability", "ancestor_probability"),
]


def read_members(path):
    with zipfile.ZipFile(path) as file:
        return {name: file.read(name) for name in file.namelist()}


def write_members(path, members, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path, "w", compression) as file:
        for name, content in members.items():
            file.writestr(name, content)
    return path


def encode_array(array):
    stream = io.BytesIO()
    np.save(stream, array)
    return stream.getvalue()


def test_the_fixture_has_what_is_hard_to_store(result):
    assert result.followers
    assert result.feedback_loops
    assert len(result.posterior.study) < len(result.study)


@pytest.mark.parametrize("has_study", [False, True])
def test_the_answers_are_the_same_without_a_search(result, result_path, has_study, monkeypatch):
    monkeypatch.setattr(learn, "run_passes", None)
    stored = dolab.read_result(result_path, result.study if has_study else None)
    for name in TABLE_NAMES:
        pd.testing.assert_frame_equal(
            getattr(stored, name), getattr(result, name), check_exact=True
        )
    assert stored.whole_graph.to_dict() == result.whole_graph.to_dict()
    assert (str(stored), stored.assumptions) == (str(result), result.assumptions)
    assert stored.graph_samples() == result.graph_samples()
    assert dolab.predict_response(stored, DO).equals(dolab.predict_response(result, DO))
    assert {**stored.to_dict(), "targets": None} == {**result.to_dict(), "targets": None}


def test_the_command_draws_a_file_with_the_signs_of_the_live_result(result, result_path, tmp_path):
    outcome = CliRunner().invoke(app, ["draw", str(result_path), "-o", str(tmp_path / "file.svg")])
    assert outcome.exit_code == 0
    picture = (tmp_path / "file.svg").read_text("utf-8")
    assert picture == dolab.draw(result, tmp_path / "live.svg").read_text("utf-8")
    assert SIGN_COLOURS[-1] in picture


def test_a_screen_with_an_unmeasured_target_is_predicted_alike_from_its_file(tmp_path):
    effects = {"KRASg1": {2: -1.0}, "KRASg2": {2: -1.0}, "G0_g1": {0: -1.5}, "MYCg1": {}}
    with warnings.catch_warnings(action="ignore", category=DolabWarning):
        cells = simulate_screen(effects, gene_count=5)
        study = dolab.Study(
            cells, regime_column="guide", depth_column="umis", columns=cells.var_names
        )
        result = dolab.learn(study)
    path = dolab.write_result(result, tmp_path / "screen.dolab")
    observed = result.total_effects.query("regime == 'KRAS'").set_index("variable").change
    for do in {"KRAS": "down"}, {"KRAS": 0}, {"KRAS": "down", "G0": "down"}:
        table = dolab.predict_response(result, do)
        assert table.change[["KRAS", "MYC"]].tolist() == pytest.approx([-1, 0], abs=1e-6)
        assert table.change["G2"] == pytest.approx(observed["G2"], abs=0.1)
        assert table.loc["MYC"].abs().max() < 1e-4
        for rows in None, study:
            assert dolab.predict_response(dolab.read_result(path, rows), do).equals(table)


def test_with_its_study_the_result_is_whole_again(result, result_path, tmp_path):
    stored = dolab.read_result(result_path, result.study)
    assert np.array_equal(stored.posterior.factors, result.posterior.factors)
    assert stored.to_json() == result.to_json()
    ranges = {"X9": (-1, 1)}
    assert (
        dolab.suggest(stored, ranges=ranges).to_json()
        == dolab.suggest(result, ranges=ranges).to_json()
    )
    assert dolab.write_result(stored, tmp_path / "a.dolab").read_bytes() == result_path.read_bytes()


def test_rows_are_required_where_they_are_needed_and_other_rows_are_refused(result, result_path):
    with pytest.raises(dolab.DolabError, match="needs the rows"):
        dolab.suggest(dolab.read_result(result_path))
    frame = result.study.to_frame()
    frame.loc[7, "X5"] += 1e-9
    with pytest.raises(dolab.DolabError, match="was not learned from"):
        dolab.read_result(result_path, dolab.Study(frame, result.study.regimes))


def test_no_cell_of_the_data_is_stored(result, result_path):
    members, posterior = read_members(result_path), result.posterior
    arrays = [np.load(io.BytesIO(members[name])) for name in members if name.endswith(".npy")]
    assert not {len(result.study), len(posterior.study)} & {n for a in arrays for n in a.shape}
    numbers = []
    json.loads(members[RESULT_MANIFEST_NAME], parse_float=lambda text: numbers.append(float(text)))
    stored = np.concatenate([numbers, *(array.ravel() for array in arrays)])
    for cells in result.study.load_rows().values, posterior.data.values, posterior.factors:
        assert not np.isin(cells.round(12), stored.round(12)).any()
    targets, effects = (
        getattr(dolab.read_result(result_path), x) for x in ("targets", "total_effects")
    )
    is_single = effects.regime == "single"
    assert effects.change[is_single].isna().all()
    assert effects[~is_single].equals(result.total_effects[~is_single])
    assert targets["shift"].isna().tolist() == (targets.regime == "single").tolist()


def test_only_an_output_is_replaced(result, result_path, tmp_path):
    path = tmp_path / "result.dolab"
    path.write_bytes(result_path.read_bytes()[:-1])
    assert dolab.write_result(result, path).read_bytes() == result_path.read_bytes()
    write_members(path, {"notes.txt": b"mine"})
    with pytest.raises(dolab.DolabError, match="Will not replace"):
        dolab.write_result(result, path)
    with pytest.raises(dolab.DolabError, match="not a result file"):
        dolab.read_result(path)
    with pytest.raises(dolab.DolabError, match=r"not a \.dolab file"):
        dolab.report(result, result_path)


def test_a_truncated_or_later_file_gets_one_line(result_path, tmp_path):
    path, members = tmp_path / "bad.dolab", read_members(result_path)
    path.write_bytes(result_path.read_bytes()[:5000])
    with pytest.raises(
        dolab.DolabError, match=r"^Cannot read .*: the file is truncated or damaged"
    ):
        dolab.read_result(path)
    write_members(path, members | {RESULT_MANIFEST_NAME: b'{"version": 2}'})
    with pytest.raises(dolab.DolabError, match=r"^Cannot read .*version 2.*Upgrade dolab\.$"):
        dolab.read_result(path)


def test_pickles_and_oversized_members_are_not_loaded(result_path, tmp_path, monkeypatch):
    path, members = tmp_path / "bad.dolab", read_members(result_path)
    huge = members["models.npy"].replace(
        b"'shape': (2000, 10), }       ", b"'shape': (20000000000, 10), }"
    )
    assert huge != members["models.npy"]
    for content in huge, encode_array(np.full((2000, 10), 0, object)):
        with pytest.raises(dolab.DolabError, match="damaged"):
            dolab.read_result(write_members(path, members | {"models.npy": content}))
    monkeypatch.setattr(archive, "MAX_EXPANSION_SLACK", 0)
    write_members(path, {RESULT_MANIFEST_NAME: b" " * 10**6}, zipfile.ZIP_DEFLATED)
    with pytest.raises(dolab.DolabError, match="expands to 1,000,000 bytes"):
        dolab.read_result(path)
    sparse_content = archive.pack_archive({}, {"zeros": np.zeros(10**5)})
    assert len(archive.Archive(sparse_content).read_array("zeros", "f count")) == 10**5


def mutate_json(value, rng):
    if not isinstance(value, dict | list) or not value or rng.random() < 0.15:
        return rng.choice([None, -1, 10**9, 0.5, "text", [], {}, [[]], True])
    key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
    value[key] = mutate_json(value[key], rng)
    return value


def write_mutant(path, source, rng):
    members = read_members(source)
    name = rng.choice(list(members)[1:])
    match rng.randrange(4):
        case 0:
            content = bytearray(source.read_bytes())
            content[-1 - rng.randrange(rng.choice([3000, len(content)]))] ^= rng.randrange(1, 256)
            path.write_bytes(content)
            return
        case 1:
            manifest = mutate_json(json.loads(members[RESULT_MANIFEST_NAME]), rng)
            members[RESULT_MANIFEST_NAME] = json.dumps(manifest).encode()
        case 2:
            content = members[name] = bytearray(members[name])
            content[rng.randrange(80)] = rng.randrange(256)
        case 3:
            array = np.load(io.BytesIO(members[name]))
            variants = np.atleast_1d(array)[1:], array[None], array + 10**6, array * np.nan
            members[name] = encode_array(rng.choice(variants))
    write_members(path, members)


def test_a_mutated_file_is_usable_or_gets_one_line(result_path, tmp_path):
    rng, path, messages = random.Random(0), tmp_path / "mutant.dolab", []
    for _ in range(80):
        write_mutant(path, result_path, rng)
        try:
            stored = dolab.read_result(path)
            assert str(stored)
            with np.errstate(all="ignore"):
                assert len(dolab.predict_response(stored, {"X1": 1.0})) == 10
        except dolab.DolabError as error:
            messages.append(str(error))
    assert len(messages) > 40
    assert not any("\n" in message for message in messages)
