"""Results on a Dask cluster of two local worker processes."""

import os
import signal
from functools import partial

import pytest
from distributed import LocalCluster
from scipy.stats import norm
from typer.testing import CliRunner

import dolab
from dolab.cli.main import app
from dolab.core.workers import WorkerPool
from dolab.discovery.search.order import restarts
from dolab.models.generators import erdos_renyi, random_linear
from dolab.prediction import validation

STUDY = dolab.simulate(random_linear(erdos_renyi(30, 6)), 150, [{"X1": norm(2)}], 50)


@pytest.fixture(scope="module")
def address():
    with LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as cluster:
        yield cluster.scheduler_address


def get_process_id(_job):
    return os.getpid()


def die_once(marker):
    if not marker.exists():
        marker.touch()
        os.kill(os.getpid(), signal.SIGKILL)


def run_batch_and_die_once(marker, *arguments):
    if arguments[-1][0][1] == 3:
        die_once(marker)
    return restarts._run_batch(*arguments)


def predict_fold_and_die_once(marker, *arguments):
    die_once(marker)
    return validation._predict_fold(*arguments)


def test_jobs_run_in_other_processes(address):
    with dolab.cluster(address), WorkerPool(1) as workers:
        assert os.getpid() not in list(workers.map(get_process_id, range(4)))


def test_chains_give_the_same_result(address):
    expected = dolab.learn(STUDY).to_json()
    with dolab.cluster(address):
        assert dolab.learn(STUDY).to_json() == expected


def test_candidates_give_the_same_result(address):
    result, targets = dolab.learn(STUDY), STUDY.variables[:20]
    expected = dolab.suggest(result, rows=2, ranges=targets).to_json()
    with dolab.cluster(address):
        assert dolab.suggest(result, rows=2, ranges=targets).to_json() == expected


def test_restarts_give_the_same_result_when_a_worker_is_killed(address, monkeypatch, tmp_path):
    expected = dolab.search(STUDY, restarts=60)
    monkeypatch.setattr(restarts, "_run_batch", partial(run_batch_and_die_once, tmp_path / "died"))
    with dolab.cluster(address):
        assert dolab.search(STUDY, restarts=60) == expected
    assert (tmp_path / "died").exists()


def test_folds_give_the_same_result_when_a_worker_is_killed(address, monkeypatch, tmp_path):
    study = dolab.simulate(random_linear(erdos_renyi(4, 2)), 60, [{"X1": 2.0}, {"X2": 2.0}], 20)
    expected = dolab.cross_validate(study).to_json()
    predict_fold = partial(predict_fold_and_die_once, tmp_path / "died")
    monkeypatch.setattr(validation, "_predict_fold", predict_fold)
    with dolab.cluster(address):
        assert dolab.cross_validate(study).to_json() == expected
    assert (tmp_path / "died").exists()


def test_command_line_accepts_scheduler(address, tmp_path):
    STUDY.to_frame().to_csv(tmp_path / "data.csv", index=False)
    STUDY.regimes_frame().to_csv(tmp_path / "regimes.csv", index=False)
    command = ["search", str(tmp_path / "data.csv"), "--regimes", str(tmp_path / "regimes.csv")]
    expected, actual = (
        CliRunner().invoke(app, command + options) for options in ([], ["--scheduler", address])
    )
    assert actual.exit_code == 0
    assert actual.stdout == expected.stdout


def test_error_names_malformed_address():
    with pytest.raises(dolab.DolabError, match="'nonsense://'"), dolab.cluster("nonsense://"):
        pass
