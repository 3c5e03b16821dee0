"""sherpa-onnx's jobs and a tiny model's run, on Thimble's libonnxruntime and on the real one."""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import onnx.parser
from metrics import relative_error
from race import take_turns
from tables import Column, pick, ratios, table
from workbench import Record

ROOT = Path(__file__).resolve().parents[1]
JOBS = ["piper", "whisper", "whisper-int8", "silero"]
TINY = """<ir_version: 8, opset_import: ["": 17]>
tiny (float[n, 16] x) => (float[n, 16] y) { h = Tanh(x) y = Add(h, x) }"""


class SherpaRace:
    def __init__(self, arguments: argparse.Namespace, scratch: Path) -> None:
        self.arguments, self.scratch = arguments, scratch
        where = "import sherpa_onnx; print(sherpa_onnx.__path__[0])"
        package = Path(subprocess.check_output([arguments.python, "-c", where], text=True).strip())
        self.libraries = {
            "thimble": arguments.build.resolve() / "onnxruntime/libonnxruntime.so",
            "onnxruntime": package / "lib/libonnxruntime.so",
        }
        # Each gets a copy of the package, made of links, in which the one file is its own.
        for name, library in self.libraries.items():
            for folder in package.parent.glob("sherpa_onnx*"):
                shutil.copytree(folder, scratch / name / folder.name, copy_function=os.symlink)
            link = scratch / name / "sherpa_onnx/lib/libonnxruntime.so"
            link.unlink()
            link.symlink_to(library)

    def run(self, name: str, job: str, repeats: int) -> Record:
        arguments, scratch = self.arguments, self.scratch
        words = [arguments.python, ROOT / "bench/sherpa_peer.py", job, arguments.models]
        words += [
            scratch / "speech.npy",
            scratch / f"{name}.npy",
            arguments.threads,
            "cpu",
            repeats,
        ]
        environment = dict(os.environ, PYTHONPATH=str(scratch / name))
        record: Record = json.loads(subprocess.check_output(list(map(str, words)), env=environment))
        return record

    def make_speech(self) -> None:
        """What the others listen to is the real library's speech, resampled from 22,050 Hz."""
        self.run("onnxruntime", "piper", 0)
        spoken = np.load(self.scratch / "onnxruntime.npy")
        count = len(spoken) * 16000 // 22050
        speech = np.fft.irfft(np.fft.rfft(spoken), count) * count / len(spoken)
        np.save(self.scratch / "speech.npy", speech.astype(np.float32))

    def race(self, job: str) -> Record:
        self.run("thimble", job, 0)  # fills the cache
        runs = {name: partial(self.run, name, job, 2) for name in self.libraries}
        results = take_turns(runs, self.arguments.rounds, job)
        ours, theirs = (np.load(self.scratch / f"{name}.npy") for name in self.libraries)
        if np.array_equal(ours, theirs):
            results["thimble"]["result"] = "equal"
        elif ours.dtype == np.float32 and ours.shape == theirs.shape:
            results["thimble"]["result"] = f"error {relative_error(ours, theirs):.0e}"
        else:
            results["thimble"]["result"] = f"{ours}, not {theirs}"
        return results

    def time_tiny_runs(self) -> str:
        model = self.scratch / "tiny.onnx"
        onnx.save(onnx.parser.parse_model(TINY), model)
        program = self.arguments.build / "bench/drop_in_runs"
        times = {
            name: float(subprocess.check_output([program, library, model]))
            for name, library in self.libraries.items()
        }
        return "A tiny model's run: {thimble:.2f} µs against {onnxruntime:.2f} µs".format(**times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, help="see README.md")
    parser.add_argument("--python", default=sys.executable, help="one that has sherpa-onnx")
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    parser.add_argument("--jobs", nargs="*", choices=JOBS, default=JOBS)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        race = SherpaRace(arguments, Path(scratch))
        race.make_speech()
        results = {job: race.race(job) for job in arguments.jobs}
        tiny = race.time_tiny_runs()
    columns = [Column("Job", list(results))]
    for title, key in [("ms", "ms"), ("Memory, MiB", "mib"), ("Warm start, ms", "start_ms")]:
        ours, theirs = pick(results, "thimble", key), pick(results, "onnxruntime", key)
        columns += [Column(title, ours, ".0f"), Column("/ real", ratios(ours, theirs), ".2f")]
    columns.append(Column("Result", pick(results, "thimble", "result")))
    print(table("sherpa-onnx", columns), tiny, sep="\n\n")


if __name__ == "__main__":
    main()
