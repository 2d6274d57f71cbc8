"""The closed loop for a program: ask for experiments, run them, tell the results."""

import secrets
import tempfile
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from dolab.core.errors import DolabError, validate_count, validate_positive
from dolab.core.files import FilePath
from dolab.core.formatting import Names, normalize_names
from dolab.core.interventions import DEFAULT_SHIFTS, Shift
from dolab.core.progress import track_progress
from dolab.data.readers.frames import load_table
from dolab.data.regimes import Regime
from dolab.data.schema import SHEET_COLUMNS
from dolab.data.study import Study, as_study
from dolab.design.batch import Batch, Suggestion
from dolab.design.candidates import Setting, validate_costs
from dolab.design.optimization.errors import BudgetError
from dolab.design.pending import read_sheet_runs
from dolab.design.run_store import REJECTED_FILE, RUN_FILE, RunStore, write_frame
from dolab.design.run_table import RunTable, build_sheet_rows
from dolab.design.suggest import suggest
from dolab.discovery.learn import learn
from dolab.discovery.results.result import LearnResult
from dolab.graphs.knowledge import Knowledge

type ExperimentRunner = Callable[[dict[str, Setting], int], Any]


class UnsavedRun(NamedTuple):
    """The settings `do` and the measured `rows` of an experiment that could not be saved."""

    do: dict[str, Setting]
    rows: pd.DataFrame


class Loop:
    """A study that grows by one suggested experiment after another.

    Parameters
    ----------
    study
        The data so far, or the result of `learn` on them. With an outcome as the goal, it may be
        None, or a table with the columns to measure and no rows.
    folder
        A directory in which each result is saved at once, as a filled run sheet. A new loop adds
        the saved runs that `study` lacks. Several processes may share the directory.
    seed, knowledge
        As for `learn`.
    budget
        The maximum total cost of all experiments.
    **options
        Passed to `suggest`, such as `ranges`, or a goal like `maximize` with `constraints`.

    Attributes
    ----------
    study : Study or None
        All rows so far. A loop that starts without data has None until there are three.
    pending : list of Suggestion
        Experiments that `ask` has returned and `tell` has not yet received.
    finished : int
        The number of experiments received, including those loaded from `folder`.
    spent : float
        Their total cost.
    unsaved : list of UnsavedRun
        Results that could not be written to `folder`. They are not yet in `study`.

    Raises
    ------
    DolabError
        If an option is invalid, or `folder` cannot be created or holds an unreadable run.
    """

    def __init__(
        self,
        study: LearnResult | Study | pd.DataFrame | None,
        folder: FilePath | None = None,
        *,
        seed: int = 0,
        knowledge: Knowledge | None = None,
        budget: float | None = None,
        **options: Any,
    ) -> None:
        if budget is not None:
            validate_positive("budget", budget)
        self._learn_result = study if isinstance(study, LearnResult) else None
        self._data = _build_initial_data(study, options)
        self._learned_study = self.study
        self.pending: list[Suggestion] = []
        self.unsaved: list[UnsavedRun] = []
        self.finished, self.spent = 0, 0.0
        self._batch_size = options.pop("batch", 1)
        validate_count("batch", self._batch_size, 1)
        self._seed, self._knowledge, self._budget, self._options = seed, knowledge, budget, options
        self._costs: Mapping[str, float] = options.get("costs") or {}
        if self.study:
            validate_costs(self.study, self._costs)
        self._store = None if folder is None else RunStore(Path(folder).expanduser().absolute())
        if self._store:
            self._load_runs(self._store)

    @property
    def study(self) -> Study | None:
        """All rows so far."""
        return self._data.study if isinstance(self._data, RunTable) else self._data

    @property
    def found(self) -> LearnResult:
        """The result of `learn` on all rows so far. Ctrl-C raises, and keeps no partial result."""
        if (study := self.study) is None:
            raise DolabError("The loop has too few rows to learn from. Tell it more results first.")
        if self._learn_result is None or self._learned_study is not study:
            workers = self._options.get("workers")
            previous = self._learn_result
            start = previous if previous and previous.study.variables == study.variables else None
            result = learn(study, self._seed, workers, self._knowledge, start=start)
            if result.stopped:
                raise KeyboardInterrupt
            self._learn_result, self._learned_study = result, self.study
        return self._learn_result

    def ask(self, batch: int | None = None) -> Batch:
        """Suggest the next experiments, given those in `pending`, and add them to `pending`.

        Parameters
        ----------
        batch
            The number of experiments; by default the loop's option `batch`.

        Returns
        -------
        Batch
            The suggestions.

        Raises
        ------
        DolabError
            If no experiment is allowed or affordable.
        """
        finished_settings = []
        if isinstance(self._data, RunTable) and self.study is None:
            finished_settings = self._data.list_settings()
        suggestions = suggest(
            self.found if self.study else pd.DataFrame(columns=list(self._data.variables)),
            self._batch_size if batch is None else batch,
            seed=self._seed + self.finished,
            budget=self._get_remaining_budget(),
            pending=[*self.pending, *finished_settings],
            **self._options,
        )
        self.pending += suggestions
        return suggestions

    def tell(self, experiment: Suggestion | Mapping[str, Setting], rows: Any) -> None:
        """Save an experiment's rows, and add them to `study`.

        Parameters
        ----------
        experiment
            A suggestion, or the setting of each target.
        rows
            A table, or an array in the order of the variables. Hard targets may be omitted.

        Raises
        ------
        DolabError
            If the rows are invalid, in which case the message names the file that keeps them; or
            if they cannot be saved, in which case they are in `unsaved`.
        """
        do = dict(experiment.do if isinstance(experiment, Suggestion) else experiment)
        table = load_table(rows, "The new rows", self._data.variables)
        frame = table.with_column_names(table.get_column_names()).frame
        for index, run in enumerate(self.unsaved):
            if run.do == do and run.rows.equals(frame):  # a retry, which must count only once
                del self.unsaved[index]
                break
        self._record_run(do, frame)

    def retry_unsaved(self) -> None:
        """Call `tell` again for each result in `unsaved`.

        Raises
        ------
        DolabError
            As `tell` does.
        """
        while self.unsaved:
            self._record_run(*self.unsaved.pop(0))

    def run(
        self, laboratory: ExperimentRunner, experiments: int, stop_early: bool = True
    ) -> LearnResult:
        """Ask, run and tell until `experiments` are finished in total or the budget is spent.

        Parameters
        ----------
        laboratory
            Called as ``laboratory(do, rows)``; returns a table of `rows` rows measured under `do`.
        experiments
            The total number, including those that are already finished.
        stop_early
            Whether to stop when no suggestion is worthwhile.

        Returns
        -------
        Learned
            The result of `learn` on all rows.

        Raises
        ------
        DolabError
            Before calling `laboratory`, if its result could not be saved; or as `tell` does.
        """
        validate_count("experiments", experiments, 0)
        self.retry_unsaved()
        with track_progress("Running experiments", experiments) as advance:
            advance(self.finished)
            while self.finished < experiments and (self.pending or self._can_afford_experiment()):
                if not self.pending:
                    try:
                        self.ask(min(self._batch_size, experiments - self.finished))
                    except BudgetError:
                        if not self.finished:
                            raise
                    if stop_early:
                        self.pending = [entry for entry in self.pending if entry.worthwhile]
                if not self.pending:
                    break
                suggestion = self.pending[0]
                if self._store:
                    column_count = len(SHEET_COLUMNS) + len(self._data.variables)
                    self._store.validate_writable((suggestion.rows + 1) * column_count)
                self.tell(suggestion, laboratory(dict(suggestion.do), suggestion.rows))
                advance(1)
        return self.found

    def _load_runs(self, store: RunStore) -> None:
        if isinstance(self._data, Study):
            self._data, regimes = store.load_runs(self._data)
        else:
            runs = [run for path in store.list_paths() for run in read_sheet_runs(path, None)]
            self._data = self._data.extend([(table.frame, regime) for regime, table in runs])
            regimes = [regime for regime, _ in runs]
        for regime in regimes:
            self._count_experiment(regime)

    def _get_remaining_budget(self) -> float | None:
        if self._budget is None:
            return None
        return self._budget - self.spent - sum(suggestion.cost for suggestion in self.pending)

    def _can_afford_experiment(self) -> bool:
        """True before the first experiment, so that `suggest` reports an insufficient budget."""
        ranges: Names | None = self._options.get("ranges")
        outcomes = {self._options.get("causes_of"), *(self._options.get("effect") or ())[1:]}
        default_targets = [name for name in self._data.variables if name not in outcomes]
        settable = default_targets if ranges is None else normalize_names(ranges)
        min_cost = min((self._compute_cost([name]) for name in settable), default=0)
        budget = self._get_remaining_budget()
        return budget is None or not self.finished or min_cost <= budget * (1 + 1e-9)

    def _record_run(self, do: dict[str, Setting], frame: pd.DataFrame) -> None:
        if self._store is None:
            study, regime, _ = self._extend_study(do, frame, self.finished + 1)
        else:
            try:
                study, regime = self._save_run(self._store, do, frame)
            except (OSError, DolabError) as error:
                if isinstance(cause := error.__cause__ or error, OSError):
                    raise self._keep_unsaved(UnsavedRun(do, frame), cause) from error
                raise
        self._data = study
        self._count_experiment(regime)
        if matches := [suggestion for suggestion in self.pending if suggestion.do == do]:
            self.pending.remove(matches[0])

    def _save_run(
        self, store: RunStore, do: dict[str, Setting], frame: pd.DataFrame
    ) -> tuple[Study | RunTable, Regime]:
        """Label the run by its file's index, which is unique among concurrent writers."""
        with store.reserve_path(RUN_FILE, self.finished + 1) as (index, path):
            try:
                study, regime, frame = self._extend_study(do, frame, index)
            except DolabError as error:
                with store.reserve_path(REJECTED_FILE) as (_, rejected_path):
                    write_frame(rejected_path, frame)
                raise DolabError(f"{error} The rows are kept in {rejected_path}.") from error
            write_frame(path, build_sheet_rows(frame, regime))
        return study, regime

    def _keep_unsaved(self, run: UnsavedRun, cause: OSError) -> DolabError:
        """Keep `run` in memory and, if possible, in a temporary file. Return the error to raise."""
        self.unsaved.append(run)
        locations = "loop.unsaved"
        with suppress(OSError, DolabError):
            path = Path(tempfile.gettempdir(), f"dolab-unsaved-{secrets.token_hex(8)}.csv")
            locations += f" and in {write_frame(path, run.rows)}"
        return DolabError(
            f"Cannot save the experiment {run.do}: {cause.strerror}. Its rows are in {locations}. "
            "Make the directory writable, then call loop.retry_unsaved()."
        )

    def _extend_study(
        self, do: dict[str, Setting], frame: pd.DataFrame, index: int
    ) -> tuple[Study | RunTable, Regime, pd.DataFrame]:
        """Return the study with run `index`, its regime, and `frame` with all hard targets."""
        if not len(frame):
            raise DolabError("The experiment has no rows.")
        levels = self.study.levels if self.study else {}
        is_soft = {
            isinstance(setting, Shift) or (setting in DEFAULT_SHIFTS and name not in levels)
            for name, setting in do.items()
        }
        if len(is_soft) > 1:
            raise DolabError("An experiment either shifts its targets or sets them, not both.")
        if True in is_soft:
            regime = Regime(f"run {index}", "soft", tuple(do))
        else:
            regime = Regime(f"run {index}", "hard" if do else "observational", tuple(do))
            settings: dict[str, Any] = {name: do[name] for name in do if name not in frame}
            frame = frame.assign(**settings)
        if isinstance(self._data, RunTable):
            return self._data.extend([(frame, regime)]), regime, frame
        return self._data.append(frame, regime), regime, frame

    def _count_experiment(self, regime: Regime) -> None:
        self.finished += 1
        self.spent += self._compute_cost(regime.targets)

    def _compute_cost(self, targets: Iterable[str]) -> float:
        """A target may be a column that has not varied yet, and so is not among the variables."""
        return float(sum(self._costs.get(name, 1) for name in targets)) if self._costs else 1.0


def _build_initial_data(
    source: LearnResult | Study | pd.DataFrame | None, options: Mapping[str, Any]
) -> Study | RunTable:
    if source is None or (isinstance(source, pd.DataFrame) and not len(source)):
        names = [*normalize_names(options.get("ranges") or ())]
        names += [] if source is None else map(str, source.columns)
        names += filter(None, (options.get("maximize"), options.get("minimize")))
        names += [*(options.get("match") or ()), *(options.get("constraints") or ())]
        return RunTable(tuple(dict.fromkeys(names)))
    study = source.study if isinstance(source, LearnResult) else as_study(source)
    return study.unpooled or study  # saved runs are recognized by their own labels
