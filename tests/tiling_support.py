"""Forces the CUDA back end's tilings, through a timing cache."""

import re

import pytest
from cuda_support import GpuCases, kernels_of, pose_as
from harness import REAL_GPU

HEADING = "thimble timings 1\n"


def cache_entry(kernel):
    """The problem and the tiling in a timing cache, for a kernel as `inspect` prints it."""
    for words, short in [
        (r" stride ", "/"),
        (r"\(M=", "(batch=1, M="),
        (r"\(batch=(\d+), M=(\d+), N=(\d+), K=(\d+)\)", r"\1x\2x\3x\4"),
        (r" with (\d+) more inputs?", r"+\1"),
        (r"int8 weights", "w8"),
        (r"tiles of (\w+), (\w+) warps, (\d) stages?", r"\1 w\2 s\3"),
        (r", clusters of ", " c"),
        (r", persistent", " p"),
    ]:
        kernel = re.sub(words, short, kernel)
    return tuple(kernel.split(" in "))


def entries_of(cuda, engine):
    return [cache_entry(kernel) for kernel in kernels_of(cuda, engine)]


def gpu_of(cuda):
    """Its architecture and multiprocessors, as a timing cache writes them."""
    if not REAL_GPU:
        return (cuda.environment["THIMBLE_STANDIN_ARCH"], "132")
    path = cuda.new_path(".timings")
    small_model().build(cuda, "--tune", "--timing-cache", path)
    return tuple(path.read_text().splitlines()[1].split("\t")[:2])


def write_cache(cuda, gpu, choices):
    path = cuda.new_path(".timings")
    path.write_text(HEADING + "".join("\t".join([*gpu, *choice]) + "\n" for choice in choices))
    return path


def small_model():
    cases = GpuCases()
    cases.output(cases.linear(cases.input(20, 16), 16, 24))
    return cases


def possible_tilings(cuda, gpu, add_case):
    cases = GpuCases()
    add_case(cases, 0)
    problem = entries_of(cuda, cases.build(cuda))[-1][0]
    result = cuda.command(
        *("build", cuda.save(cases.model()), "-o", cuda.new_path(".engine"), "--verbose"),
        *("--precision", "fp16", "--timing-cache", write_cache(cuda, gpu, [(problem, "none")])),
    )
    return problem, re.findall(r"possible tiling: (.*)", result.stderr)


def check_tilings(cuda, add_case, pattern, rows_for_each, architecture=90):
    """Runs each matching tiling on a case with more rows than the last, which sets it apart."""
    pose_as(cuda, architecture)
    cuda.environment["THIMBLE_STANDIN_MULTIPROCESSORS"] = "132"
    gpu = gpu_of(cuda)
    problem, possible = possible_tilings(cuda, gpu, add_case)
    tilings = [name for name in possible if re.fullmatch(pattern, name)]
    if not tilings and gpu[0] != "90":
        pytest.skip("this GPU has no such tiling")
    before, rows, after = re.fullmatch(r"(.* 1x)(\d+)(x.*)", problem).groups()
    cases = GpuCases()
    choices = []
    for number, tiling in enumerate(tilings):
        add_case(cases, number)
        choices.append((f"{before}{int(rows) + number * rows_for_each}{after}", tiling))
    kernels = cases.check(cuda, "--timing-cache", write_cache(cuda, gpu, choices))
    assert [cache_entry(kernel) for kernel in kernels] == choices, kernels
    return len(tilings)
