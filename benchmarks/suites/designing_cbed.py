"""`suggest` against CBED's strategies and random experiments with twice the rows, on CBED's
families. It takes several hours."""

import pandas as pd

from benchmarks.measure import print_header, print_row
from benchmarks.suites.designing import format_mean, measure_errors, print_area_table
from tests.support.loops import FAMILIES

_BASELINES = "random", "cbed-soft", "cbed-greedy"


def run(quick: bool) -> None:
    names = [name for name, family in FAMILIES.items() if family.row_count == 1]
    errors = {
        name: measure_errors(name, ["dolab", *_BASELINES], 2 if quick else 20)
        for name in (names[:1] if quick else names)
    }
    _print_single_row_table(errors)
    print_area_table(errors, _BASELINES)


def _print_single_row_table(by_family: dict[str, pd.DataFrame]) -> None:
    columns = [
        (strategy, row_count * (1 if strategy == "dolab" else 2))
        for row_count in (20, 50)
        for strategy in ("dolab", "random", "cbed-soft")
    ]
    print_header(
        "family", "systems", *(f"{strategy}, {row_count} rows" for strategy, row_count in columns)
    )
    for name, family_errors in by_family.items():
        print_row(
            name,
            len(family_errors.loc["dolab"]),
            *(
                format_mean(family_errors.loc[strategy][row_count])
                for strategy, row_count in columns
            ),
        )
