"""Operators of opset 29, against ONNX's own evaluator."""

import numpy as np
from harness import randint, randn, single
from onnx import TensorProto
from operator_cases import Cases, specification


def test_codes_are_packed_and_unpacked(device):
    cases = Cases(opset=29, oracle=specification)
    for radix, layout in [
        (2, {"bits": 1}),
        (8, {"bits": 3}),
        (256, {"bits": 8, "axis": 0}),
        (3, {"radix": 3, "group_size": 5}),
        (7, {"radix": 7, "group_size": 22}),
    ]:
        codes = cases.input("n", "m", dtype=np.uint8, low=0, high=radix)
        count = cases.step("Gather", cases.step("Shape", codes), layout.get("axis", 1))
        for words in (TensorProto.UINT8, TensorProto.UINT32):
            cases.add(
                "Unpack", cases.add("Pack", codes, output_type=words, **layout), count, **layout
            )
    cases.check(device, n=[3, 1, 5], m=[47, 0, 1])


def test_the_count_of_codes_must_fit_the_words(cpu):
    inputs = {"x": np.uint8([136, 198, 250]), "count": np.array(8)}
    engine = cpu.build(single("Unpack", inputs, opset=29, bits=3))
    assert cpu.run(engine, inputs)["y"].tolist() == list(range(8))
    cpu.refuse_run(engine, inputs | {"count": np.array(2)}, saying="number of words")
    too_wide = single("Unpack", inputs, opset=29, radix=2, group_size=63)
    cpu.refuse_build(too_wide, saying="63 bits")


def test_a_running_log_sum_keeps_early_terms_that_later_ones_dwarf(device):
    model = single("LogCumSumExp", {"x": [4, "n"]}, opset=29, axis=-1)
    engine = device.build(model, "--profile=x=4x1:4x9:4x40")
    x = randn(4, 37)
    x[0] += np.linspace(-2000, 2000, 37)
    x[1, :3], x[2, 5:7], x[3, 9] = -np.inf, np.inf, np.nan
    for length in (37, 4, 1):
        with np.errstate(invalid="ignore"):
            expected = {"y": np.logaddexp.accumulate(x[:, :length], -1)}
        device.check(model, {"x": x[:, :length]}, engine=engine, expected=expected)


def test_each_row_is_multiplied_by_its_groups(device):
    cases = Cases(opset=29, oracle=specification)
    x, groups = cases.input("n", 19), cases.input("n", 2, dtype=np.int64, low=0, high=3)
    cases.add("GroupedMatMul", x, randn(3, 19, 33), groups)
    cases.add("GroupedMatMul", x, randn(3, 5, 19), groups, randn(3, 5), transB=1)
    cases.check(device, n=[1, 7, 0])
    inputs = {"x": randn(1, 4), "w": randn(3, 4, 2), "groups": randint(-1, 0, 1, 1)}
    device.refuse_run(single("GroupedMatMul", inputs, opset=29), inputs, saying="from 0 to 2")


def test_scatters_take_the_mean(device):
    cases = Cases(opset=29, oracle=specification)
    for dtype in (np.float32, np.int8):
        data, updates = (cases.input(rows, 3, dtype=dtype, low=-120, high=120) for rows in (4, "n"))
        places, rows = (cases.input("n", width, dtype=np.int64, low=-4, high=3) for width in (3, 1))
        cases.add("ScatterElements", data, places, updates, reduction="mean")
        cases.add("ScatterND", data, rows, updates, reduction="mean")
    cases.check(device, n=[9, 1])


def test_linear_attention_shares_keys_among_values_and_gives_every_state(device):
    cases = Cases(opset=29, oracle=specification)
    q, k, v, decay, rate = (cases.input(2, "t", width) for width in (6, 6, 20, 4, 4))
    heads = {"q_num_heads": 2, "kv_num_heads": 2, "v_num_heads": 4}
    cases.add("LinearAttention", q, k, v, randn(2, 4, 3, 5), decay, rate, outputs=3, **heads)
    cases.check(device, tolerance=1e-4, t=[3, 1])
