"""Warns of each setting that MIR doesn't heed, unless it is known to leave results alone."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ._options import DATA_FOLDER_ENTRY, DENORMALS_ENTRY, RunOptions, SessionOptions
from ._warnings import warn

_LOG_FIELDS = {"log_severity_level", "log_verbosity_level", "logid"}
_SESSION_FIELDS = _LOG_FIELDS | {
    "enable_cpu_mem_arena",
    "enable_mem_pattern",
    "enable_mem_reuse",
    "enable_profiling",
    "execution_mode",
    "execution_order",
    "graph_optimization_level",
    "inter_op_num_threads",
    "intra_op_num_threads",
    "optimized_model_filepath",
    "profile_file_prefix",
    "use_deterministic_compute",
    "use_per_session_threads",
}
_RUN_FIELDS = _LOG_FIELDS | {"only_execute_path_to_fetches", "terminate"}

_HEEDED_ENTRIES = (DENORMALS_ENTRY, DATA_FOLDER_ENTRY)
# How the keys begin that tune only threads, memory or logs.
_TUNING_ENTRIES = (
    "disable_synchronize_execution_providers",
    "gpu_graph_id",
    "memory.",
    "session.disable_prepacking",
    "session.dynamic_block_base",
    "session.enable_cpu_mem_arena",
    "session.enable_mem_pattern",
    "session.force_spinning_stop",
    "session.inter_op",
    "session.intra_op.",
    "session.intra_op_thread_affinities",
    "session.log_",
    "session.use_device_allocator_for_initializers",
    "session.use_env_allocators",
    "session.use_ort_model_bytes_",
)
_HEEDED_PROVIDER_OPTIONS = {"device_id", "has_user_compute_stream", "user_compute_stream"}
_TUNING_PROVIDER_OPTIONS = {
    "arena_extend_strategy",
    "cudnn_conv1d_pad_to_nc1d",
    "cudnn_conv_algo_search",
    "cudnn_conv_use_max_workspace",
    "do_copy_in_default_stream",
    "enable_cuda_graph",
    "prefer_nhwc",
    "use_arena",
}


def _check_own(options: SessionOptions | RunOptions, known_fields: set[str]) -> None:
    kind = type(options).__name__
    for name in vars(options):
        if name not in known_fields and not name.startswith("_"):
            warn(f"MIR ignores {kind}.{name}")
    for key in options._entries:
        is_heeded = key in _HEEDED_ENTRIES and isinstance(options, SessionOptions)
        if not is_heeded and not key.startswith(_TUNING_ENTRIES):
            warn(f"MIR ignores the config entry {key!r}")


def check_session_options(options: Any) -> None:
    for name in ("optimized_model_filepath", "enable_profiling"):
        if getattr(options, name, None):
            warn(f"MIR ignores {name}; see onnx2mir and `mir profile`")
    if isinstance(options, SessionOptions):
        _check_own(options, _SESSION_FIELDS)
    else:
        warn(
            "onnxruntime's SessionOptions don't tell what was added to them, so MIR ignores any "
            "initializers, dimension overrides, custom operators, providers and config entries "
            f"there, except {' and '.join(_HEEDED_ENTRIES)}; use mir.SessionOptions"
        )


def check_run_options(options: Any, overridable: Callable[[], Sequence[object]] = tuple) -> None:
    """An adapter, which onnxruntime's options may hide, replaces the `overridable` initializers."""
    if isinstance(options, RunOptions):
        _check_own(options, _RUN_FIELDS)
    elif options is not None and not hasattr(options, "terminate"):
        warn(f"MIR ignores run_options of the type {type(options).__name__}")
    elif options is not None and overridable():
        warn("MIR ignores any adapters in onnxruntime's RunOptions; use mir.RunOptions")


def check_provider_options(settings: Mapping[str, Any]) -> None:
    for name, value in settings.items():
        # MIR rounds to TF32 only if it is asked to, through `precision`.
        is_heeded = name in _HEEDED_PROVIDER_OPTIONS or (
            name == "use_tf32" and str(value) in ("0", "False")
        )
        if not is_heeded and name not in _TUNING_PROVIDER_OPTIONS:
            warn(f"MIR ignores the provider option {name!r}")
