"""Python's tensors on a GPU. test_cases.py runs these under the stand-in, and they run as they are
on a real one, where those that need PyTorch join in."""

import ctypes
import pickle

import mir
import numpy as np
import pytest

DRIVER = ctypes.CDLL("libcuda.so.1")
IS_EMULATED = hasattr(DRIVER, "emulatedCallCount")
MODEL = b"""mir 1
input %x: f32[n, 4]
%y = Add %x, %x
%z = Neg %y
output "y" = %y
output "z" = %z
"""
X = np.arange(12, dtype=np.float32).reshape(3, 4)


def on_gpu(array):
    return mir.OrtValue.ortvalue_from_numpy(array, "cuda")


class Lent:
    """Another library's tensor, which notes the streams that ask for it."""

    def __init__(self, array):
        self.value, self.streams = on_gpu(array), []

    def __dlpack__(self, *, stream=None):
        self.streams.append(stream)
        return self.value.__dlpack__()

    def __dlpack_device__(self):
        return self.value.__dlpack_device__()


@pytest.fixture
def session():
    return mir.InferenceSession(MODEL, providers=["CUDAExecutionProvider"])


@pytest.fixture
def stream():
    device, context, handle = ctypes.c_int(), ctypes.c_void_p(), ctypes.c_void_p()
    assert DRIVER.cuInit(0) == DRIVER.cuDeviceGet(ctypes.byref(device), 0) == 0
    assert DRIVER.cuDevicePrimaryCtxRetain(ctypes.byref(context), device) == 0
    assert DRIVER.cuCtxPushCurrent_v2(context) == 0
    assert DRIVER.cuStreamCreate(ctypes.byref(handle), 1) == 0
    assert DRIVER.cuCtxPopCurrent_v2(ctypes.byref(context)) == 0
    return handle.value


def copies():
    if not IS_EMULATED:
        return None
    return [DRIVER.emulatedCallCount(name) for name in (b"cuMemcpyHtoDAsync", b"cuMemcpyDtoHAsync")]


def test_a_value_goes_to_the_gpu_and_back():
    value = on_gpu(X)
    assert (value.device_name(), value.shape(), value.data_type()) == (
        "cuda",
        [3, 4],
        "tensor(float)",
    )
    value.update_inplace(on_gpu(-X))
    np.testing.assert_array_equal(value.numpy(), -X)
    assert mir.OrtValue.from_dlpack(value).data_ptr() == value.data_ptr()
    assert on_gpu(X[:0]).numpy().shape == (0, 4)
    with pytest.raises(mir.Error, match="can't be copied"):
        value.update_inplace(X[:1])


def test_dlpack_tensors_are_read_and_written_where_they_lie(session):
    x, y, z = Lent(X), Lent(0 * X), Lent(0 * X)
    before = copies()
    session.run_into({"y": y, "z": z}, {"x": x})
    assert copies() == before
    np.testing.assert_array_equal(z.value.numpy(), -2 * X)
    np.testing.assert_array_equal(session.run(["y"], {"x": x})[0], 2 * X)
    assert x.streams == [1, 1]


def test_a_binding_leaves_new_outputs_on_the_gpu(session):
    binding = session.io_binding()
    binding.bind_ortvalue_input("x", on_gpu(X))
    binding.bind_output("z", "cuda")
    before, results = copies(), []
    for _ in range(4):
        session.run_with_iobinding(binding)
        results += binding.get_outputs()
        binding.bind_ortvalue_input("x", results[-1])
    assert copies() == before
    for power, value in enumerate(results, 1):
        assert value.device_name() == "cuda"
        np.testing.assert_array_equal(value.numpy(), (-2) ** power * X)


def test_a_binding_mixes_addresses_devices_and_new_values(session):
    x, y = on_gpu(X), on_gpu(0 * X)
    binding = session.io_binding()
    binding.bind_input("x", "cuda", 0, np.float32, X.shape, x.data_ptr())
    binding.bind_output("z")
    binding.bind_output("y", "cuda", 0, 1, X.shape, y.data_ptr())
    session.run_with_iobinding(binding)
    assert [value.device_name() for value in binding.get_outputs()] == ["cpu", "cuda"]
    np.testing.assert_array_equal(binding.copy_outputs_to_cpu(), [-2 * X, 2 * X])
    np.testing.assert_array_equal(y.numpy(), 2 * X)


def test_the_callers_stream_is_the_one_that_waits_and_is_not_pickled(stream):
    providers = [("CUDAExecutionProvider", {"user_compute_stream": str(stream)})]
    session, x = mir.InferenceSession(MODEL, providers=providers), Lent(X)
    for each in (session, pickle.loads(pickle.dumps(session))):
        np.testing.assert_array_equal(each.run(["y"], {"x": x})[0], 2 * X)
    assert x.streams == [stream, 1]


@pytest.mark.parametrize("backend", ["cpu", "interpreter"])
def test_other_backends_refuse_a_tensor_on_the_gpu(backend):
    with pytest.raises(mir.Error, match="device"):
        mir.InferenceSession(MODEL, backend).run(None, {"x": on_gpu(X)})


def test_a_container_refuses_an_item_on_the_gpu():
    model = b'mir 1\ninput %s: sequence<f32>\n%n = Length %s\noutput "n" = %n\n'
    with pytest.raises(mir.Error, match="on a device"):
        mir.InferenceSession(model, "cuda").run(None, {"s": [on_gpu(X)]})


@pytest.mark.skipif(IS_EMULATED, reason="PyTorch needs a real GPU")
@pytest.mark.parametrize("shares_stream", [False, True])
def test_pytorch_work_that_is_still_queued_is_waited_for(shares_stream):
    torch = pytest.importorskip("torch")
    side = torch.cuda.Stream()
    settings = {"user_compute_stream": str(side.cuda_stream)} if shares_stream else {}
    session = mir.InferenceSession(MODEL, providers=[("CUDAExecutionProvider", settings)])
    binding = session.io_binding()
    binding.bind_output("y", "cuda")
    with torch.cuda.stream(side):
        for value in range(1, 5):
            x = torch.zeros(3, 4, device="cuda")
            torch.cuda._sleep(50_000_000)
            x += value
            binding.bind_ortvalue_input("x", x)
            session.run_with_iobinding(binding)
            assert (torch.from_dlpack(binding.get_outputs()[0]) == 2 * value).all()
    with pytest.raises(mir.Error, match=r"input 'x'.*contiguous"):
        session.run(None, {"x": torch.zeros(4, 3, device="cuda").T})
