from collections.abc import Sequence
from typing import Any

import numpy as np

from . import _native, _values

Array = np.ndarray[Any, Any]


def is_gpu(device_type: str, device_id: int) -> bool:
    if device_type not in ("cpu", "cuda", "gpu"):
        raise _native.Error(f'the devices are "cpu" and "cuda", not {device_type!r}')
    if device_type != "cpu" and device_id != 0:
        raise _native.Error("MIR uses device 0; choose the GPU with CUDA_VISIBLE_DEVICES")
    return device_type != "cpu"


class OrtValue(_values.Holder):
    """A tensor on the CPU or the GPU. `torch.from_dlpack` and its kin share its memory."""

    def __init__(self, value: Any, source: Any = None) -> None:
        self._value = value
        self._source = source

    @classmethod
    def ortvalue_from_numpy(
        cls, numpy_obj: Array, /, device_type: str = "cpu", device_id: int = 0
    ) -> "OrtValue":
        """On the CPU it shares the array's memory, if that is contiguous."""
        if not is_gpu(device_type, device_id):
            return cls(np.require(numpy_obj, requirements=["C", "A"]))
        value = cls.ortvalue_from_shape_and_type(numpy_obj.shape, numpy_obj.dtype, device_type)
        value.update_inplace(numpy_obj)
        return value

    @classmethod
    def ortvalue_from_shape_and_type(
        cls, shape: Sequence[int], element_type: Any, device_type: str = "cpu", device_id: int = 0
    ) -> "OrtValue":
        """Its elements are not set. The type is NumPy's, or one of ONNX's numbers."""
        element = _values.element_of(element_type)
        if not is_gpu(device_type, device_id):
            return cls(np.empty(shape, _values.dtype_of(element)))
        _values.find_cuda_packages()
        return cls(_native.GpuTensor.allocate(element, list(shape)))

    @classmethod
    def from_dlpack(cls, data: Any, /) -> "OrtValue":
        if _values.is_on_gpu(data):
            return cls(_values.borrow_from_gpu(data, _values.DEFAULT_STREAM), source=data)
        return cls(np.from_dlpack(data))

    def held(self, stream: int) -> Any:
        # Whoever lent it may have queued more work on it since.
        return (
            self._value if self._source is None else _values.borrow_from_gpu(self._source, stream)
        )

    def _is_on_gpu(self) -> bool:
        return isinstance(self._value, _native.GpuTensor)

    def _element(self) -> str:
        return self._value.element if self._is_on_gpu() else _values.element_of(self._value.dtype)

    def device_name(self) -> str:
        return "cuda" if self._is_on_gpu() else "cpu"

    def shape(self) -> list[int]:
        return list(self._value.shape)

    def data_type(self) -> str:
        return _values.onnx_type_of(self._element())

    def element_type(self) -> int:
        return _values.ONNX_NUMBERS[self._element()]

    def data_ptr(self) -> int:
        return int(self._value.address if self._is_on_gpu() else self._value.ctypes.data)

    def has_value(self) -> bool:
        return self._value is not None

    def is_tensor(self) -> bool:
        return isinstance(self._value, np.ndarray | _native.GpuTensor)

    def numpy(self) -> Any:
        """A copy, if it is on the GPU."""
        if self._is_on_gpu():
            return _values.from_native(self.held(_values.DEFAULT_STREAM).to_host())
        return self._value

    def update_inplace(self, data: "Array | OrtValue") -> None:
        """Copies an array or another value of the same type and shape to where this one lies."""
        other = data if isinstance(data, OrtValue) else OrtValue(data)
        if (other.data_type(), other.shape()) != (self.data_type(), self.shape()):
            raise _native.Error(
                f"a {other.data_type()} of shape {other.shape()} can't be copied to "
                f"a {self.data_type()} of shape {self.shape()}"
            )
        if self._is_on_gpu():
            declared = _values.NodeArg("data", self.data_type(), [])
            self.held(_values.DEFAULT_STREAM).copy_from(_values.to_native(other, declared))
        else:
            self._value[...] = other.numpy()

    def __dlpack__(
        self, *, stream: int | None = None, copy: bool | None = None, **options: Any
    ) -> Any:
        """What MIR wrote is complete, so no stream needs to wait for it."""
        if not self._is_on_gpu():
            return self._value.__dlpack__(stream=stream, copy=copy, **options)
        if copy or options.get("dl_device") not in (None, self.__dlpack_device__()):
            raise BufferError("a value on the GPU is only shared where it lies; see numpy()")
        return self.held(stream or _values.DEFAULT_STREAM).to_capsule()

    def __dlpack_device__(self) -> tuple[int, int]:
        return _values.DLPACK_GPU if self._is_on_gpu() else _values.DLPACK_CPU, 0
