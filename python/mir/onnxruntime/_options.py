"""Options that remember what only the real onnxruntime can heed, in case it gets the model."""

import dataclasses
import enum
from dataclasses import dataclass, field
from typing import Any

from .. import _options
from .._ort_value import OrtValue
from . import _real


class ExecutionOrder(enum.IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


@dataclass(kw_only=True, eq=False)
class SessionOptions(_options.SessionOptions):
    enable_mem_reuse: bool = True
    enable_profiling: bool = False
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    log_verbosity_level: int = 0
    logid: str = ""
    optimized_model_filepath: str = ""
    profile_file_prefix: str = "onnxruntime_profile_"
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True
    _initializers: dict[str, OrtValue] = field(default_factory=dict, init=False, repr=False)
    _external: dict[str, OrtValue] = field(default_factory=dict, init=False, repr=False)
    _libraries: list[str] = field(default_factory=list, init=False, repr=False)

    def add_initializer(self, name: str, value: OrtValue) -> None:
        self._initializers[name] = value

    def add_external_initializers(self, names: list[str], values: list[OrtValue]) -> None:
        self._external.update(zip(names, values, strict=True))

    def register_custom_ops_library(self, path: str) -> None:
        """MIR refuses a model that uses its operators, and that may then fall back."""
        self._libraries.append(path)


@dataclass(eq=False)
class RunOptions(_options.RunOptions):
    log_verbosity_level: int = 0
    logid: str = ""
    only_execute_path_to_fetches: bool = False


def _copy_fields(ours: Any, theirs: Any) -> None:
    for each in dataclasses.fields(ours):
        value = getattr(ours, each.name)
        if not each.name.startswith("_") and value != each.default:
            kind = type(getattr(theirs, each.name))
            setattr(theirs, each.name, kind(value))


def real_session_options(ours: SessionOptions) -> tuple[Any, list[Any]]:
    """With the values that must live as long as the session does."""
    real = _real.module()
    theirs = real.SessionOptions()
    _copy_fields(ours, theirs)
    for key, text in ours._entries.items():
        theirs.add_session_config_entry(key, text)
    for name, extent in ours._dimensions.items():
        theirs.add_free_dimension_override_by_name(name, extent)
    for path in ours._libraries:
        theirs.register_custom_ops_library(path)
    values = []
    for name, value in {**ours._initializers, **ours._external}.items():
        values.append(real.OrtValue.ortvalue_from_numpy(value.numpy()))
        if name in ours._external:
            theirs.add_external_initializers([name], values[-1:])
        else:
            theirs.add_initializer(name, values[-1])
    return theirs, values


def real_run_options(ours: _options.RunOptions | None) -> Any:
    if ours is None:
        return None
    theirs = _real.module().RunOptions()
    _copy_fields(ours, theirs)
    for key, text in ours._entries.items():
        theirs.add_run_config_entry(key, text)
    return theirs
