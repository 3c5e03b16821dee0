"""OrtValue and IOBinding of thimble.onnxruntime. What needs no GPU runs on the real one too."""

import gc

import numpy as np
import onnxruntime
import pytest
import thimble
import thimble.onnxruntime as ort
from small_models import LAYER, check_layer, parse, randn

CPU = ["CPUExecutionProvider"]
PROVIDERS = {"cpu": CPU, "cuda": ["CUDAExecutionProvider"]}
APPENDS = parse(
    """(float[1, t] past, float[1, 1] x) => (float[1, 1] total, float[1, u] present) {
    present = Concat<axis = 1>(past, x)
    total = ReduceSum(present) }"""
)
ACCUMULATES = parse("(float[4] state, float[4] x) => (float[4] next) { next = Add(state, x) }")


@pytest.fixture(autouse=True)
def build_in_this_process(monkeypatch):
    monkeypatch.setattr(thimble._loading, "can_start_python", lambda: False)
    yield
    gc.collect()


@pytest.fixture(params=["real-cpu", "thimble-cpu", "thimble-cuda"])
def setting(request):
    name, device = request.param.split("-")
    return onnxruntime if name == "real" else ort, device


def test_a_value_describes_itself_and_is_updated_in_place(setting):
    module, device = setting
    array = np.arange(6, dtype=np.int32).reshape(2, 3)
    value = module.OrtValue.ortvalue_from_numpy(array, device, 0)
    assert (value.shape(), value.data_type(), value.element_type()) == ([2, 3], "tensor(int32)", 6)
    assert (value.device_name(), value.is_tensor(), value.has_value()) == (device, True, True)
    assert (value.data_ptr() == array.ctypes.data) == (device == "cpu")
    address = value.data_ptr()
    value.update_inplace(np.full((2, 3), 7, np.int32))
    assert (value.data_ptr(), value.numpy().tolist()) == (address, [[7] * 3] * 2)
    for element_type in (np.float16, 10):
        made = module.OrtValue.ortvalue_from_shape_and_type([4, 0], element_type, device, 0)
        assert (made.shape(), made.data_type()) == ([4, 0], "tensor(float16)")


def test_a_cache_is_fed_back_from_where_it_is(setting):
    module, device = setting
    session = module.InferenceSession(APPENDS, providers=PROVIDERS[device])
    past = module.OrtValue.ortvalue_from_numpy(np.zeros((1, 0), np.float32), device, 0)
    for step in range(6):
        binding = session.io_binding()
        binding.bind_ortvalue_input("past", past)
        binding.bind_cpu_input("x", np.full((1, 1), step, np.float32))
        binding.bind_output("present", device)
        binding.bind_output("total")
        session.run_with_iobinding(binding)
        past, total = binding.get_outputs()
        assert (past.device_name(), total.device_name()) == (device, "cpu")
        assert total.numpy().item() == sum(range(step + 1))
    assert past.numpy().tolist() == [list(range(6))]


def test_a_growing_cache_neither_leaves_the_gpu_nor_is_allocated_for_each_token(monkeypatch):
    session = ort.InferenceSession(APPENDS, providers=PROVIDERS["cuda"])
    past = ort.OrtValue.ortvalue_from_numpy(np.ones((1, 100), np.float32), "cuda")
    allocate, sizes = thimble._cuda.Gpu.allocate, []
    with monkeypatch.context() as patch:
        patch.setattr(thimble._cuda.Gpu, "_copy", None)
        patch.setattr(
            thimble._cuda.Gpu, "allocate", lambda *given: sizes.append(given[1]) or allocate(*given)
        )
        binding = session.io_binding()
        binding.bind_cpu_input("x", np.ones((1, 1), np.float32))
        for _step in range(30):
            binding.bind_ortvalue_input("past", past)
            binding.bind_output("present", "cuda")
            session.run_with_iobinding(binding)
            [past] = binding.get_outputs()
    assert len(sizes) <= 6
    assert past.numpy().tolist() == [[1] * 130]


def test_a_binding_is_replayed_as_for_a_cuda_graph(setting):
    module, device = setting
    session = module.InferenceSession(LAYER, providers=PROVIDERS[device])
    x = module.OrtValue.ortvalue_from_numpy(randn(3, 8), device, 0)
    binding = module.IOBinding(session)
    binding.bind_ortvalue_input("x", x)
    for name in ("y", "total"):
        binding.bind_output(name, device, 0)
    session.run_with_iobinding(binding, module.RunOptions())
    held, copied = binding.get_outputs(), binding.copy_outputs_to_cpu()
    x.update_inplace(randn(3, 8, seed=1))
    session.run_with_iobinding(binding)
    check_layer({"y": held[0].numpy(), "total": held[1].numpy()}, randn(3, 8, seed=1))
    check_layer(dict(zip(["y", "total"], copied)), randn(3, 8))


@pytest.mark.parametrize("skipped", [0, 1], ids=["aligned", "a slice"])
def test_addresses_are_bound(setting, skipped):
    module, device = setting
    session = module.InferenceSession(ACCUMULATES, providers=PROVIDERS[device])
    x, result = (
        module.OrtValue.ortvalue_from_numpy(np.arange(5, dtype=np.float32), device, 0)
        for _ in range(2)
    )
    binding = session.io_binding()
    binding.bind_cpu_input("state", np.full(4, 10, np.float32))
    binding.bind_input("x", device, 0, np.float32, (4,), x.data_ptr() + 4 * skipped)
    binding.bind_output("next", device, 0, np.float32, (4,), result.data_ptr() + 4 * skipped)
    session.run_with_iobinding(binding)
    assert result.numpy().tolist() == [[10, 11, 12, 13, 4], [0, 11, 12, 13, 14]][skipped]


def test_one_value_may_be_an_input_and_an_output(setting):
    module, device = setting
    session = module.InferenceSession(ACCUMULATES, providers=PROVIDERS[device])
    state = module.OrtValue.ortvalue_from_numpy(np.zeros(4, np.float32), device, 0)
    binding = session.io_binding()
    binding.bind_ortvalue_input("state", state)
    binding.bind_cpu_input("x", np.arange(4, dtype=np.float32))
    binding.bind_ortvalue_output("next", state)
    for _ in range(3):
        session.run_with_iobinding(binding)
    assert state.numpy().tolist() == [0, 3, 6, 9]


def test_a_gpus_session_takes_a_host_input_when_it_is_bound():
    session = ort.InferenceSession(ACCUMULATES, providers=PROVIDERS["cuda"])
    binding, array = session.io_binding(), np.empty(4, np.float32)
    for value, name in enumerate(["state", "x"], 1):
        array[:] = value
        binding.bind_cpu_input(name, array)
    binding.bind_output("next")
    session.run_with_iobinding(binding)
    assert binding.copy_outputs_to_cpu()[0].tolist() == [3] * 4


def test_values_may_be_fed_to_a_plain_run(setting):
    module, device = setting
    session = module.InferenceSession(LAYER, providers=PROVIDERS[device])
    feed = {"x": module.OrtValue.ortvalue_from_numpy(randn(2, 8), device, 0)}
    [y], [total] = session.run(["y"], feed), session.run_with_ort_values(["total"], feed)
    check_layer({"y": y, "total": total.numpy()}, randn(2, 8))


def test_values_cross_between_devices_that_are_not_the_sessions():
    session = ort.InferenceSession(ACCUMULATES, providers=CPU)
    ones = ort.OrtValue.ortvalue_from_numpy(np.ones(4, np.float32), "cuda")
    binding = session.io_binding()
    binding.bind_ortvalue_input("state", ones)
    binding.bind_ortvalue_input("x", ort.OrtValue.from_dlpack(ones))
    binding.bind_output("next", "cuda")
    session.run_with_iobinding(binding)
    [result] = binding.get_outputs()
    assert (result.device_name(), result.numpy().tolist()) == ("cuda", [2] * 4)


def test_an_output_whose_size_comes_from_the_data_is_bound(setting):
    module, device = setting
    model = parse("(float[n] x) => (int64[1, k] y) { y = NonZero(x) }")
    session = module.InferenceSession(model, providers=PROVIDERS[device])
    exact = module.OrtValue.ortvalue_from_shape_and_type([1, 2], np.int64, device, 0)
    binding = session.io_binding()
    binding.bind_cpu_input("x", np.array([0, 1, 0, 1], np.float32))
    binding.bind_output("y", device)
    session.run_with_iobinding(binding)
    assert binding.copy_outputs_to_cpu()[0].tolist() == [[1, 3]]
    binding.bind_ortvalue_output("y", exact)
    session.run_with_iobinding(binding)
    assert exact.numpy().tolist() == [[1, 3]]


def test_wrong_bindings_are_refused():
    session = ort.InferenceSession(ACCUMULATES, providers=CPU)
    binding, invalid = session.io_binding(), ort.capi._pybind_state.InvalidArgument
    with pytest.raises(invalid, match='no input "stat"'):
        binding.bind_cpu_input("stat", randn(4))
    with pytest.raises(invalid, match='no output "y"'):
        binding.bind_output("y")
    with pytest.raises(invalid, match="null"):
        binding.bind_input("x", "cpu", 0, np.float32, [4], 0)
    with pytest.raises(NotImplementedError, match="dml"):
        binding.bind_output("next", "dml")
    with pytest.raises(invalid, match="no output is bound"):
        session.run_with_iobinding(binding)
    binding.bind_output("next")
    with pytest.raises(invalid, match="no value until"):
        binding.get_outputs()
    with pytest.raises(invalid, match="missing"):
        session.run_with_iobinding(binding)
    for name in ("state", "x"):
        binding.bind_cpu_input(name, randn(4))
    for wrong in (np.zeros(3, np.float32), np.zeros(4, np.int8)):
        binding.bind_ortvalue_output("next", ort.OrtValue.ortvalue_from_numpy(wrong))
        with pytest.raises(invalid, match=r"bound to a value of \(3,\)|does not fit"):
            session.run_with_iobinding(binding)
        assert not wrong.any()
