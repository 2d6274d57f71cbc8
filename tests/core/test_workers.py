import os
import threading

import pytest

from dolab.core.stopping import raise_if_cancelled
from dolab.core.workers import WorkerPool


def test_keyboard_interrupt_cancels_other_jobs():
    is_running, finished_jobs = threading.Event(), []

    def run_job(job):
        if job == "interrupted":
            is_running.wait()
            raise KeyboardInterrupt
        try:
            while True:
                is_running.set()
                raise_if_cancelled()
        finally:
            finished_jobs.append(job)

    with pytest.raises(KeyboardInterrupt), WorkerPool(2) as workers:
        list(workers.map(run_job, ["interrupted", "infinite"]))
    assert finished_jobs == ["infinite"]


def test_default_is_a_thread_per_core_and_none_inside_a_job(monkeypatch):
    monkeypatch.setattr(os, "process_cpu_count", lambda: 3)
    barrier = threading.Barrier(3, timeout=60)

    def list_thread_ids(_job):
        barrier.wait()
        with WorkerPool(None) as nested:
            return {threading.get_ident(), *nested.map(lambda _: threading.get_ident(), range(4))}

    with WorkerPool(None) as workers:
        assert len(set().union(*workers.map(list_thread_ids, range(6)))) == 3
