import ctypes
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from . import _native, _values
from ._ort_value import OrtValue, is_gpu
from ._values import NodeArg


def _at_address(on_gpu: bool, element_type: Any, shape: Sequence[int], address: int) -> OrtValue:
    element = _values.element_of(element_type)
    if on_gpu:
        return OrtValue(_native.GpuTensor.at_address(element, list(shape), address))
    dtype = _values.dtype_of(element)
    size = math.prod(shape) * dtype.itemsize
    if size > 0 and not address:
        raise _native.Error("the address is null")
    memory = memoryview((ctypes.c_byte * size).from_address(address))
    return OrtValue(np.ndarray(shape, dtype, memory))


class IOBinding:
    """Where a session's inputs lie, and where its outputs go, for `run_with_iobinding`.

    Inputs are read where they lie when the run starts. Memory that is bound by its address must
    live until then.
    """

    def __init__(self, session: Any) -> None:
        self._declared_outputs: list[NodeArg] = session.get_outputs()
        self._declared_inputs = session.get_inputs() + session.get_overridable_initializers()
        self._inputs: dict[str, Any] = {}
        # A value to write into, or whether a new one is to be on the GPU.
        self._outputs: dict[str, OrtValue | bool] = {}
        self._results: list[OrtValue] = []

    def bind_cpu_input(self, name: str, arr_on_cpu: Any) -> None:
        self.bind_ortvalue_input(name, arr_on_cpu)

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: Any,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        on_gpu = is_gpu(device_type, device_id)
        self.bind_ortvalue_input(name, _at_address(on_gpu, element_type, shape, buffer_ptr))

    def bind_ortvalue_input(self, name: str, ortvalue: Any) -> None:
        _values.check_known([name], self._declared_inputs, "input")
        self._inputs[name] = ortvalue

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: Any = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """Without an address, each run gives a new value on that device."""
        on_gpu = is_gpu(device_type, device_id)
        if buffer_ptr is None:
            _values.check_known([name], self._declared_outputs, "output")
            self._outputs[name] = on_gpu
        elif element_type is None or shape is None:
            raise ValueError("`element_type` and `shape` must come with `buffer_ptr`")
        else:
            self.bind_ortvalue_output(name, _at_address(on_gpu, element_type, shape, buffer_ptr))

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        _values.check_known([name], self._declared_outputs, "output")
        self._outputs[name] = ortvalue

    def get_outputs(self) -> list[OrtValue]:
        """Those of the last run, in the order in which they were bound."""
        return list(self._results)

    def copy_outputs_to_cpu(self) -> list[Any]:
        return [np.array(v.numpy()) if v.is_tensor() else v.numpy() for v in self._results]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._outputs.clear()
        self._results = []

    def synchronize_inputs(self) -> None:
        """Does nothing: binding copies nothing, and a run follows the work on its stream."""

    def synchronize_outputs(self) -> None:
        """Does nothing: outputs are complete when a run returns."""

    def _run(self, session: Any, run_options: Any) -> None:
        if not self._outputs:
            raise _native.Error("no output is bound")
        places = {k: v for k, v in self._outputs.items() if isinstance(v, OrtValue)}
        if len(places) == len(self._declared_outputs):
            session.run_into(places, self._inputs, run_options)
            self._results = list(places.values())
            return
        stays_on_gpu = any(
            each.device_name() == "cuda" if isinstance(each, OrtValue) else each
            for each in self._outputs.values()
        )
        results = session._run(list(self._outputs), self._inputs, run_options, stays_on_gpu)
        self._results = list(map(_delivered, map(OrtValue, results), self._outputs.values()))


def _delivered(result: OrtValue, place: OrtValue | bool) -> OrtValue:
    if isinstance(place, OrtValue):
        place.update_inplace(result)
        return place
    device = "cuda" if place else "cpu"
    if not result.is_tensor() or result.device_name() == device:
        return result
    return OrtValue.ortvalue_from_numpy(result.numpy(), device)
