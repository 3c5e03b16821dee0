"""How examples/serve.py starts Ray, against a mock. tests/integrations has a real Ray."""

import runpy
import sys
from unittest import mock

import pytest
from harness import ROOT


def test_a_jetsons_gpu_is_declared_where_ray_counts_none(monkeypatch):
    ray = mock.MagicMock()
    for name in ("ray", "thimble", "starlette.requests", "starlette.responses"):
        monkeypatch.setitem(sys.modules, name, ray)
    start_ray = runpy.run_path(str(ROOT / "examples/serve.py"))["start_ray"]
    monkeypatch.delenv("RAY_ADDRESS", raising=False)

    def last_start(is_for_jetson, resources):
        ray.cluster_resources.return_value = resources
        start_ray(is_for_jetson)
        return ray.init.call_args.kwargs

    assert last_start(True, {}) == {"address": "local", "num_gpus": 1}
    assert last_start(True, {"GPU": 1}) == last_start(False, {}) == {}
    monkeypatch.setenv("RAY_ADDRESS", "auto")
    with pytest.raises(SystemExit, match="--num-gpus=1"):
        last_start(True, {})
