"""The CPU's kernel for attention, in every variant and with any number of threads."""

import numpy as np
from attention_support import causal, exported, operands
from cpu_support import Cases
from harness import randint, randn


def test_sizes_around_the_tiles(cpu):
    cases = Cases(opset=23)
    for size in [
        (2, 1, 1, 17, 16, 16),
        (2, 3, 1, 777, 64, 80),
        (1, 4, 2, 300, 256, 256),
        (3, 7, 1, 97, 20, 7),
        (1, 12, 1, 193, 32, 32),
        (2, 1, 9, 95, 40, 13),
        (1, 5, 29, 200, 16, 24),
        (1, 1, 113, 96, 256, 256),
    ]:
        cases.output(cases.op("Attention", *operands(cases, *size)))
    cases.check(cpu)


def test_operands_as_they_lie_and_an_epilogue(cpu):
    cases = Cases()
    for queries in (2, 40):
        halves = [cases.given(randn(2, 300, 32, dtype=np.float16)) for _ in "kv"]
        k, v = (cases.op("Cast", x, to=1) for x in halves)
        turned = cases.op("Transpose", k, perm=[0, 2, 1]), cases.input(2, 32, 300)
        joined = cases.op("Concat", cases.input(2, 299, 32), cases.input(2, 1, 32), axis=1)
        for keys, values in zip(turned, (v, joined), strict=True):
            products = cases.op("MatMul", cases.input(2, queries, 32), keys)
            scores = cases.op("Div", products, cases.constant(6.0))
            weights = cases.op("Softmax", cases.op("Add", scores, cases.input(queries, 300)))
            mixed = cases.op("MatMul", weights, values)
            cases.output(cases.op("Add", mixed, cases.input(2, queries, 32)))
    cases.check(cpu)
    assert cpu.kernels(cases.model()) == ["attention + map"] * 4


def test_hidden_keys_are_skipped(cpu):
    cases = Cases(opset=23)
    causal(cases, 2, 3, 2, 600, 16)
    causal(cases, 1, 2, 150, 30, 16)
    exported(cases, 1, 600, 280, 0)
    exported(cases, 130, 140, 50, 0)
    exported(cases, 70, 70, 90, 7)
    cases.check(cpu)
    kernels = [kernel for kernel in cpu.kernels(cases.model()) if "attention" in kernel]
    assert len(kernels) == 5
    assert all("heads for each key, skipping hidden keys" in kernel for kernel in kernels)


def test_rows_that_are_all_hidden(cpu):
    cases = Cases(opset=23)
    zero = cases.constant(0.0)
    for queries in (3, 20):
        mask = randint(0, 2, queries, 600, dtype=np.bool_)
        mask[0, :590] = mask[2] = False
        q, k, v = operands(cases, 1, 1, queries, 600, 16, 16)
        cases.output(cases.op("Attention", q, k, v, cases.given(mask)))
        bias = cases.given(np.where(mask, 0, -np.inf).astype(np.float32))
        for clears in (False, True):
            scores = cases.op("MatMul", q, cases.op("Transpose", k, perm=[0, 1, 3, 2]))
            scores = cases.op("Mul", scores, cases.constant(0.25))
            weights = cases.op("Softmax", cases.op("Add", scores, bias))
            if clears:
                weights = cases.op("Where", cases.op("IsNaN", weights), zero, weights)
            cases.output(cases.op("MatMul", weights, v))
    cases.check(cpu)
