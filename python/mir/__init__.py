"""MIR compiles and runs ONNX models, behind onnxruntime's interface.

import mir
session = mir.InferenceSession("model.onnx")
outputs = session.run(None, {"x": x})
"""

import importlib as _importlib

from . import testing
from ._binding import IOBinding
from ._converters import Converter, Node, Value
from ._decoder import Decoder
from ._native import Error
from ._native import version as __version__
from ._options import (
    ExecutionMode,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
    get_available_providers,
    get_device,
    set_default_logger_severity,
)
from ._ort_value import OrtValue
from ._session import InferenceSession, ModelMetadata
from ._values import NodeArg

__all__ = [
    "Converter",
    "Decoder",
    "Error",
    "ExecutionMode",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "ModelMetadata",
    "Node",
    "NodeArg",
    "OrtValue",
    "RunOptions",
    "SessionOptions",
    "Value",
    "__version__",
    "get_available_providers",
    "get_device",
    "set_default_logger_severity",
    "testing",
]

Error.__module__ = __name__


def __getattr__(name: str) -> object:
    # Few programs need these, and mir.backend needs the onnx package.
    if (relative := f".{name}") in (".backend", ".onnxruntime"):
        return _importlib.import_module(relative, __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
