"""From onnxruntime's providers to a backend."""

from collections.abc import Sequence
from typing import Any

from . import _native, _unheeded
from ._options import CPU_PROVIDER, CUDA_PROVIDER, why_no_cuda
from ._warnings import warn

Providers = Sequence[str | tuple[str, dict[str, Any]]]


def _with_settings(
    providers: Providers, options: Sequence[dict[str, Any]]
) -> list[tuple[str, dict[str, Any]]]:
    if any(options[len(providers) :]):
        warn("MIR ignores the provider_options that have no provider")
    pairs = []
    for index, provider in enumerate(providers):
        name, own = (provider, {}) if isinstance(provider, str) else provider
        listed = options[index] if index < len(options) else {}
        pairs.append((name, {**(listed or {}), **(own or {})}))
    return pairs


def _first_that_runs(providers: list[tuple[str, dict[str, Any]]]) -> tuple[str, dict[str, Any]]:
    """As in onnxruntime, those before it draw a warning."""
    for name, settings in providers:
        if name == CPU_PROVIDER:
            return "cpu", settings
        reason = why_no_cuda() if name == CUDA_PROVIDER else "MIR has no such backend"
        if reason is None:
            return "cuda", settings
        warn(f"the provider {name!r} is skipped: {reason}")
    return "cpu", {}


def backend_for(
    providers: Providers | None, options: Sequence[dict[str, Any]] | None, named: str | None = None
) -> tuple[str, int]:
    """It and the caller's CUDA stream, or 0. One that is `named` comes before the providers."""
    listed = [providers] if isinstance(providers, str) else list(providers or [])
    backend, settings = _first_that_runs(_with_settings(listed, list(options or [])))
    if named and named != backend:
        if listed:
            warn(f"MIR ignores the providers, because the backend is {named!r}")
        return named, 0
    if backend == "cuda" and int(settings.get("device_id", 0)) != 0:
        raise _native.Error("MIR uses device 0; choose the GPU with CUDA_VISIBLE_DEVICES")
    _unheeded.check_provider_options(settings)
    return backend, int(settings.get("user_compute_stream") or 0) if backend == "cuda" else 0
