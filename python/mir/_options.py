"""onnxruntime's options and providers, in terms of ours."""

import enum
import functools
import numbers
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from . import _native

Providers = Sequence[str | tuple[str, dict[str, Any]]]

CPU_PROVIDER = "CPUExecutionProvider"
CUDA_PROVIDER = "CUDAExecutionProvider"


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
    """onnxruntime's other settings, which tune its own machinery, may be set and do nothing."""

    intra_op_num_threads: int = 0
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    inter_op_num_threads: int = 0
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    log_severity_level: int = -1
    _dimensions: dict[str, int] = field(default_factory=dict, init=False, repr=False)

    def add_free_dimension_override_by_name(self, name: str, value: int) -> None:
        self._dimensions[name] = value

    def add_session_config_entry(self, key: str, value: str) -> None:
        """Does nothing: the keys are onnxruntime's own."""


@dataclass
class RunOptions:
    """Accepted by `run`, where it changes nothing."""

    log_severity_level: int = -1


def set_default_logger_severity(severity: int) -> None:
    """Does nothing, because MIR writes no log."""


@functools.cache
def _why_no_cuda() -> str | None:
    try:
        _native.Backend("cuda", 0, "").check()
    except _native.Error as error:
        return str(error)
    return None


def get_available_providers() -> list[str]:
    return [CPU_PROVIDER] if _why_no_cuda() else [CUDA_PROVIDER, CPU_PROVIDER]


def get_device() -> str:
    return "CPU" if _why_no_cuda() else "GPU"


def backend_for(providers: Providers, options: Sequence[dict[str, Any]] | None) -> str:
    """The first provider that can run. As in onnxruntime, those before it draw a warning."""
    for index, provider in enumerate([providers] if isinstance(providers, str) else providers):
        if isinstance(provider, str):
            name, settings = provider, options[index] if options else {}
        else:
            name, settings = provider
        if name == CPU_PROVIDER:
            break
        reason = _why_no_cuda() if name == CUDA_PROVIDER else "MIR has no such backend"
        if reason is None:
            if int(settings.get("device_id", 0)) != 0:
                raise _native.Error("MIR uses device 0; choose the GPU with CUDA_VISIBLE_DEVICES")
            return "cuda"
        warnings.warn(f"the provider {name!r} is skipped: {reason}", stacklevel=3)
    return "cpu"


def native_backend(name: str, threads: int | None, precision: str | None) -> _native.Backend:
    if not isinstance(threads, numbers.Integral | None):
        raise TypeError(f"threads is a whole number, not {threads!r}")
    if not isinstance(precision, str | None):
        raise TypeError(f'precision is a name such as "bf16", not {precision!r}')
    if threads is not None and not 0 <= threads <= 1024:
        raise ValueError(f"threads must be from 0 to 1024, not {threads}")
    return _native.Backend(name, int(threads or 0), precision or "")
