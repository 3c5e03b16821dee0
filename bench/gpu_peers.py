"""Starts the GPU peers so that their slow, untimed parts overlap."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial

import machine
from catalog import Case
from workbench import CORES, HERE, MeasurementError, Record, Workbench, attempt, progress

PEER_BYTES = 3 * 2**30  # of host memory, generously: PyTorch and the largest model
READY = "ready to be timed"


class WaitingPeer:
    """A process that has imported PyTorch and made its model, but not yet timed anything."""

    def __init__(self, words: Sequence[object], timeout_seconds: float, **variables: str) -> None:
        self.timeout_seconds = timeout_seconds
        self.log = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115
        self.process = subprocess.Popen(
            list(map(str, words)),
            env={**os.environ, "OMP_NUM_THREADS": "2", **variables},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self.log,
            text=True,
        )

    @contextmanager
    def _deadline(self) -> Iterator[None]:
        timer = threading.Timer(self.timeout_seconds, self.process.kill)
        timer.start()
        try:
            yield
        finally:
            timer.cancel()

    def _read_until(self, start: str) -> str | None:
        """Libraries print lines of their own."""
        assert self.process.stdout is not None
        with self._deadline():
            return next((line for line in self.process.stdout if line.startswith(start)), None)

    def wait_until_ready(self) -> None:
        """A failure shows when it is measured."""
        self._read_until(READY)

    def measure(self) -> Record:
        """The process is then ended, since PyTorch takes seconds to end by itself."""
        assert self.process.stdin is not None
        with self.log, self.process:
            with suppress(BrokenPipeError):
                os.write(self.process.stdin.fileno(), b"go\n")
            result = self._read_until("{")
            self.process.kill()
            if result is None:
                self.log.seek(0)
                raise MeasurementError(f"no result: {self.log.read().strip()[-600:]}")
        return json.loads(result)


def _room_for_peers() -> int:
    return max(1, machine.available_bytes() // PEER_BYTES)


def _share_of_cores(compilers: int) -> dict[str, str]:
    return {"TORCHINDUCTOR_COMPILE_THREADS": str(max(2, CORES // compilers))}


class GpuPeers:
    """A peer that is left waiting ends with this process, when its standard input closes."""

    def __init__(self, bench: Workbench, precision: str) -> None:
        self.bench = bench
        self.precision = precision
        self.waiting: dict[tuple[str, str], WaitingPeer] = {}

    def prepare(self, cases: Sequence[Case], peers: Sequence[str]) -> None:
        """Afterwards the GPU and the cores are idle again."""
        room = _room_for_peers()
        compilers = min(len(cases), CORES, room) if "compiled" in peers else 0
        wanted = [(case.name, peer) for case in cases for peer in peers]
        for key in wanted[: room - compilers]:
            self.waiting[key] = self._start(*key)
        if compilers:
            with ThreadPoolExecutor(compilers) as pool:
                for case in cases:
                    fill = partial(self._fill_cache, case, compilers)
                    pool.submit(attempt, f"compiling the peer of {case.name}", fill)
        for peer in self.waiting.values():
            peer.wait_until_ready()

    def prepare_for_time_only(self, wanted: Sequence[tuple[str, str]]) -> None:
        """Much quicker, since each waits with its code compiled. Their memory is not measured."""
        wanted = wanted[: _room_for_peers()]
        for key in wanted:
            self.waiting[key] = self._start(*key, "compiled", **_share_of_cores(len(wanted)))
        for (model, _), peer in self.waiting.items():
            peer.wait_until_ready()
            progress(f"prepared the peer of {model}")

    def measure(self, case: Case, peer: str) -> Record:
        waiting = self.waiting.pop((case.name, peer), None)
        return (waiting or self._start(case.name, peer)).measure()

    def _words(self, model: str, peer: str) -> list[object]:
        return [sys.executable, HERE / "gpu_peer.py", model, peer, self.precision]

    def _start(self, model: str, peer: str, wait: str = "idle", **variables: str) -> WaitingPeer:
        words = [*self._words(model, peer), f"--wait={wait}"]
        return WaitingPeer(words, self.bench.timeout_seconds, **variables)

    def _fill_cache(self, case: Case, compilers: int) -> Record:
        words = [*self._words(case.name, "compiled"), "--compile-only"]
        self.bench.call(*words, OMP_NUM_THREADS="2", **_share_of_cores(compilers))
        progress(f"compiled the peer of {case.name}")
        return {}
