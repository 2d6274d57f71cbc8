"""Run dolab and its peers on one core, and print the results as Markdown tables."""

import argparse
import importlib
import inspect
import os
import pkgutil
from pathlib import Path

from benchmarks import suites


def run_suite(name: str, quick: bool, cache_directory: Path | None) -> None:
    """Print one suite's tables, or a note if it requires a peer that is not installed."""
    print(f"\n## {name}\n", flush=True)
    try:
        suite = importlib.import_module(f"benchmarks.suites.{name}")
        print(f"{suite.__doc__}\n", flush=True)
        uses_cache = "cache_directory" in inspect.signature(suite.run).parameters
        suite.run(quick, *[cache_directory] * uses_cache)
    except ModuleNotFoundError as error:
        if error.name.partition(".")[0] in ("dolab", "benchmarks", "tests"):
            raise
        print(f"\nSkipped the rest of {name}: {error.name} is not installed.", flush=True)


def main() -> None:
    names = [module.name for module in pkgutil.iter_modules(suites.__path__)]
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", help=f"any of {', '.join(names)}; by default all")
    parser.add_argument("--quick", action="store_true", help="small cases and few seeds only")
    parser.add_argument(
        "--cache-directory", type=Path, help="stores the optimization baseline's runs for reuse"
    )
    arguments = parser.parse_args()
    if unknown := set(arguments.suites) - set(names):
        parser.error(f"unknown suite: {', '.join(sorted(unknown))}")
    for library in "OMP", "OPENBLAS", "MKL", "NUMBA", "RAYON":
        os.environ[f"{library}_NUM_THREADS"] = "1"  # read at import, so suites are imported late
    # The default of `workers`, in this process and in the commands that it starts.
    os.process_cpu_count, os.environ["PYTHON_CPU_COUNT"] = lambda: 1, "1"
    for name in arguments.suites or names:
        run_suite(name, arguments.quick, arguments.cache_directory)


main()
