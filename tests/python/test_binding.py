"""onnxruntime's OrtValue and io_binding, on the CPU."""

import mir
import numpy as np
import pytest

MODEL = b'mir 1\ninput %x: f32[n]\n%y = Neg %x\n%z = Add %x, %x\noutput "y" = %y\noutput "z" = %z\n'


@pytest.fixture
def session():
    return mir.InferenceSession(MODEL)


def test_a_value_shares_its_array_and_is_an_input(session):
    x = np.float32([1, 2])
    value = mir.OrtValue.ortvalue_from_numpy(x)
    assert (value.data_ptr(), value.element_type(), value.shape()) == (x.ctypes.data, 1, [2])
    value.update_inplace(np.float32([3, 4]))
    assert np.from_dlpack(value).tolist() == x.tolist() == [3, 4]
    assert session.run_with_ort_values(["y"], {"x": value})[0].numpy().tolist() == [-3, -4]


def test_outputs_come_in_the_order_of_their_binding_and_follow_the_inputs_shape(session):
    binding = session.io_binding()
    binding.bind_output("z")
    binding.bind_output("y")
    for x in (np.float32([1]), np.float32([]), np.float32([1, 2])):
        binding.bind_cpu_input("x", x)
        session.run_with_iobinding(binding)
        np.testing.assert_array_equal(binding.copy_outputs_to_cpu(), [2 * x, -x])


@pytest.mark.parametrize("names", [["y"], ["y", "z"]])
def test_bound_addresses_are_written(session, names):
    x, places = np.float32([1, 2]), {name: np.zeros(2, np.float32) for name in names}
    binding = session.io_binding()
    binding.bind_input("x", "cpu", 0, np.float32, [2], x.ctypes.data)
    for name, place in places.items():
        binding.bind_output(name, "cpu", 0, np.float32, [2], place.ctypes.data)
    session.run_with_iobinding(binding)
    assert places["y"].tolist() == [-1, -2]


def test_mistakes_are_named(session):
    binding = session.io_binding()
    with pytest.raises(mir.Error, match="no input named 'w'"):
        binding.bind_cpu_input("w", np.float32([1]))
    with pytest.raises(mir.Error, match="no output is bound"):
        session.run_with_iobinding(binding)
    with pytest.raises(mir.Error, match="null"):
        binding.bind_input("x", "cpu", 0, np.float32, [2], 0)
    binding.bind_cpu_input("x", np.float32([1]))
    binding.bind_ortvalue_output("y", mir.OrtValue.ortvalue_from_shape_and_type([2], np.float32))
    with pytest.raises(mir.Error, match="shape"):
        session.run_with_iobinding(binding)
