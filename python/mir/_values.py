"""Between what callers pass and what the native module takes."""

import abc
import functools
import importlib.util
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from . import _native

ModelLike = str | os.PathLike[str] | bytes | bytearray | memoryview

# Each element type's name in ONNX, and in NumPy or ml_dtypes.
_TYPES = {
    "f16": ("float16", "float16"),
    "bf16": ("bfloat16", "bfloat16"),
    "f32": ("float", "float32"),
    "f64": ("double", "float64"),
    "bool": ("bool", "bool"),
    **{f"i{bits}": (f"int{bits}",) * 2 for bits in (2, 4, 8, 16, 32, 64)},
    **{f"u{bits}": (f"uint{bits}",) * 2 for bits in (2, 4, 8, 16, 32, 64)},
    **{f"f8{e}": (f"float8{e}", f"float8_{e}") for e in ("e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz")},
    "f8e8m0": ("float8e8m0", "float8_e8m0fnu"),
    "f6e2m3": ("float6e2m3", "float6_e2m3fn"),
    "f6e3m2": ("float6e3m2", "float6_e3m2fn"),
    "f4e2m1": ("float4e2m1", "float4_e2m1fn"),
}
# We extend their sign through the byte, and ml_dtypes doesn't.
_SIGN_EXTENDED = ("i2", "i4")
# The values of mir::Container.
_SEQUENCE, _OPTIONAL, _OPTIONAL_SEQUENCE = 1, 2, 3
_BY_ONNX_TYPE = {f"tensor({names[0]})": element for element, names in _TYPES.items()}
_BY_DTYPE_NAME = {names[1]: element for element, names in _TYPES.items()}
_SHARED_AS_IS = frozenset(np.dtype(code) for code in "?bBhHiIlLqQefd")
# The values of TensorProto.DataType.
ONNX_NUMBERS = {
    **{"f32": 1, "u8": 2, "i8": 3, "u16": 4, "i16": 5, "i32": 6, "i64": 7, "bool": 9},
    **{"f16": 10, "f64": 11, "u32": 12, "u64": 13, "bf16": 16},
    **{"f8e4m3fn": 17, "f8e4m3fnuz": 18, "f8e5m2": 19, "f8e5m2fnuz": 20, "u4": 21, "i4": 22},
    **{"f4e2m1": 23, "f8e8m0": 24, "u2": 25, "i2": 26},
}
# DLPack's numbers for devices, and for CUDA's default stream.
DLPACK_CPU, DLPACK_GPU = 1, 2
DEFAULT_STREAM = 1


class Holder(abc.ABC):
    @abc.abstractmethod
    def held(self, stream: int) -> Any:
        """Its array or GpuTensor, for work on that stream."""


@dataclass(frozen=True)
class NodeArg:
    """An input or output. An extent is a number, a name, or None if it is unknown."""

    name: str
    type: str
    shape: list[int | str | None]


def node_args(rows: Sequence[tuple[str, str, Any]]) -> list[NodeArg]:
    """Types may be spelled as in MIR or as in ONNX."""

    def in_onnx(word: re.Match[str]) -> str:
        return onnx_type_of(word[0])

    return [
        NodeArg(
            name, kind if "tensor" in kind else re.sub(r"\w+(?=\)|$)", in_onnx, kind), shape or []
        )
        for name, kind, shape in rows
    ]


def copies_of(arguments: Sequence[NodeArg]) -> list[NodeArg]:
    """Callers often write their own sizes into a shape."""
    return [replace(each, shape=list(each.shape)) for each in arguments]


def open_model(model: ModelLike) -> _native.Model:
    if isinstance(model, bytes | bytearray | memoryview):
        return _native.Model.of_bytes(bytes(model))
    if not isinstance(model, str | os.PathLike):
        raise TypeError(f"a model is a path or bytes, not {type(model).__name__}")
    # The file may be read again after the working directory has changed.
    return _native.Model(os.path.join(os.getcwd(), model))


def dtype_of(element: str) -> np.dtype[Any]:
    import ml_dtypes

    name = _TYPES[element][1]
    return np.dtype(getattr(ml_dtypes, name, name))


def element_of(element_type: Any) -> str:
    """From a NumPy type, or one of ONNX's numbers."""
    if isinstance(element_type, int):
        element = next((k for k, v in ONNX_NUMBERS.items() if v == element_type), None)
    else:
        element = _BY_DTYPE_NAME.get(np.dtype(element_type).name)
    if element is None:
        raise _native.Error(f"the element type {element_type!r} is not supported")
    return element


def onnx_type_of(element: str) -> str:
    return f"tensor({_TYPES[element][0]})"


@functools.cache
def find_cuda_packages() -> None:
    """Tells the backend where pip has put NVIDIA's libraries."""
    if packages := importlib.util.find_spec("nvidia"):
        for folder in packages.submodule_search_locations or ():
            _native.add_cuda_packages(folder)


def is_on_gpu(value: Any) -> bool:
    return hasattr(value, "__dlpack_device__") and value.__dlpack_device__()[0] == DLPACK_GPU


def borrow_from_gpu(value: Any, stream: int) -> _native.GpuTensor:
    """Its owner has the stream wait for the work that writes it."""
    find_cuda_packages()
    return _native.GpuTensor.from_capsule(value.__dlpack__(stream=stream))


def _where_it_lies(value: Any, stream: int, role: str, name: str) -> Any:
    try:
        if isinstance(value, Holder):
            return value.held(stream)
        return borrow_from_gpu(value, stream) if is_on_gpu(value) else value
    except _native.Error as error:
        raise _native.Error(f"{role} {name!r}: {error}") from None


def as_place(value: Any, declared: NodeArg, stream: int) -> Any:
    """For an output to be written into."""
    return as_shareable(_where_it_lies(value, stream, "output", declared.name))


def _from_lists(value: Any, declared: NodeArg) -> np.ndarray[Any, Any]:
    """Plain numbers have no type of their own, so they take the declared one if they fit it."""
    array = np.asarray(value)
    if array.dtype.kind in "OUSc":
        raise _native.Error(f"input {declared.name!r} must hold only real numbers")
    if declared.type not in _BY_ONNX_TYPE:
        return array
    converted = array.astype(dtype_of(_BY_ONNX_TYPE[declared.type]))
    if converted.dtype.kind in "biu" and not np.array_equal(converted, array):
        raise _native.Error(f"input {declared.name!r} has values that a {declared.type} can't hold")
    return converted


def as_shareable(array: Any) -> Any:
    """The same memory, in a form that the native module can borrow."""
    if not isinstance(array, np.ndarray) or array.dtype in _SHARED_AS_IS:
        return array
    element = _BY_DTYPE_NAME.get(array.dtype.name, "") if array.dtype.isnative else ""
    return (array.view(f"u{array.itemsize}") if element else array, element)


def _container(value: Any, declared: NodeArg) -> tuple[list[Any], str, int]:
    outer, inner = declared.type[:-1].split("(", 1)
    element = _BY_ONNX_TYPE.get(inner[inner.index("tensor") :].split(")")[0] + ")", "")
    if outer == "optional":
        items = [] if value is None else [value]
        container = _OPTIONAL_SEQUENCE if inner.startswith("seq") else _OPTIONAL
    elif isinstance(value, list | tuple):
        items, container = list(value), _SEQUENCE
    else:
        raise _native.Error(f"input {declared.name!r} is a sequence, so it needs a list of arrays")
    return [to_native(item, replace(declared, type=inner)) for item in items], element, container


def to_native(value: Any, declared: NodeArg, stream: int = DEFAULT_STREAM) -> Any:
    if not isinstance(value, np.ndarray):
        value = _where_it_lies(value, stream, "input", declared.name)
    if declared.type.startswith(("seq", "optional")):
        return _container(value, declared)
    if not isinstance(value, np.ndarray):
        if isinstance(value, _native.GpuTensor) or hasattr(value, "__dlpack__"):
            return value
        if value is None:
            raise _native.Error(f"input {declared.name!r} is None, but a {declared.type} is needed")
        value = np.asarray(value) if hasattr(value, "dtype") else _from_lists(value, declared)
    if not (value.flags.carray and value.dtype.isnative):
        value = np.require(value, value.dtype.newbyteorder("="), ["C", "A"])
    if value.dtype in _SHARED_AS_IS:
        return value
    element = _BY_DTYPE_NAME.get(value.dtype.name)
    return (value.astype(np.int8), element) if element in _SIGN_EXTENDED else as_shareable(value)


def from_native(value: Any) -> Any:
    if isinstance(value, list):
        return [from_native(item) for item in value]
    if not isinstance(value, tuple):
        return value
    bits, element = value
    if element in _SIGN_EXTENDED:
        return bits.view(np.int8).astype(dtype_of(element))
    return bits.view(dtype_of(element))


def check_known(given: Iterable[str], declared: Sequence[NodeArg], what: str) -> None:
    names = [each.name for each in declared]
    if unknown := [name for name in given if name not in names]:
        raise _native.Error(f"there is no {what} named {unknown[0]!r}; the {what}s are {names}")


def check_names(given: Mapping[str, Any], declared: Sequence[NodeArg], what: str) -> None:
    check_known(given, declared, what)
    if missing := [each.name for each in declared if each.name not in given]:
        raise ValueError(f"the {what}s {missing} are missing")


def ordered_inputs(
    feed: Mapping[str, Any], declared: Sequence[NodeArg], stream: int = DEFAULT_STREAM
) -> list[Any]:
    if not isinstance(feed, Mapping):
        raise TypeError(f"inputs are a dict from names to arrays, not a {type(feed).__name__}")
    values = [to_native(feed[each.name], each, stream) for each in declared if each.name in feed]
    if len(values) == len(declared) == len(feed):
        return values
    feed = {**{each.name: None for each in declared if each.type.startswith("optional")}, **feed}
    check_names(feed, declared, "input")
    return [to_native(feed[each.name], each, stream) for each in declared]


def output_names(wanted: Sequence[str] | None, declared: Sequence[NodeArg]) -> list[str]:
    """An empty list stands for all."""
    if not wanted:
        return []
    if isinstance(wanted, str):
        raise TypeError(f"output_names is a list of names, such as [{wanted!r}]")
    check_known(wanted, declared, "output")
    return list(wanted)


def output_positions(wanted: Sequence[str] | None, declared: Sequence[NodeArg]) -> list[int]:
    names = [each.name for each in declared]
    return [names.index(name) for name in output_names(wanted, declared) or names]
