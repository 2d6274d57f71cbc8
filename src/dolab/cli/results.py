"""Result files as arguments of commands: as GRAPH, or as --result beside DATA."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import dolab
from dolab.core.errors import DolabError
from dolab.core.signatures import RESULT_SUFFIX

if TYPE_CHECKING:
    from dolab.discovery.results.result import LearnResult

ResultFile = Annotated[
    Path | None,
    typer.Option("--result", metavar="FILE", help="A .dolab file from these data, not to relearn."),
]


def is_result_file(argument: str | Path) -> bool:
    return os.fspath(argument).casefold().endswith(RESULT_SUFFIX)


def read_or_learn_result(
    path: Path | None,
    study: dolab.Study | None,
    knowledge: dolab.Knowledge,
    seed: int,
    workers: int | None = None,
    time_limit: float | None = None,
    max_rows: int | None = None,
) -> LearnResult:
    """Return the result in the file `path`, or without one that of `learn`."""
    if path is None:
        assert study is not None
        return dolab.learn(
            study, seed, workers, knowledge, time_limit=time_limit, max_rows=max_rows
        )
    if knowledge or max_rows is not None:
        raise DolabError(
            f"{path} is already learned. Give knowledge and --max-rows to `dolab learn` instead."
        )
    return dolab.read_result(path, study)
