"""Runs blocking database work in daemon threads.

`ThreadPoolExecutor` joins its threads at exit, so a database that hangs would keep the process from exiting.
"""

import asyncio
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import Any, Generic, TypeVar

T = TypeVar("T")
C = TypeVar("C")


def run_in_thread(function: Callable[[], T]) -> Future[T]:
    """Calls the function in a new daemon thread."""
    future: Future[T] = Future()
    threading.Thread(target=_resolve, args=(future, function), name="toa-store", daemon=True).start()
    return future


async def wait_for(future: Future[T], seconds: float) -> T:
    """Awaits a thread's result. After the timeout, a job that has not started is cancelled."""
    async with asyncio.timeout(seconds):
        return await asyncio.wrap_future(future)


class Pool(Generic[C]):
    """Runs jobs in order of arrival, and lends each job a connector. Threads run only while there are jobs."""

    def __init__(self, connectors: list[C]) -> None:
        self.connectors = connectors
        self._idle = list(connectors)
        self._jobs: deque[tuple[Future[Any], Callable[[C], Any]]] = deque()
        self._lock = threading.Lock()

    def submit(self, job: Callable[[C], T]) -> Future[T]:
        future: Future[T] = Future()
        with self._lock:
            if self._idle:
                # Starting a thread can fail, and the connector must then stay in the idle list.
                run_in_thread(partial(self._run_jobs, self._idle[-1]))
                self._idle.pop()
            self._jobs.append((future, job))
        return future

    def _run_jobs(self, connector: C) -> None:
        while True:
            with self._lock:
                if not self._jobs:
                    self._idle.append(connector)
                    return
                future, job = self._jobs.popleft()
            _resolve(future, partial(job, connector))


def _resolve(future: Future[T], function: Callable[[], T]) -> None:
    """Gives the future the function's result or exception. The function is not called if the future was cancelled."""
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(function())
        except Exception as error:
            future.set_exception(error)
