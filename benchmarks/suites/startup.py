"""Wall-clock time of whole commands, the minimum of five runs, and memory of a large search."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.measure import measure_command, print_header, print_row
from dolab.data.writing import write_study
from tests.support.systems import simulate_targeted_study


def run(quick: bool) -> None:
    with tempfile.TemporaryDirectory() as directory:
        os.environ["NUMBA_CACHE_DIR"] = directory
        small_command, large_command = (
            _prepare_search_command(variable_count, Path(directory)) for variable_count in (20, 500)
        )
        print_header("command", "figure")
        print_row(
            "first `dolab search`, which compiles", _format_min_time(small_command, run_count=1)
        )
        report = "report", *small_command[4:], "-o", f"{directory}/report.html"
        os.environ["NUMBA_CACHE_DIR"] = f"{directory}/report"
        for label in "first `dolab report`, which compiles", "`dolab report`, 20 variables":
            print_row(label, _format_min_time([*small_command[:3], *report], run_count=1))
        os.environ["NUMBA_CACHE_DIR"] = directory
        print_row("`import dolab`", _format_min_time([sys.executable, "-c", "import dolab"]))
        print_row("`dolab --help`", _format_min_time([sys.executable, "-m", "dolab", "--help"]))
        print_row("`dolab search`, 20 variables", _format_min_time(small_command))
        if not quick:
            print_row(
                "`dolab search`, 500 variables and 125 experiments",
                _format_min_time(large_command, run_count=1),
            )
            print_row(
                "the same, peak memory on Linux", f"{measure_command(large_command).megabytes} MB"
            )
        del os.environ["NUMBA_CACHE_DIR"]


def _prepare_search_command(variable_count: int, directory: Path) -> list[str]:
    data, regimes = write_study(
        simulate_targeted_study(variable_count, 4, 0)[0], directory / str(variable_count)
    )
    return [sys.executable, "-m", "dolab", "search", str(data), "--regimes", str(regimes)]


def _format_min_time(command: list[str], run_count: int = 5) -> str:
    times = []
    for _ in range(run_count):
        start = time.perf_counter()
        subprocess.run(command, check=True, capture_output=True)
        times.append(time.perf_counter() - start)
    return f"{min(times):.2f} s"
