"""`cross_validate`, with its defaults, on real data. Errors are in baseline variances."""

import dolab
from benchmarks.measure import get_data_directory, print_header, print_row

DATA_SETS = {"HPN-DREAM MCF7": "hpn_mcf7", "CellBox": "cellbox"}
VALIDATION_TITLES = (
    *("data", "experiments", "error", "mean response", "no change", "noise"),
    *("AUROC", "of mean response", "coverage", "confident edges", "replicated", "confirmed"),
)


def run(quick: bool) -> None:
    if (directory := get_data_directory()) is None:
        print("Skipped: DOLAB_DATA is unset.")
        return
    print_header(*VALIDATION_TITLES)
    for label, name in list(DATA_SETS.items())[: 1 if quick else None]:
        study = dolab.read(directory / name / "data.csv.gz", directory / name / "regimes.csv")
        print_validation(label, dolab.cross_validate(study))


def print_validation(label, validation):
    confident, replicated, testable, confirmed = validation.edge_counts.values()
    print_row(
        *(label, validation.predictions.regime.nunique(), *validation.errors.squared_error),
        *(validation.noise_floor, *validation.errors.auroc.iloc[:2], validation.coverage),
        *(confident, replicated, f"{confirmed} of {testable}"),
    )
