"""Makes `import onnxruntime` give MIR, for programs and libraries that can't be edited.

    python -m mir.onnxruntime script.py

or, before anything imports onnxruntime:

    import mir.onnxruntime
    mir.onnxruntime.install()
"""

import os
import sys
from pathlib import Path

from .._native import Error
from .._options import native_backend
from . import _modules, _real, _settings

__all__ = ["install"]

# It holds an onnxruntime.py, through which child processes come here.
_PATH = str(Path(__file__).with_name("_path"))


def install(
    fallback: bool = True,
    *,
    skip_padding: bool = False,
    precision: str | None = None,
    compare: bool = False,
) -> None:
    """From now on, `import onnxruntime` gives MIR, here and in child processes.

    With `fallback`, a model that MIR refuses runs on the real onnxruntime, if that is installed.
    `skip_padding` and `precision` reach every session. `compare` runs each call on both engines,
    and prints a table at exit. Calling it again changes these for later sessions.
    """
    if "onnxruntime" in sys.modules and not _modules.are_registered():
        raise Error("onnxruntime is already imported; call install() before anything imports it")
    if compare and _real.folder() is None:
        raise Error("comparing needs the real onnxruntime, which is not installed")
    native_backend("cpu", 1, precision).check()
    _settings.store(_settings.Settings(fallback, skip_padding, precision, compare))
    _modules.register()
    inherited = [each for each in os.environ.get("PYTHONPATH", "").split(os.pathsep) if each]
    os.environ["PYTHONPATH"] = os.pathsep.join(dict.fromkeys([_PATH, *inherited]))
    # A child that multiprocessing spawns gets this list, and not the variable's.
    if _PATH not in sys.path:
        sys.path.insert(0, _PATH)
