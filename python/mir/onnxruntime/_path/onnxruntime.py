"""What `import onnxruntime` finds first in a child of a process that runs on MIR."""

import importlib
import importlib.util
import os
import sys

del sys.modules[__name__]
if importlib.util.find_spec("mir") is not None:
    importlib.import_module("mir.onnxruntime._modules").register()
else:
    # This child is another Python, which gets what it would have got anyway.
    sys.path[:] = [each for each in sys.path if each != os.path.dirname(__file__)]
    importlib.import_module(__name__)
