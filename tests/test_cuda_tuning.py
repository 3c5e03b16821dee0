"""Tuning, the timing cache, and through that every tiling of the tensor-core kernels."""

import pytest
from cuda_support import GpuCases, count, kernels_of, pose_as
from tiling_support import HEADING, check_tilings, entries_of, small_model, write_cache

# ---- Every tiling ----


def add_matmul(cases, number):
    rows = 131 + number
    product = cases.linear(cases.input(rows, 584), 584, 136)
    cases.output(cases.op("Add", product, cases.input(rows, 136)))


def add_deep_matmul(cases, number):
    cases.output(cases.linear(cases.input(67 + number, 1096), 1096, 37))


@pytest.mark.parametrize(("family", "least"), [("mma", 12), ("wgmma", 6)])
def test_every_tile_of_a_matmul(cuda, family, least):
    assert check_tilings(cuda, add_matmul, family + r" .* s\d", 1) >= least


def add_small_matmul(cases, number):
    cases.output(cases.linear(cases.input(131 + number, 264), 264, 70))


@pytest.mark.standin
@pytest.mark.parametrize(
    ("architecture", "family", "least"), [(53, "half2", 4), (61, "float32", 10), (72, "volta", 6)]
)
def test_every_tile_of_an_older_gpu(cuda, architecture, family, least):
    assert check_tilings(cuda, add_small_matmul, family + " .*", 1, architecture) >= least


def test_a_cluster_divides_the_depth(cuda):
    assert check_tilings(cuda, add_deep_matmul, r"\w+ 64x64x\d+ .* c\d", 1) >= 6


def test_every_tile_of_a_patch(cuda):
    def add_convolution(cases, number):
        image = cases.image(1, 64, 17 + number, 18)
        cases.output(cases.conv(image, 64, 40, 3, 3, pads=[1] * 4))

    assert check_tilings(cuda, add_convolution, "patch .*", 18) >= 8


@pytest.mark.parametrize(
    ("channels", "taps", "attributes", "width"),
    [
        (24, (3, 3), {"strides": [2, 2], "pads": [1] * 4}, 18),
        (32, (2, 5), {"strides": [2, 2], "dilations": [3, 2]}, 14),
        (16, (9, 1), {"strides": [2, 1], "pads": [4, 0, 4, 0]}, 35),
    ],
)
def test_patches_of_every_shape(cuda, channels, taps, attributes, width):
    def add_convolution(cases, number):
        image = cases.image(1, channels, 35 + 2 * number, 35)
        cases.output(cases.conv(image, channels, 19, *taps, **attributes))

    assert check_tilings(cuda, add_convolution, r"patch (256x8|128x32)x.*", width) >= 1


# ---- Tuning ----


def test_a_tuned_build_is_repeated_from_its_cache(cuda):
    cases = small_model()
    cache = cuda.new_path(".timings")
    tuned = cases.build(cuda, "--tune", "--timing-cache", cache)
    heading, line = cache.read_text().splitlines(keepends=True)
    architecture, _, problem, tiling = line.rstrip().split("\t")
    assert heading == HEADING
    assert entries_of(cuda, tuned) == [(problem, tiling)]
    cuda.check(cases.model(), cases.inputs, engine=tuned, tolerance=5e-3)

    for options in [("--tune",), ("--arch", f"sm_{architecture}")]:
        again = cases.build(cuda, "--timing-cache", cache, *options)
        assert again.read_bytes() == tuned.read_bytes()
    assert cache.read_text() == heading + line


def test_a_cache_may_have_been_saved_on_windows(cuda):
    cases = small_model()
    (usual,) = entries_of(cuda, cases.build(cuda, "--arch", "sm_80"))
    choice = (usual[0], "mma 128x128x16 w2x2x1 s2")
    assert usual != choice
    cache = write_cache(cuda, ("80", "3"), [choice])
    cache.write_bytes(cache.read_text().replace("\n", " \r\n").encode("utf-8-sig"))
    engine = cases.build(cuda, "--timing-cache", cache, "--arch", "sm_80")
    assert entries_of(cuda, engine) == [choice]


def test_tuning_leaves_only_the_engine(cuda):
    engine = small_model().build(cuda, "--tune")
    assert {path.suffix for path in cuda.folder.iterdir()} == {".onnx", ".engine"}
    assert count(kernels_of(cuda, engine), "trial") == 0


def test_timings_of_another_gpu_are_not_used(cuda):
    cases = small_model()
    (usual,) = entries_of(cuda, cases.build(cuda))
    choice = (usual[0], "mma 128x128x16 w2x2x1 s2")
    assert usual != choice
    cache = write_cache(cuda, ("80", "3"), [choice])
    assert entries_of(cuda, cases.build(cuda, "--timing-cache", cache)) == [usual]
    elsewhere = cases.build(cuda, "--timing-cache", cache, "--arch", "sm_80")
    assert entries_of(cuda, elsewhere) == [choice]


@pytest.mark.parametrize(
    ("text", "saying"),
    [("my notes\n", "is not a timing cache"), (HEADING + "87\tmany\ta\tb\n", "line 2")],
)
def test_a_bad_cache_is_refused_and_kept(cuda, text, saying):
    cache = cuda.new_path(".timings")
    cache.write_text(text)
    cuda.refuse_build(small_model().model(), "--tune", "--timing-cache", cache, saying=saying)
    assert cache.read_text() == text


def test_tuning_needs_the_gpu(thimble):
    model = small_model().model()
    thimble.refuse_build(model, "--tune", "--arch", "sm_87", saying="leave out --arch")
    thimble.refuse_build(model, "--tune", "--device", "cpu", saying="leave out --device cpu")
    thimble.refuse_build(model, "--arch", "sm_87", "--timing-cache", "absent", saying="absent")


@pytest.mark.standin
def test_only_a_portable_engine_runs_on_a_later_gpu(cuda):
    cases = GpuCases()
    cases.output(cases.linear(cases.input(64, 256), 256, 64))
    cache = write_cache(cuda, ("90", "132"), [("matmul 1x64x64x256", "wgmma 64x64x64 w4x1x1 s4")])
    options = ("--arch", "sm_90", "--timing-cache", cache)
    specific = cases.build(cuda, *options)
    portable = cases.build(cuda, *options, "--portable")
    assert [count(kernels_of(cuda, engine), "wgmma") for engine in (specific, portable)] == [1, 0]
    pose_as(cuda, 100)
    cuda.refuse_run(specific, cases.inputs, saying="Rebuild it with --arch sm_100")
    cuda.check(cases.model(), cases.inputs, engine=portable, tolerance=5e-3)
