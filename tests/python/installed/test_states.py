"""Tensors that a context keeps from run to run."""

import numpy as np
import pytest
import thimble
from small_models import TABLE, parse, randn

CACHE = parse(
    """(int64[batch, new] ids, float[batch, past, 3] past_0) => (float[batch, 1, 3] y,
        float[batch, total, 3] present_0) {
        rows = Gather(table, ids)
        present_0 = Concat<axis = 1>(past_0, rows)
        y = ReduceMax<axes = [1]>(present_0)
    }""",
    table=TABLE * np.float32([[1], [1], [1e6]]),
)
# As in a streaming audio model: a recurrence, the last few frames, and one that never changes.
STREAM = parse(
    """(int64[new] ids, float[3] h, float[past, 3] window, float[3] gain) => (float[3] y,
        float[3] next_h, float[kept, 3] next_window, float[3] next_gain) {
        rows = Gather(table, ids)
        joined = Concat<axis = 0>(window, rows)
        next_window = Slice(joined, start, end)
        total = ReduceSum<keepdims = 0>(next_window, zero)
        turned = Slice(h, end, before_start, zero, back)
        next_h = Add(turned, total)
        y = Mul(h, gain)
        next_gain = Identity(gain)
    }""",
    table=TABLE,
    start=[-4],
    end=[1 << 30],
    before_start=[-9],
    zero=[0],
    back=[-1],
)
PAIRS = {"h": "next_h", "window": "next_window", "gain": "next_gain"}


def test_a_cache_grows_in_place_until_it_is_full(device):
    shapes = [{"ids": [(2, 1), (2, 1), (2, 3)]}]
    engine = thimble.load(CACHE, device=device, context=6, profiles=shapes, isolate=False)
    assert [port.name for port in (*engine.inputs, *engine.outputs)] == ["ids", "y"]
    assert engine.states == (thimble.State("past_0", "float32", (2, 6, 3), 1, True),)
    context, ids = engine.context, np.array([[0, 0, 1, 0, 1, 1], [1, 1, 1, 0, 0, 1]])
    assert context.read_state("past_0").shape == (2, 0, 3)
    for begin, end in [(0, 3), (3, 4), (4, 5)]:
        y = context.run(ids[:, begin:end])["y"]
        np.testing.assert_array_equal(y[:, 0], TABLE[ids[:, :end]].max(1))
    with pytest.raises(thimble.StateFullError, match="holds 5 of 6 rows, and this run would make"):
        context.run(ids[:, :2])
    with pytest.raises(thimble.IndexRangeError):
        context.run([[0], [3]])
    context.trim()
    engine.release_device()
    context.run(ids[:, 5:])
    np.testing.assert_array_equal(context.read_state("past_0"), TABLE[ids])

    context.rewind_states(2)
    np.testing.assert_array_equal(context.run([[0], [1]])["y"][:, 0], TABLE[:2])
    assert context.state_length == 3
    with pytest.raises(thimble.ArgumentError, match="hold 3 rows"):
        context.rewind_states(4)
    context.reset_states()
    assert context.state_length == 0
    memory, use = engine.memory, engine.memory_use
    assert memory.states >= 2 * 6 * 3 * 4
    assert memory.total - memory.io <= use.total_peak + use.mapped <= memory.total


def test_a_cache_in_16_bits_reports_what_they_cannot_hold():
    engine = thimble.load(CACHE, device="cpu", precision="fp16", state=True, isolate=False)
    engine.run([[0, 1]])
    with pytest.raises(thimble.Float16OverflowError, match="past_0"):
        engine.run([[2]])
    held = engine.context.read_state("past_0")
    np.testing.assert_array_equal(held, TABLE[None, :2].astype(np.float16), strict=True)


def test_states_that_are_replaced_change_only_when_a_run_succeeds(device):
    engine = thimble.load(STREAM, device=device, state=PAIRS, context=4, isolate=False)
    assert [port.name for port in (*engine.inputs, *engine.outputs)] == ["ids", "gain", "y"]
    gain = np.float32([1, 2, 3])
    for _ in range(2):
        h, seen = np.zeros(3, np.float32), []
        for ids in ([0, 1], [2], [1], [0], [2], [1, 1, 0]):
            np.testing.assert_allclose(engine.run(ids, gain)["y"], h * gain, atol=1e-5)
            seen += ids
            h = h[::-1] + TABLE[seen[-4:]].sum(0)
            with pytest.raises(thimble.IndexRangeError):
                engine.run([7], gain)
        np.testing.assert_array_equal(engine.context.read_state("window"), TABLE[seen[-4:]])
        with pytest.raises(thimble.UnsupportedError, match="replaced in each run"):
            engine.context.rewind_states(1)
        engine.context.reset_states()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"state": True}, 'no "past" input'),
        ({"state": {"h": "nxt_h"}}, 'did you mean "next_h"'),
        ({"state": {"h": "next_window"}}, "cannot follow it"),
        ({"state": {"h": "y", "gain": "y"}}, "paired with two inputs"),
        ({"state": PAIRS, "context": 0}, "context=0"),
        ({"state": PAIRS, "generate": True}, "token ids"),
    ],
)
def test_wrong_pairs_are_explained(options, message):
    with pytest.raises(thimble.ArgumentError, match=f"(?i){message}"):
        thimble.load(STREAM, device="cpu", isolate=False, **options)


def test_large_weights_that_lose_nothing_are_stored_in_16_bits():
    trained_in_halves = randn(520, 128).astype(np.float16).astype(np.float32)
    trained_in_halves[3, :2] = [2.0**-24, 65504]
    others = [trained_in_halves.copy() for _ in range(3)]
    for table, value in zip(others, [1 + 2.0**-11, 2.0**-25, 65536], strict=True):
        table[-1, -1] = value
    for table in (trained_in_halves, *others):
        model = parse(
            """(int64[new] ids, float[past, 128] past_0) => (float[new, 520] y,
                float[total, 128] present_0) {
                rows = Gather(table, ids)
                present_0 = Concat<axis = 0>(past_0, rows)
                y = Gemm<transB = 1>(rows, table)
            }""",
            table=table,
        )
        engine = thimble.load(model, device="cpu", state=True, isolate=False)
        y = engine.run([0])["y"][0]
        np.testing.assert_allclose(y, table @ table[0].astype(np.float64), rtol=1e-5, atol=1e-4)
        engine.run([3, 519])
        np.testing.assert_array_equal(engine.context.read_state("past_0"), table[[0, 3, 519]])
        assert engine.memory.weights // table.size == (2 if table is trained_in_halves else 4)
