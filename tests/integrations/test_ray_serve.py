"""examples/serve.py on a real Ray, which is kept to the loopback interface."""

import json
import os
import runpy
import socket
import subprocess
import sys
import time
import urllib.error
import urllib.request
from pathlib import Path

import numpy as np
import pytest
import thimble
from small_models import LAYER, check_layer, randn

EXAMPLE = Path(__file__).resolve().parents[2] / "examples/serve.py"
LOOPBACK = "127.0.0.1"
MIB = 1 << 20
CLUSTER_MEMORY = 1024 * MIB


@pytest.fixture(scope="module")
def offline(tmp_path_factory):
    """Ray reads these when it is imported."""
    home = tmp_path_factory.mktemp("home")
    # Even with statistics off, Ray asks the clouds' metadata services unless it has this file,
    (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    with pytest.MonkeyPatch.context() as patch, socket.socket() as deaf:
        # and it reports that they are off.
        deaf.bind((LOOPBACK, 0))
        patch.setenv("RAY_USAGE_STATS_REPORT_URL", f"http://{LOOPBACK}:{deaf.getsockname()[1]}")
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # on any system, loopback alone
        patch.setenv("HOME", str(home))
        patch.setenv("no_proxy", "*")
        yield


@pytest.fixture(scope="module")
def cluster(offline):
    """Gives Ray's address and Serve's."""
    import ray
    from ray import serve
    from ray._private.accelerators import get_all_accelerator_resource_names

    context = ray.init(
        address="local",
        num_cpus=4,
        num_gpus=0,
        resources=dict.fromkeys(get_all_accelerator_resource_names() - {"GPU"}, 0),
        include_dashboard=False,
        object_store_memory=80 * MIB,
        _memory=CLUSTER_MEMORY,
        _node_ip_address=LOOPBACK,
    )
    with socket.socket() as unused:
        unused.bind((LOOPBACK, 0))
        port = unused.getsockname()[1]
    serve.start(http_options={"host": LOOPBACK, "port": port})
    yield context.address_info["gcs_address"], f"http://{LOOPBACK}:{port}/"
    serve.shutdown()
    ray.shutdown()


def post(url, inputs):
    request = urllib.request.Request(url, json.dumps(inputs).encode())
    try:
        with urllib.request.urlopen(request) as response:
            return response.status, response.read()
    except urllib.error.HTTPError as error:
        return error.code, error.read()


def wait_until(is_done, process):
    deadline = time.monotonic() + 300
    while not is_done():
        assert process.poll() is None
        assert time.monotonic() < deadline
        time.sleep(0.5)


def test_replicas_answer_and_hold_the_predicted_memory(cluster, engine_files):
    import ray

    address, url = cluster
    path = engine_files("cpu")
    each = thimble.Engine(path, threads=1, plan_only=True).memory.total + 200 * MIB
    x = randn(3, 8)
    command = [sys.executable, EXAMPLE, path, "--replicas=2", "--process-cost=200MiB"]
    process = subprocess.Popen(command, env={**os.environ, "RAY_ADDRESS": address})
    try:
        wait_until(lambda: post(url, {"x": x.tolist()})[0] == 200, process)
        wait_until(lambda: ray.available_resources().get("CPU") == 2, process)
        assert CLUSTER_MEMORY - ray.available_resources()["memory"] == 2 * each

        status, body = post(url, {"x": [[1.0] * 8] * 65})
        assert (status, b"65x8" in body) == (400, True)
        _status, body = post(url, {"x": x.tolist()})
        check_layer({name: np.float32(value) for name, value in json.loads(body).items()}, x)
    finally:
        process.terminate()
        process.wait()


def test_a_gpu_is_shared_out_by_memory(offline, engine_files):
    resources = runpy.run_path(str(EXAMPLE))["replica_resources"]
    engine = thimble.Engine(engine_files("cuda"), plan_only=True)
    memory = engine.memory
    costs = {"threads": 1, "process_cost": 100 * MIB, "context_cost": 300 * MIB}

    discrete = resources(engine, gpu_memory=4 * (memory.device + 300 * MIB), **costs)
    assert (discrete["num_gpus"], discrete["memory"]) == (0.25, memory.host + 100 * MIB)
    assert resources(engine, gpu_memory=0, **costs)["memory"] == memory.total + 400 * MIB
    with pytest.raises(ValueError, match="does not fit"):
        resources(engine, gpu_memory=300 * MIB, **costs)
    with pytest.raises(ValueError, match="no bound"):
        resources(thimble.load(LAYER, device="cpu"), gpu_memory=0, **costs)
