"""MIR compiles and runs ONNX models, behind onnxruntime's interface.

import mir
session = mir.InferenceSession("model.onnx")
outputs = session.run(None, {"x": x})
"""

import importlib as _importlib

from . import testing
from ._binding import IOBinding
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
    "Decoder",
    "Error",
    "ExecutionMode",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "ModelMetadata",
    "NodeArg",
    "OrtValue",
    "RunOptions",
    "SessionOptions",
    "__version__",
    "get_available_providers",
    "get_device",
    "set_default_logger_severity",
    "testing",
]

Error.__module__ = __name__


def __getattr__(name: str) -> object:
    # mir.backend needs the onnx package, which the rest doesn't.
    if name == "backend":
        return _importlib.import_module(".backend", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
