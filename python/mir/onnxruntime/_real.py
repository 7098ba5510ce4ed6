"""The real onnxruntime, which is loaded only when it is needed, and never under its own name."""

import functools
import importlib.machinery
import importlib.util
import inspect
import os
import sys
import threading
from pathlib import Path
from typing import Any

_loading = threading.RLock()


@functools.cache
def _spec() -> importlib.machinery.ModuleSpec | None:
    # Ours is a lone file, and the real one a package.
    specs = (importlib.machinery.PathFinder.find_spec("onnxruntime", [each]) for each in sys.path)
    return next((s for s in specs if s and s.origin and s.submodule_search_locations), None)


def folder() -> Path | None:
    """None if it is not installed."""
    spec = _spec()
    return Path(spec.origin).parent if spec and spec.origin else None


def _take_modules() -> dict[str, Any]:
    names = [name for name in list(sys.modules) if name.split(".")[0] == "onnxruntime"]
    return {name: sys.modules.pop(name) for name in names}


@functools.cache
def _load() -> dict[str, Any]:
    spec = _spec()
    assert spec and spec.loader
    # The program's own call to disable_telemetry_events came to us, and so never reached it.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    ours = _take_modules()
    try:
        sys.modules["onnxruntime"] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules["onnxruntime"])
    finally:
        theirs = _take_modules()
        sys.modules.update(ours)
    return theirs


def module(name: str = "onnxruntime") -> Any:
    with _loading:
        return _load()[name]


def is_calling() -> bool:
    """Whether one of its tools, such as onnxruntime.quantization, is the nearest outside caller."""
    frame = inspect.currentframe()
    while frame and str(frame.f_globals.get("__name__")).split(".")[0] in ("mir", "importlib"):
        frame = frame.f_back
    home = folder()
    return bool(frame and home and Path(frame.f_code.co_filename).is_relative_to(home))
