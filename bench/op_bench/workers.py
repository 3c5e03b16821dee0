"""Processes that run trials, so that a crash or a hang costs only one."""

from __future__ import annotations

import multiprocessing
import os
import queue
import time
from collections.abc import Callable, Collection
from multiprocessing.connection import Connection
from typing import Any

CONTEXT = multiprocessing.get_context("forkserver")


class TrialError(Exception):
    pass


def _serve(connection: Connection, cores: Collection[int]) -> None:
    os.sched_setaffinity(0, cores)
    while True:
        try:
            function, arguments = connection.recv()
        except EOFError:
            return
        try:
            connection.send(function(*arguments))
        except Exception as error:
            # After an error of CUDA's, a process is of no more use.
            connection.send(TrialError(f"{type(error).__name__}: {error}"))
            return


class _Worker:
    def __init__(self, cores: Collection[int]) -> None:
        self._cores = cores
        self._process: Any = None

    def call(self, seconds: float, function: Callable[..., Any], arguments: Any) -> Any:
        if self._process is None:
            self._connection, theirs = CONTEXT.Pipe()
            self._process = CONTEXT.Process(target=_serve, args=(theirs, self._cores), daemon=True)
            self._process.start()
            theirs.close()
        self._connection.send((function, arguments))
        try:
            is_done = self._connection.poll(seconds)
            result = self._connection.recv() if is_done else TrialError(f"over {seconds:.0f} s")
        except (EOFError, ConnectionError):
            result = TrialError("crashed")
        if isinstance(result, TrialError):
            self._process.kill()
            self._process = None
            raise result
        return result


class Workers:
    """One process on each set of cores. Threads may call at once, and wait for a free one."""

    def __init__(self, cores: list[list[int]], seconds: float, deadline: float) -> None:
        self._seconds = seconds
        self._deadline = deadline
        self._idle: queue.SimpleQueue[_Worker] = queue.SimpleQueue()
        for each in cores:
            self._idle.put(_Worker(each))

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        worker = self._idle.get()
        try:
            left = self._deadline - time.monotonic()
            if left <= 0:
                raise TrialError("not started in time")
            return worker.call(min(self._seconds, left), function, arguments)
        finally:
            self._idle.put(worker)
