"""onnxruntime's InferenceSession: on MIR, on the real engine, or on both."""

import copy
import functools
import os
import time
import zlib
from collections.abc import Mapping, Sequence
from typing import Any

from .. import _session, _values
from .._binding import IOBinding
from .._native import Error
from .._ort_value import OrtValue
from .._warnings import warn
from . import _comparison, _errors, _real, _settings
from ._options import SessionOptions, real_run_options, real_session_options

Names = Sequence[str] | None
Feed = Mapping[str, Any]


def _as_damaged_file(model: _values.ModelLike) -> Error | None:
    try:
        _values.open_model(model).describe()
    except Error as error:
        is_missing = isinstance(model, str) and not os.path.exists(model)
        return (_errors.NoSuchFile if is_missing else _errors.InvalidProtobuf)(*error.args)
    return None


class InferenceSession:
    """Methods that are not named here are those of the engine that has the model."""

    def __init__(
        self,
        path_or_bytes: _values.ModelLike,
        sess_options: SessionOptions | None = None,
        providers: Any = None,
        provider_options: Any = None,
        **keywords: Any,
    ) -> None:
        is_path = isinstance(path_or_bytes, str | os.PathLike)
        self._model: Any = os.fspath(path_or_bytes) if is_path else path_or_bytes  # type: ignore[arg-type]
        # Some libraries read these two.
        self._model_path = self._model if is_path else None
        self._model_bytes = None if is_path else self._model
        self._options = copy.copy(sess_options) or SessionOptions()
        self._arguments = {"providers": providers, "provider_options": provider_options, **keywords}
        self._settings = _settings.current()
        self._may_fall_back = self._settings.fallback
        self._ours: _session.InferenceSession | None = None
        self._theirs: Any = None
        # A tool may count on the real engine's rounding, or on the files that it writes.
        if _real.is_calling():
            self._open_theirs()
            return
        try:
            self._open_ours()
        except Error as error:
            self._fall_back(_as_damaged_file(self._model) or _errors.Fail(*error.args))
        if self._ours and self._settings.compare:
            self._open_theirs()

    @functools.cached_property
    def _name(self) -> str:
        return (
            str(self._model_path or "")
            or f"<{len(self._model)} bytes, {zlib.crc32(self._model):08x}>"
        )

    def _open_ours(self) -> None:
        if self._options._initializers or self._options._external:
            raise Error("the options replace initializers, which MIR can't do")
        self._ours = _session.InferenceSession(
            self._model,
            precision=self._settings.precision,
            skip_padding=self._settings.skip_padding,
            sess_options=self._options,
            **self._arguments,
        )

    def _open_theirs(self) -> None:
        options, self._lent_values = real_session_options(self._options)
        if self._ours:
            # Spinning threads would take the CPUs from the run that follows.
            options.add_session_config_entry("session.force_spinning_stop", "1")
        with _errors.from_real():
            self._theirs = _real.module().InferenceSession(self._model, options, **self._arguments)

    def _fall_back(self, refusal: Error) -> None:
        if not self._may_fall_back or isinstance(refusal, _errors.NoSuchFile) or not _real.folder():
            raise refusal from None
        self._open_theirs()
        self._leave_mir(refusal)

    def _leave_mir(self, refusal: Error) -> None:
        self._ours = None
        warn(f"this model runs on onnxruntime, because MIR refuses it: {refusal}")

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._ours or self._theirs, name)

    def _run_theirs(self, names: Names, feed: Feed, run_options: Any) -> list[Any]:
        arrays = {k: v.numpy() if isinstance(v, OrtValue) else v for k, v in feed.items()}
        with _errors.from_real():
            return list(self._theirs.run(names, arrays, real_run_options(run_options)))

    def _run_after_refusal(self, error: Error, names: Names, feed: Feed, options: Any) -> list[Any]:
        if getattr(options, "terminate", False):
            raise _errors.Fail(*error.args) from None
        # Only a model that is compiled once its inputs are known can be refused this late.
        is_compiled = self._ours is None or self._ours._session.signature() is not None
        if is_compiled or not self._may_fall_back or not _real.folder():
            raise _errors.InvalidArgument(*error.args) from None
        if not self._theirs:
            self._open_theirs()
        results = self._run_theirs(names, feed, options)
        self._leave_mir(error)
        return results

    def _run(self, names: Names, feed: Feed, run_options: Any, stays_on_gpu: bool) -> list[Any]:
        ours = self._ours
        if ours is None:
            return self._run_theirs(names, feed, run_options)
        start = time.perf_counter()
        try:
            results = ours._run(names, feed, run_options, stays_on_gpu)
        except Error as error:
            return self._run_after_refusal(error, names, feed, run_options)
        if self._settings.compare:
            self._compare(results, time.perf_counter() - start, names, feed, run_options)
        return results

    def _compare(self, ours: list[Any], seconds: float, *call: Any) -> None:
        start = time.perf_counter()
        theirs = self._run_theirs(*call)
        times = seconds, time.perf_counter() - start
        on_host = [OrtValue(each).numpy() for each in ours]
        _comparison.record(self._name, on_host, theirs, times, self._settings.skip_padding)

    def run(self, output_names: Names, input_feed: Feed, run_options: Any = None) -> list[Any]:
        return self._run(output_names, input_feed, run_options, stays_on_gpu=False)

    def run_into(self, outputs: Mapping[str, OrtValue], feed: Feed, options: Any = None) -> None:
        """Through a copy, because onnxruntime lets an output share its memory with an input."""
        results = self.run(list(outputs), feed, options)
        for place, result in zip(outputs.values(), results, strict=True):
            place.update_inplace(result)

    # These need nothing of their session but the methods above.
    run_async = _session.InferenceSession.run_async
    run_with_ort_values = _session.InferenceSession.run_with_ort_values
    run_with_iobinding = _session.InferenceSession.run_with_iobinding

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def get_session_options(self) -> SessionOptions:
        return self._options

    def disable_fallback(self) -> None:
        """A refusal in a later run is then an error."""
        self._may_fall_back = False

    def enable_fallback(self) -> None:
        self._may_fall_back = self._settings.fallback

    def end_profiling(self) -> str:
        """The name of the profile, which only the real engine writes."""
        return "" if self._ours else str(self._theirs.end_profiling())
