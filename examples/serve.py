"""Serves an engine over HTTP with Ray Serve, with each replica sized by the engine's memory.

    python examples/serve.py digits.engine --replicas 2
    curl --json '{"picture": [[[[0.0, ...]]]]}' http://127.0.0.1:8000/

Thimble says what an engine needs before it is loaded. So Ray can pack replicas onto machines and
GPUs by that figure, and a pool holds each replica to it. Needs `pip install 'ray[serve]'`.
"""

from __future__ import annotations

import argparse
import math
import os
import sys
from pathlib import Path
from typing import Any

import ray
import thimble
from ray import serve
from starlette.requests import Request
from starlette.responses import JSONResponse

RAY_GPU_STEPS = 10_000  # Ray counts fractions of a GPU to four places


def replica_resources(
    engine: thimble.Engine, threads: int, process_cost: int, context_cost: int, gpu_memory: int
) -> dict[str, float]:
    """A `gpu_memory` of 0 means a GPU that shares the host's memory, as a Jetson's does."""
    memory = engine.memory
    if memory.total is None or memory.host is None or memory.device is None:
        raise ValueError("the engine's shapes have no bound; build it with a profile")
    if engine.device == "cpu":
        return {"num_cpus": threads, "memory": memory.total + process_cost}
    if not gpu_memory:
        # Memory decides how many fit, and the least share makes the GPU visible.
        total = memory.total + process_cost + context_cost
        return {"num_cpus": 1, "memory": total, "num_gpus": 1 / RAY_GPU_STEPS}
    share = (memory.device + context_cost) / gpu_memory
    if share > 1:
        raise ValueError("the engine does not fit on the GPU; build it with a budget")
    return {
        "num_cpus": 1,
        "memory": memory.host + process_cost,
        "num_gpus": math.ceil(share * RAY_GPU_STEPS) / RAY_GPU_STEPS,
    }


class Replica:
    def __init__(self, path: str, threads: int, cap: int) -> None:
        self.engine = thimble.Engine(path, threads=threads, pool=thimble.Pool(cap))

    async def __call__(self, request: Request) -> JSONResponse:
        try:
            inputs = await request.json()
            outputs = self.engine.run(inputs)
        except ValueError as error:  # bad JSON, or a wrong name, type or shape
            return JSONResponse({"error": str(error)}, status_code=400)
        return JSONResponse({name: array.tolist() for name, array in outputs.items()})


def application(
    path: Path,
    replicas: int = 1,
    threads: int = 1,
    process_cost: int = 256 << 20,
    context_cost: int = 512 << 20,
    gpu_memory: int = 0,
) -> Any:
    """`path` must lead to the engine on every machine. This one needs no GPU."""
    plan = thimble.Engine(path, threads=threads, plan_only=True)
    resources = replica_resources(plan, threads, process_cost, context_cost, gpu_memory)
    deployment = serve.deployment(Replica, num_replicas=replicas, ray_actor_options=resources)
    return deployment.bind(str(path.resolve()), threads, plan.memory.total)


def start_ray(is_for_jetson: bool) -> None:
    """Ray counts GPUs with NVML, which JetPack 4 and 5 lack, and would wait for one for ever."""
    ray.init()  # joins the cluster that RAY_ADDRESS names, or starts one here
    if is_for_jetson and not ray.cluster_resources().get("GPU"):
        if os.environ.get("RAY_ADDRESS"):
            sys.exit("Ray counts no GPU. Start each Jetson's node with `ray start --num-gpus=1`.")
        ray.shutdown()
        ray.init(address="local", num_gpus=1)


def main() -> None:
    parser = argparse.ArgumentParser(description="Serves a Thimble engine with Ray Serve.")
    parser.add_argument("path", type=Path, metavar="ENGINE")
    parser.add_argument("--replicas", type=int, default=1)
    parser.add_argument("--threads", type=int, default=1, help="for each replica on a CPU")
    for flag, meaning in [
        ("--process-cost", "what a Ray worker takes beside the engine; default 256MiB"),
        ("--context-cost", "what a CUDA context takes, from `thimble doctor`; default 512MiB"),
        ("--gpu-memory", "of each GPU; leave it out for Jetsons, which share the host's"),
    ]:
        parser.add_argument(
            flag, type=thimble.parse_size, default=argparse.SUPPRESS, metavar="SIZE", help=meaning
        )
    arguments = vars(parser.parse_args())
    served = application(**arguments)
    is_on_gpu = thimble.Engine(arguments["path"], plan_only=True).device != "cpu"
    start_ray(is_for_jetson=is_on_gpu and not arguments.get("gpu_memory"))
    serve.run(served, blocking=True)


if __name__ == "__main__":
    main()
