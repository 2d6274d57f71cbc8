"""The members of a result file, and their conversion to and from a result.

Nothing by row is stored. With the study, the sample of rows, the splines and the draws of latent
factors are computed again, which involves no search.
"""

import hashlib
import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dolab.core.arrays import BoolArray, FloatArray
from dolab.core.errors import DolabError, validate_count
from dolab.core.version import VERSION
from dolab.data.study import Study
from dolab.discovery.calibration.classifier import PairProbabilities
from dolab.discovery.constraints import Constraints
from dolab.discovery.evidence.linear_system import compute_factor_statistics
from dolab.discovery.graph_estimate import GraphEstimate
from dolab.discovery.learn import sample_rows
from dolab.discovery.posterior import Family, Posterior
from dolab.discovery.preprocessing.prepared import prepare_data
from dolab.discovery.results.result import LearnResult
from dolab.discovery.results.summary import SummaryGraph, find_design
from dolab.drawing.layout import DrawnEdge
from dolab.graphs.equivalence import InterventionFamily
from dolab.graphs.mixed_graph import MixedGraph
from dolab.prediction.columns import BASIS_CENTERS, MIN_GROUP_SIZE, Columns
from dolab.prediction.equations import Equations
from dolab.prediction.model import RESPONSE_MODELS, Calibration, ResponseModel, get_response_model
from dolab.reporting.pictures import STORED_EDGES, list_drawn_edges
from dolab.storage.archive import Archive, pack_archive
from dolab.storage.stored_result import StoredPosterior, StoredResult

# Each array's type and axes, in the notation of `Archive.read_array`
_MATRIX, _BY_COLUMN = "f variables variables", "f columns"
_PROBABILITY_SPECS = {
    **dict.fromkeys(["edge", "feedback", "confounded", "ancestor"], _MATRIX),
    "factor_child": "f variables",
}
_ESTIMATE_SPECS = {
    "probability": _MATRIX,
    "adjacency": _MATRIX,
    "default_order": "i<variables variables",
}
_COLUMN_SPECS = {
    "variable_indices": "i<variables columns",
    "level_indices": "i columns",
    "log_offsets": "f? columns",
    **dict.fromkeys(["centers", "scales", "means", "stds", "baselines"], _BY_COLUMN),
    "basis_means": f"f columns {len(BASIS_CENTERS)}",
}
_EQUATION_SPECS = {
    "edges": "i<columns slopes 2",
    "slopes": "f draws slopes",
    "curved_edges": "i<columns curves 2",
    "curve_weights": f"f draws curves {len(BASIS_CENTERS)}",
}
_CALIBRATION_SPECS = {
    **dict.fromkeys(["dose_scales", "novel_variances"], _BY_COLUMN),
    **dict.fromkeys(["directional_offsets", "directional_doses"], "f 2 columns"),
    **dict.fromkeys(["effects", "effect_variances"], "f effects columns"),
    "targets": "i<columns targets",
    **dict.fromkeys(["gain", "relative_error"], "f"),
}
_PAIR_LISTS = "directed", "undirected", "confounded", "feedback"
_DRAWN_KINDS = "->", "--", "<->", "feedback"
_TABLE_NAMES = "edges", "feedback_edges", "mechanisms", "targets", "total_effects"
_REGIME_STATISTICS = ["shift", "change", "standard_error", "q_value"]


def encode_result(result: LearnResult) -> bytes:
    """Return the content of the result file of `result`, which must have its study."""
    posterior, summary, study = result.posterior, result.summary_graph, result.study
    model, arrays = get_response_model(result), dict[str, NDArray[Any]]()
    groups = [
        ("probabilities", posterior.probabilities, _PROBABILITY_SPECS),
        ("columns", model.columns, _COLUMN_SPECS),
        ("equations", model.equations, _EQUATION_SPECS),
        ("calibration", model.calibration, _CALIBRATION_SPECS),
    ]
    if result.factor_inputs:
        groups.append(("factors", result.factor_inputs[0], _ESTIMATE_SPECS))
        arrays["factors/is_target"] = result.factor_inputs[1]
    for prefix, source, specs in groups:
        arrays |= {f"{prefix}/{name}": np.asarray(getattr(source, name)) for name in specs}
    pattern, constraints = summary.pattern, result.constraints
    pair_lists = pattern.list_directed_edges(), pattern.list_undirected_edges()
    for name, pairs in zip(
        _PAIR_LISTS, (*pair_lists, summary.confounded_pairs, summary.feedback_edges), strict=True
    ):
        arrays[f"graph/{name}"] = np.array(pairs, np.int64).reshape(-1, 2)
    arrays |= {
        "graph/order": posterior.estimate.default_order,
        "models": posterior.models,
        "constraints/allowed": constraints.allowed,
        "constraints/required": _build_mask(constraints.required),
        "constraints/predecessors": _build_mask(constraints.predecessors),
    }
    tables = _list_tables(result)
    description = {key: None if key in tables else v for key, v in result.to_dict().items()}
    manifest = {
        "dolab_version": VERSION,
        "fingerprint": compute_fingerprint(study),
        "max_rows": result.max_rows and int(result.max_rows),
        "has_factors": result.factor_inputs is not None,
        "description": {**description, "heading": str(study)},
        "feedback_components": summary.feedback_components,
        "families": posterior.families,
        "drawn_edges": list_drawn_edges(result),
        "tables": {name: _encode_table(name, table, arrays) for name, table in tables.items()},
    }
    return pack_archive(manifest, arrays)


def decode_result(archive: Archive) -> StoredResult:
    """Return the result in `archive`, after validating what its methods rely on."""
    manifest, description = archive.manifest, archive.manifest["description"]
    variables, seed = tuple(description["study"]["variables"]), description["seed"]
    validate_count("seed", seed, 0)
    count = archive.sizes["variables"] = len(variables)
    probabilities = PairProbabilities(**archive.read_arrays("probabilities", _PROBABILITY_SPECS))
    order = archive.read_array("graph/order", "i<variables variables")
    estimate = GraphEstimate(probabilities.edge, probabilities.adjacency, order)
    families = [
        Family(_decode_indices([child], count)[0], *(_decode_indices(x, count) for x in sources))
        for child, *sources in manifest["families"]
    ]
    archive.sizes["families"] = len(families)
    models = archive.read_array("models", "i<families samples variables")
    directed, undirected, confounded, feedback = (
        [(a, b) for a, b in archive.read_array(f"graph/{name}", f"i<variables {name} 2").tolist()]
        for name in _PAIR_LISTS
    )
    components = [list(_decode_indices(x, count)) for x in manifest["feedback_components"]]
    pattern, design = MixedGraph(count, directed, undirected), InterventionFamily([])
    allowed, required, predecessors = (
        archive.read_array(f"constraints/{name}", "b variables variables")
        for name in ("allowed", "required", "predecessors")
    )
    factor_inputs = None
    if manifest["has_factors"]:
        factor_inputs = (
            GraphEstimate(**archive.read_arrays("factors", _ESTIMATE_SPECS)),
            archive.read_array("factors/is_target", "b variables regimes"),
        )
    fields = {
        "posterior": StoredPosterior(probabilities, estimate, families, models),
        "summary_graph": SummaryGraph(
            estimate.dag, pattern, confounded, feedback, components, design
        ),
        "constraints": Constraints(allowed, _list_rows(required), _list_rows(predecessors)),
        **{key: description[key] for key in ("sampling_error", "seed", "stopped")},
        "max_rows": manifest["max_rows"],
        "factor_inputs": factor_inputs,
    }
    tables = {
        name: _decode_table(archive, name, manifest["tables"][name])
        for name in _TABLE_NAMES
        if name != "total_effects" or name in manifest["tables"]
    }
    result = StoredResult(fields, tables, description)
    model = RESPONSE_MODELS[result] = _decode_model(archive, result, description["study"]["levels"])
    STORED_EDGES[result] = [
        _decode_drawn_edge(DrawnEdge(*x), count) for x in manifest["drawn_edges"]
    ]
    _ = result.whole_graph, result.assumptions, str(result), result.to_json(), model.column_names
    return result


def restore_result(stored: StoredResult, study: Study) -> LearnResult:
    """Return the result that `learn` gave for `study`, from which `stored` was learned."""
    sample = sample_rows(study, stored.max_rows, stored.seed)
    data, order = prepare_data(sample)
    factors: FloatArray = np.empty((data.row_count, 0))
    if stored.factor_inputs:
        factors = compute_factor_statistics(data, *stored.factor_inputs).factors
    data = data.select_variables(np.argsort(order))
    posterior = Posterior(sample, data, factors=factors, **vars(stored.posterior))
    summary = SummaryGraph(**{**vars(stored.summary_graph), "design": find_design(posterior)})
    result = LearnResult(
        *(study, posterior, summary, stored.constraints, stored.sampling_error, stored.seed),
        *(stored.stopped, stored.max_rows, stored.factor_inputs),
    )
    RESPONSE_MODELS[result] = RESPONSE_MODELS[stored]
    return result


def compute_fingerprint(study: Study) -> str:
    """Return a SHA-256 digest of everything in `study` that `learn` reads, in the rows' order."""
    regimes = [(r.name, r.kind, r.targets, r.inputs) for r in study.regimes]
    names = [study.variables, study.levels, study.unmeasured_targets, regimes]
    digest = hashlib.sha256(json.dumps(names).encode())
    dependence = study.dependence
    labels = dependence.cluster_indices, dependence.batch_indices, dependence.time_order
    for column in study.rows.regime_indices, *labels, study.depths, study.weights:
        digest.update(b"none" if column is None else _encode_numbers(column))
    for chunk in study.chunks():
        digest.update(_encode_numbers(chunk.values))
    return digest.hexdigest()


def _encode_numbers(values: NDArray[Any]) -> bytes:
    """Return the bytes of `values` in row-major order, with one form of NaN and one of zero."""
    return np.where(np.isnan(values), np.nan, values + 0.0).astype("<f8").tobytes()


def _list_tables(result: LearnResult) -> dict[str, pd.DataFrame]:
    """Return the result's tables, without the statistics of regimes that are almost one row."""
    study, tables = result.study, {}
    small = [
        r.name for r, size in zip(study.regimes, study.sizes, strict=True) if size < MIN_GROUP_SIZE
    ]
    for name in _TABLE_NAMES:
        try:
            table = tables[name] = getattr(result, name).copy()
        except DolabError:  # total effects need an observational regime
            continue
        if "regime" in table:
            table.loc[table.regime.isin(small), table.columns.intersection(_REGIME_STATISTICS)] = (
                np.nan
            )
    return tables


def _encode_table(
    name: str, table: pd.DataFrame, arrays: dict[str, NDArray[Any]]
) -> dict[str, str | list[str]]:
    """Return each text column's cells. Add any other to `arrays`, and return its dtype's kind."""
    columns: dict[str, str | list[str]] = {}
    for label in table:
        if (kind := table[label].dtype.kind) in "fi":
            arrays[f"{name}/{label}"] = table[label].to_numpy()
        columns[str(label)] = kind if kind in "fi" else table[label].tolist()
    return columns


def _decode_table(archive: Archive, name: str, columns: Mapping[str, Any]) -> pd.DataFrame:
    specs = {"f": f"f? {name}_rows", "i": f"i {name}_rows"}
    return pd.DataFrame(
        {
            label: archive.read_array(f"{name}/{label}", specs[cells])
            if isinstance(cells, str)
            else pd.Series(list(map(str, cells)), dtype="str" if cells else object)
            for label, cells in columns.items()
        }
    )


def _decode_model(
    archive: Archive, result: StoredResult, levels: Mapping[str, Sequence[str]]
) -> ResponseModel:
    columns = Columns(**archive.read_arrays("columns", _COLUMN_SPECS))
    equations = Equations(**archive.read_arrays("equations", _EQUATION_SPECS))
    calibration = Calibration(**archive.read_arrays("calibration", _CALIBRATION_SPECS))
    if len(calibration.effects) != len(calibration.targets) + 2:
        raise ValueError("the effects do not match the targets")
    level_tuples = {name: tuple(values) for name, values in levels.items()}
    return ResponseModel(
        result.variables, level_tuples, columns, equations, calibration, result.seed
    )


def _decode_drawn_edge(edge: DrawnEdge, count: int) -> DrawnEdge:
    _decode_indices([edge.tail, edge.head], count)
    is_valid = edge.kind in _DRAWN_KINDS and edge.sign in (-1, 0, 1) and 0 <= edge.probability <= 1
    if not is_valid:
        raise ValueError("a drawn edge has an invalid kind, sign or probability")
    return edge


def _decode_indices(indices: Sequence[object], count: int) -> tuple[int, ...]:
    valid = tuple(index for index in indices if type(index) is int and 0 <= index < count)
    if len(valid) < len(indices):
        raise ValueError("a variable's index is out of range")
    return valid


def _build_mask(index_lists: Sequence[Sequence[int]]) -> BoolArray:
    mask = np.zeros((len(index_lists), len(index_lists)), np.bool_)
    for row, indices in zip(mask, index_lists, strict=True):
        row[list(indices)] = True
    return mask


def _list_rows(mask: BoolArray) -> list[list[int]]:
    return [np.flatnonzero(row).tolist() for row in mask]
