"""The modules that a program finds under onnxruntime's names."""

import importlib.machinery
import importlib.util
import sys
from pathlib import Path
from typing import Any

from .. import _options
from .._binding import IOBinding
from .._ort_value import OrtValue
from .._session import ModelMetadata
from .._values import NodeArg
from . import _errors, _real
from ._options import ExecutionOrder, RunOptions, SessionOptions
from ._session import InferenceSession

# The release whose interface is offered, if no real one is installed.
_VERSION = "1.24.2"
_NATIVE_MODULES = ["_pybind_state", "onnxruntime_pybind11_state"]


def _version() -> str:
    """The real one's, because its tools check that."""
    folder = _real.folder()
    records = sorted(folder.parent.glob("onnxruntime*.dist-info")) if folder else []
    versions = {each.name.split("-")[0]: each.stem.split("-")[1] for each in records}
    return versions.get("onnxruntime") or versions.get("onnxruntime_gpu") or _VERSION


def _do_nothing(*arguments: Any, **keywords: Any) -> None:
    """MIR writes no log, reports no usage, and finds CUDA's libraries by itself."""


def _names() -> dict[str, Any]:
    classes = (
        *(InferenceSession, IOBinding, ModelMetadata, NodeArg, OrtValue),
        *(RunOptions, SessionOptions, ExecutionOrder),
        *(_options.ExecutionMode, _options.GraphOptimizationLevel),
    )
    idle = (
        *("disable_telemetry_events", "enable_telemetry_events", "preload_dlls"),
        *("set_default_logger_severity", "set_default_logger_verbosity"),
    )
    return {
        **{each.__name__: each for each in classes},
        **dict.fromkeys(idle, _do_nothing),
        "SessionIOBinding": IOBinding,
        "get_all_providers": lambda: [_options.CUDA_PROVIDER, _options.CPU_PROVIDER],
        "get_available_providers": _options.get_available_providers,
        "get_device": _options.get_device,
        "get_version_string": _version,
    }


def _add(name: str, contents: dict[str, Any], is_package: bool = False) -> None:
    def for_tools(attribute: str) -> Any:
        if attribute.startswith("__") or not _real.is_calling():
            raise AttributeError(f"MIR's module {name!r} has no attribute {attribute!r}")
        # `from onnxruntime import quantization` asks here before it looks for a module.
        if is_package and importlib.util.find_spec(f"{name}.{attribute}"):
            raise AttributeError(attribute)
        return getattr(_real.module(name), attribute)

    spec = importlib.machinery.ModuleSpec(name, None, origin=__file__, is_package=is_package)
    spec.has_location = True
    parent, _, last = name.rpartition(".")
    # The tools are found in the real package's folder.
    if is_package and (folder := _real.folder()):
        spec.submodule_search_locations = [str(Path(folder.parent, *name.split(".")))]
    module = importlib.util.module_from_spec(spec)
    vars(module).update(contents, __getattr__=for_tools)
    sys.modules[name] = module
    if parent:
        setattr(sys.modules[parent], last, module)


def are_registered() -> bool:
    return getattr(sys.modules.get("onnxruntime"), "__file__", None) == __file__


def register() -> None:
    if are_registered():
        return
    names = _names()
    _add("onnxruntime", {**names, "__version__": _version()}, is_package=True)
    _add("onnxruntime.capi", {}, is_package=True)
    _add("onnxruntime.capi.onnxruntime_inference_collection", names)
    for name in _NATIVE_MODULES:
        _add(f"onnxruntime.capi.{name}", {**names, **_errors.CLASSES})
