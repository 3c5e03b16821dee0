"""Processes that run trials, so that a crash or a hang costs only one."""

from __future__ import annotations

import importlib
import multiprocessing
import os
import queue
import time
from multiprocessing.connection import Connection
from typing import Any

CONTEXT = multiprocessing.get_context("forkserver")
START_SECONDS = 120  # PyTorch and CUDA take longer to start than any trial


class TrialError(Exception):
    pass


def _serve(connection: Connection, core: int, module: str) -> None:
    os.sched_setaffinity(0, [core])
    functions = importlib.import_module(module)
    if hasattr(functions, "warm_up"):
        functions.warm_up()
    connection.send(None)
    while True:
        try:
            name, arguments = connection.recv()
        except EOFError:
            return
        try:
            connection.send(getattr(functions, name)(*arguments))
        except Exception as error:
            # After an error of CUDA's, a process is of no more use.
            connection.send(TrialError(f"{type(error).__name__}: {error}"))
            return


class _Worker:
    def __init__(self, core: int, module: str, deadline: float) -> None:
        self._setting = (core, module)
        self._deadline = deadline
        self._process: Any = None

    def _receive(self, seconds: float) -> Any:
        seconds = max(min(seconds, self._deadline - time.monotonic()), 0)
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

    def call(self, seconds: float, name: str, arguments: Any) -> Any:
        if time.monotonic() > self._deadline:
            raise TrialError("not started in time")
        if self._process is None:
            self._connection, theirs = CONTEXT.Pipe()
            self._process = CONTEXT.Process(
                target=_serve, args=(theirs, *self._setting), daemon=True
            )
            self._process.start()
            theirs.close()
            self._receive(START_SECONDS)
        self._connection.send((name, arguments))
        return self._receive(seconds)


class Workers:
    """A process on each core, which calls a module's functions by name. Threads may share them."""

    def __init__(self, module: str, cores: list[int], seconds: float, deadline: float) -> None:
        self._seconds = seconds
        self._idle: queue.SimpleQueue[_Worker] = queue.SimpleQueue()
        for core in cores:
            self._idle.put(_Worker(core, module, deadline))

    def call(self, name: str, *arguments: Any) -> Any:
        worker = self._idle.get()
        try:
            return worker.call(self._seconds, name, arguments)
        finally:
            self._idle.put(worker)
