"""Starts the GPU peers so that their slow, untimed parts overlap."""

from __future__ import annotations

import json
import os
import select
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import machine
from catalog import Case
from workbench import CORES, HERE, MeasurementError, Record, Workbench, attempt, progress

PEER_BYTES = 3 * 2**30  # of host memory, generously: PyTorch and the largest model


class WaitingPeer:
    """A process that has imported PyTorch and made its model, but not yet touched the GPU."""

    def __init__(self, words: Sequence[object], timeout_seconds: float) -> None:
        self.timeout_seconds = timeout_seconds
        self.log = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115
        self.process = subprocess.Popen(
            [*map(str, words), "--wait"],
            env={**os.environ, "OMP_NUM_THREADS": "2"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self.log,
            text=True,
        )

    def wait_until_ready(self) -> None:
        """It prints a line then. A failure shows when it is measured."""
        assert self.process.stdout is not None
        select.select([self.process.stdout], [], [], self.timeout_seconds)

    def measure(self) -> Record:
        with self.log:
            try:
                output, _ = self.process.communicate("go\n", self.timeout_seconds)
            except subprocess.TimeoutExpired as error:
                self.process.kill()
                self.process.wait()
                raise MeasurementError(f"no result in {error.timeout:.0f} s") from None
            if self.process.returncode != 0:
                self.log.seek(0)
                message = self.log.read().strip()[-600:]
                raise MeasurementError(f"exit status {self.process.returncode}: {message}")
        return json.loads(output.splitlines()[-1])


class GpuPeers:
    """A peer that is left waiting ends with this process, when its standard input closes."""

    def __init__(self, bench: Workbench, precision: str) -> None:
        self.bench = bench
        self.precision = precision
        self.waiting: dict[tuple[str, str], WaitingPeer] = {}

    def prepare(self, cases: Sequence[Case], peers: Sequence[str]) -> None:
        """Afterwards the GPU and the cores are idle again."""
        room = max(1, machine.available_bytes() // PEER_BYTES)
        compilers = min(len(cases), CORES, room) if "compiled" in peers else 0
        wanted = [(case.name, peer) for case in cases for peer in peers]
        for key in wanted[: room - compilers]:
            self.waiting[key] = self._start(*key)
        if compilers:
            threads = max(2, CORES // compilers)
            with ThreadPoolExecutor(compilers) as pool:
                for case in cases:
                    fill = partial(self._fill_cache, case, threads)
                    pool.submit(attempt, f"compiling the peer of {case.name}", fill)
        for peer in self.waiting.values():
            peer.wait_until_ready()

    def measure(self, case: Case, peer: str) -> Record:
        waiting = self.waiting.pop((case.name, peer), None)
        return (waiting or self._start(case.name, peer)).measure()

    def _words(self, model: str, peer: str) -> list[object]:
        return [sys.executable, HERE / "gpu_peer.py", model, peer, self.precision]

    def _start(self, model: str, peer: str) -> WaitingPeer:
        return WaitingPeer(self._words(model, peer), self.bench.timeout_seconds)

    def _fill_cache(self, case: Case, threads: int) -> Record:
        words = [*self._words(case.name, "compiled"), "--compile-only"]
        self.bench.call(*words, OMP_NUM_THREADS="2", TORCHINDUCTOR_COMPILE_THREADS=str(threads))
        progress(f"compiled the peer of {case.name}")
        return {}
