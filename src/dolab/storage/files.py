"""`write_result` and `read_result`."""

import tokenize
import zipfile
import zlib
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from dolab.core.errors import DolabError
from dolab.core.files import FilePath, validate_output_path, write_output
from dolab.core.signatures import RESULT_SUFFIX, is_result_archive
from dolab.data.study import Study, as_study
from dolab.discovery.results.result import LearnResult
from dolab.reporting.edge_table import format_edge_table
from dolab.storage import export
from dolab.storage.archive import Archive
from dolab.storage.encoding import compute_fingerprint, decode_result, encode_result, restore_result
from dolab.storage.stored_result import StoredResult

RESULT_SUFFIXES = RESULT_SUFFIX, ".csv", ".json", ".graphml", ".sif"

_DAMAGE_ERRORS = (
    *(zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, SyntaxError, tokenize.TokenError),
    *(ValueError, TypeError, LookupError, AttributeError, ArithmeticError),
)


def write_result(
    result: LearnResult, path: FilePath, inputs: Iterable[Path] = (), *, overwrite: bool = False
) -> Path:
    """Write a result of `learn` to a file, which holds no row of the data.

    Parameters
    ----------
    result
        A result of `learn`.
    path
        The destination. Its suffix selects the format: `.dolab` for the result file that
        `read_result` opens, `.json`, `.graphml`, or `.sif`, which comes with a table of the edges'
        attributes. Any other suffix gives the edge table as CSV.
    inputs
        Files that must not be replaced, besides those of the study.
    overwrite
        Whether to replace an existing file that is not recognised as an output of dolab.

    Returns
    -------
    pathlib.Path
        `path`.

    Raises
    ------
    DolabError
        If `path` may not be written, or its format cannot represent a variable's name.
    """
    if not isinstance(result, LearnResult):
        raise DolabError(f"result must be what learn returns, not {type(result).__name__}.")
    inputs = [*inputs, *(() if isinstance(result, StoredResult) else result.study.files)]
    destination = Path(path)
    match destination.suffix.casefold():
        case ".dolab":
            contents = {destination: encode_result(result)}
        case ".json":
            contents = {destination: f"{result.to_json()}\n".encode()}
        case ".graphml":
            contents = {destination: export.format_graphml(result)}
        case ".sif":
            network, attributes = export.format_sif(result)
            contents = {destination: network, destination.with_suffix(".edges.csv"): attributes}
        case _:
            contents = {destination: format_edge_table(result)}
    for file, content in contents.items():
        validate_output_path(
            file,
            inputs,
            overwrite=overwrite,
            suffixes=RESULT_SUFFIXES,
            is_replaceable=content.__eq__,
        )
    for file, content in contents.items():
        write_output(file, content, overwrite=True)
    return destination


def read_result(path: FilePath, study: Study | pd.DataFrame | None = None) -> LearnResult:
    """Read a result file. It gives the same answers as the result that was written, with no search.

    Parameters
    ----------
    path
        A `.dolab` file.
    study
        The study that the result was learned from, read with the same options. `suggest` and
        `report` need it; the graph, the tables, `draw` and `predict_response` do not.

    Returns
    -------
    LearnResult

    Raises
    ------
    DolabError
        If the file is not a result file, is damaged or has a later version, or if `study` is not
        the one that it was learned from.
    """
    try:
        content = Path(path).expanduser().read_bytes()
    except OSError as error:
        raise DolabError(f"Cannot read {path}: {error.strerror}.") from error
    if not is_result_archive(content):
        raise DolabError(
            f"{path} is not a result file. `dolab learn DATA -o NAME.dolab` writes one."
        )
    try:
        archive = Archive(content)
        result, fingerprint = decode_result(archive), archive.manifest["fingerprint"]
    except DolabError as error:
        raise DolabError(f"Cannot read {path}: {' '.join(str(error).split())}") from error
    except _DAMAGE_ERRORS as error:
        raise DolabError(f"Cannot read {path}: the file is truncated or damaged.") from error
    if study is None:
        return result
    study = as_study(study).pool_runs()
    if compute_fingerprint(study) != fingerprint:
        raise DolabError(
            f"{path} was not learned from {study.source} ({study}), but from "
            f"{result.describe_study()}. Give the same data with the same options, or learn again."
        )
    return restore_result(result, study)
