"""onnxruntime's options and providers, in terms of ours."""

import enum
import functools
import numbers
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

from . import _native, _values
from ._warnings import warn

CPU_PROVIDER = "CPUExecutionProvider"
CUDA_PROVIDER = "CUDAExecutionProvider"
DENORMALS_ENTRY = "session.set_denormal_as_zero"
DATA_FOLDER_ENTRY = "session.model_external_initializers_file_folder_path"


class GraphOptimizationLevel(enum.IntEnum):
    """ORT_DISABLE_ALL runs no pass, and any other level runs them all."""

    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


@dataclass(kw_only=True)
class SessionOptions:
    """onnxruntime's other settings may be set too. Any that could change results warns."""

    intra_op_num_threads: int = 0
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    inter_op_num_threads: int = 0
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    log_severity_level: int = -1
    _dimensions: dict[str, int] = field(default_factory=dict, init=False, repr=False)
    _entries: dict[str, str] = field(default_factory=dict, init=False, repr=False)

    def add_free_dimension_override_by_name(self, name: str, value: int) -> None:
        self._dimensions[name] = value

    def add_session_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        return _entry(self._entries, key)


@dataclass
class RunOptions:
    """While `terminate` is true, the runs that were given these options stop, and raise Error."""

    log_severity_level: int = -1
    terminate: bool = False
    _entries: dict[str, str] = field(default_factory=dict, init=False, repr=False)

    def add_run_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_run_config_entry(self, key: str) -> str:
        return _entry(self._entries, key)


def _entry(entries: dict[str, str], key: str) -> str:
    if key not in entries:
        raise _native.Error(f"the options have no config entry {key!r}")
    return entries[key]


def config_entry(options: Any, key: str) -> str:
    """Empty if there is none. The options may be onnxruntime's own."""
    try:
        return str(options.get_session_config_entry(key))
    except (AttributeError, RuntimeError):
        return ""


def flushes_denormals(options: Any) -> bool:
    is_asked = config_entry(options, DENORMALS_ENTRY) == "1"
    if is_asked and not _native.can_flush_denormals:
        warn(f"MIR ignores {DENORMALS_ENTRY} on this kind of processor")
    return is_asked


def set_default_logger_severity(severity: int) -> None:
    """Does nothing, because MIR writes no log."""


@functools.cache
def why_no_cuda() -> str | None:
    try:
        native_backend("cuda", 0, None).check()
    except _native.Error as error:
        return str(error)
    return None


def get_available_providers() -> list[str]:
    return [CPU_PROVIDER] if why_no_cuda() else [CUDA_PROVIDER, CPU_PROVIDER]


def get_device() -> str:
    return "CPU" if why_no_cuda() else "GPU"


def layer_names(keep_float: Collection[str]) -> tuple[str, ...]:
    return (keep_float,) if isinstance(keep_float, str) else tuple(keep_float)


def native_backend(
    name: str, threads: int | None, precision: str | None, stream: int = 0
) -> _native.Backend:
    if not isinstance(threads, numbers.Integral | None):
        raise TypeError(f"threads is a whole number, not {threads!r}")
    if not isinstance(precision, str | None):
        raise TypeError(f'precision is a name such as "bf16", not {precision!r}')
    if threads is not None and not 0 <= threads <= 1024:
        raise ValueError(f"threads must be from 0 to 1024, not {threads}")
    if name == "cuda":
        _values.find_cuda_packages()
    return _native.Backend(name, int(threads or 0), precision or "", stream)
