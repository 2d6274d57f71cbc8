"""Running jobs on threads, or on a Dask cluster."""

import logging
import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

from dolab.core.errors import DolabError, validate_count
from dolab.core.progress import print_status, track_progress
from dolab.core.stopping import (
    CancellationScope,
    get_current_scope,
    override_scope,
    raise_if_cancelled,
)
from dolab.core.version import VERSION

_CLUSTER_TIMEOUT_SECONDS = 10.0  # for the scheduler to answer, and for a worker to join
_POLL_INTERVAL_SECONDS = 0.5
_DEADLINE_GRACE_SECONDS = 2.0  # for remote jobs to return their partial results


@dataclass
class _ClusterConnection:
    client: Any  # a distributed.Client
    has_failed: bool = False


_connection: ContextVar[_ClusterConnection | None] = ContextVar("connection", default=None)
_is_in_job = ContextVar("is_in_job", default=False)


class WorkerPool:
    """A thread pool. On exit, running jobs are cancelled at their next `raise_if_cancelled`.

    A `thread_count` of None is one for each core of the process or, inside another pool's job, 1.
    """

    def __init__(self, thread_count: int | None) -> None:
        if thread_count is None:
            thread_count = 1 if _is_in_job.get() else os.process_cpu_count() or 1
        validate_count("workers", thread_count, 1)
        self._cancel_event = threading.Event()
        self._executor = ThreadPoolExecutor(thread_count) if thread_count > 1 else None

    def map[Job, Output](
        self, function: Callable[[Job], Output], jobs: Iterable[Job]
    ) -> Iterable[Output]:
        """Return `function` of each job, in order.

        Inside `cluster`, each job runs on a copy in another process, and again if that one dies.
        """
        jobs, connection = list(jobs), _connection.get()
        if len(jobs) > 1 and connection and not connection.has_failed:
            return self._map_on_cluster(connection, function, jobs)
        return self.map_locally(function, jobs)

    def map_locally[Job, Output](
        self, function: Callable[[Job], Output], jobs: Iterable[Job]
    ) -> Iterable[Output]:
        """Like `map`, for jobs that need this process's memory."""
        if self._executor is None:
            return map(function, jobs)
        scope = replace(get_current_scope(), cancel_event=self._cancel_event)
        return self._executor.map(partial(_run_job, scope, function), jobs)

    def _map_on_cluster[Job, Output](
        self, connection: _ClusterConnection, function: Callable[[Job], Output], jobs: list[Job]
    ) -> Iterator[Output]:
        """Yield the results from the cluster. If it fails, compute the remaining ones locally."""
        from distributed import KilledWorker
        from distributed.client import ClosedClientError

        client, scope = connection.client, replace(get_current_scope(), cancel_event=None)
        completed_count = 0
        try:
            # Each task contains its data. Scattered arguments would be lost with a worker.
            tasks = (partial(_run_remote_job, VERSION, scope, function, job) for job in jobs)
            futures = [client.submit(task, pure=False) for task in tasks]
            with track_progress("Jobs on the cluster", len(jobs)) as advance:
                while futures:
                    output, is_truncated = _wait_for_result(client, futures.pop(0), scope.deadline)
                    if is_truncated and scope.run:
                        scope.run.is_truncated = True
                    completed_count += 1
                    advance(1)
                    yield output
        except (OSError, CancelledError, KilledWorker, ClosedClientError) as error:
            connection.has_failed = True
            reason = "has no workers" if isinstance(error, _NoWorkersError) else "failed"
            print_status(f"Note: The cluster {reason}, so the work continues on this machine.")
            yield from self.map_locally(function, jobs[completed_count:])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._cancel_event.set()
        if self._executor:
            self._executor.shutdown(cancel_futures=True)


@contextmanager
def cluster(address: str) -> Iterator[None]:
    """Distribute long computations inside this `with` block over a Dask cluster.

    If the scheduler is lost, or has no workers for 10 s, one line on standard error says so and
    the computation continues locally, with the same result.

    Parameters
    ----------
    address
        The scheduler's address, such as ``"tcp://host:8786"``.

    Raises
    ------
    DolabError
        If Dask is not installed, or no scheduler answers at `address` within 10 s.
    """
    try:
        from dask import config
        from distributed import Client
    except ImportError:
        raise DolabError('A cluster needs Dask. In a clone: pip install ".[cluster]".') from None
    with ExitStack() as stack:
        # The client logs a traceback for each failure that `WorkerPool` reports in one line.
        for logger in map(logging.getLogger, ["distributed", "distributed.client"]):
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.CRITICAL + 1)
        try:
            client = Client(address, timeout=_CLUSTER_TIMEOUT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise DolabError(f"No Dask scheduler answers at {address!r}: {error}") from None
        stack.callback(_close_client, client)
        stack.enter_context(config.set({"distributed.admin.large-graph-warning-threshold": "2GB"}))
        stack.enter_context(_connection.set(_ClusterConnection(client)))
        yield


class _NoWorkersError(ConnectionError):
    pass


def _close_client(client: Any) -> None:
    with suppress(OSError):  # includes the timeout, if the scheduler does not answer
        client.close(timeout=_DEADLINE_GRACE_SECONDS)


def _wait_for_result(client: Any, future: Any, deadline: float) -> Any:
    """Return the result of a Dask `future`. Raise `OSError` if the cluster cannot compute it."""
    import asyncio

    # In the background, because a worker can also die between finishing a job and sending it.
    coroutine = client.gather(future, asynchronous=True)
    transfer = asyncio.run_coroutine_threadsafe(coroutine, client.loop.asyncio_loop)
    last_healthy_time = time.time()
    try:
        while not wait([transfer], _POLL_INTERVAL_SECONDS).done:
            if _has_workers(client, deadline):
                last_healthy_time = time.time()
            elif time.time() > min(last_healthy_time + _CLUSTER_TIMEOUT_SECONDS, deadline):
                raise _NoWorkersError
            if time.time() > deadline + _DEADLINE_GRACE_SECONDS:  # the workers are busy or hung
                raise_if_cancelled()
        return transfer.result()
    finally:
        transfer.cancel()


def _has_workers(client: Any, deadline: float) -> bool:
    """Ask the scheduler. Raise `OSError` if it does not answer in time."""
    if client.status != "running":
        raise ConnectionError
    timeout = min(_CLUSTER_TIMEOUT_SECONDS, max(deadline - time.time(), _DEADLINE_GRACE_SECONDS))
    return bool(client.sync(client.scheduler.ncores, callback_timeout=timeout))


def _run_remote_job[Job, Output](
    client_version: str, scope: CancellationScope, function: Callable[[Job], Output], job: Job
) -> tuple[Output, bool]:
    """Return the job's output, and whether the time limit truncated it."""
    if client_version != VERSION:
        raise DolabError(f"A cluster worker has dolab {VERSION}, but the client {client_version}.")
    return _run_job(scope, function, job), bool(scope.run and scope.run.is_truncated)


def _run_job[Job, Output](
    scope: CancellationScope, function: Callable[[Job], Output], job: Job
) -> Output:
    with override_scope(**vars(scope)), _is_in_job.set(True):
        return function(job)
