"""Times one token of a Llama-shaped decoder in FP16 through torch.compile, as a CUDA graph.

    python bench/decoder_peer.py 135m|1b

The weights are random, and the cache is written in place. It prints tokens a second by context, as
JSON. The token stays on the GPU, and nothing waits between two replays.
"""

from __future__ import annotations

import itertools
import json
import statistics
import sys
from collections.abc import Callable

import torch
from decoders import HEAD, SHAPES, Shape
from torch import Tensor, nn
from torch._inductor import config
from torch.nn import functional

CONTEXTS = (128, 2048)


class Layer(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        width = shape.width
        self.split = [shape.heads, shape.key_heads, shape.key_heads]
        self.qkv = nn.Linear(width, HEAD * sum(self.split), bias=False)
        self.out = nn.Linear(width, width, bias=False)
        self.up = nn.Linear(width, 2 * shape.inner, bias=False)
        self.down = nn.Linear(shape.inner, width, bias=False)
        self.first, self.second = nn.RMSNorm(width), nn.RMSNorm(width)

    def forward(self, x: Tensor, at: Tensor, turn: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        q, k, v = self.qkv(self.first(x)).view(1, -1, 1, HEAD).split(self.split, 1)
        half = HEAD // 2
        q, k = (
            t * turn[0] + torch.cat([-t[..., half:], t[..., :half]], -1) * turn[1] for t in (q, k)
        )
        keys[:, :, at], values[:, :, at] = k, v
        mixed = functional.scaled_dot_product_attention(q, keys, values, enable_gqa=True)
        x = x + self.out(mixed.reshape(1, -1))
        gate, up = self.up(self.second(x)).chunk(2, -1)
        return x + self.down(functional.silu(gate) * up)


def replays_per_second(decode: Callable[[], None]) -> float:
    decode()
    torch.cuda.synchronize()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        decode()
    marks = [torch.cuda.Event(enable_timing=True) for _ in range(100)]
    for mark in marks:
        graph.replay()
        mark.record()
    torch.cuda.synchronize()
    return 1000 / statistics.median(a.elapsed_time(b) for a, b in itertools.pairwise(marks))


@torch.no_grad()
def main(shape: Shape) -> None:
    torch.set_default_device("cuda")
    torch.set_default_dtype(torch.float16)
    config.coordinate_descent_tuning = True
    layers = [Layer(shape) for _ in range(shape.layers)]
    table, turn = torch.randn(shape.vocabulary, shape.width) * 0.02, torch.rand(2, HEAD)
    step = torch.compile(Layer.forward, dynamic=False)
    head = torch.compile(lambda x: (functional.rms_norm(x, [shape.width]) @ table.T).argmax(-1))

    def rate(context: int) -> float:
        cache = [[torch.randn(1, shape.key_heads, context, HEAD) for _ in "kv"] for _ in layers]
        token, at = torch.tensor([1]), torch.tensor([context - 1])

        def decode() -> None:
            x = table[token]
            for layer, (keys, values) in zip(layers, cache, strict=True):
                x = step(layer, x, at, turn, keys, values)
            token.copy_(head(x))

        return replays_per_second(decode)

    print(json.dumps({context: rate(context) for context in CONTEXTS}))


if __name__ == "__main__":
    main(SHAPES[sys.argv[1]])
