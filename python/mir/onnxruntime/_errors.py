"""onnxruntime's exception classes."""

import contextlib
from collections.abc import Iterator

from .._native import Error


class Fail(Error): ...


class InvalidArgument(Error): ...


class NoSuchFile(Error): ...


class InvalidProtobuf(Error): ...


_RARER = (
    "EPFail",
    "EngineError",
    "InvalidGraph",
    "ModelLoadCanceled",
    "ModelLoaded",
    "ModelRequiresCompilation",
    "NoModel",
    "NotFound",
    "NotImplemented",
    "RuntimeException",
)
CLASSES: dict[str, type[Error]] = {
    **{each.__name__: each for each in (Fail, InvalidArgument, NoSuchFile, InvalidProtobuf)},
    **{name: type(name, (Error,), {}) for name in _RARER},
}
for _each in CLASSES.values():
    _each.__module__ = "onnxruntime.capi.onnxruntime_pybind11_state"


@contextlib.contextmanager
def from_real() -> Iterator[None]:
    """The program knows only our classes, so the real engine's errors become those."""
    try:
        yield
    except Exception as error:
        kind = type(error)
        if kind.__module__.startswith("onnxruntime") and kind.__name__ in CLASSES:
            raise CLASSES[kind.__name__](*error.args) from None
        raise
