"""ONNX's backend interface, as in `onnx.backend.test.BackendTest(mir.backend)`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper
from onnx.backend import base

from ._native import Error
from ._options import CUDA_PROVIDER, get_available_providers
from ._session import InferenceSession
from ._warnings import warn

__all__ = [
    "Backend",
    "PreparedModel",
    "is_compatible",
    "prepare",
    "run",
    "run_model",
    "run_node",
    "supports_device",
]

# ONNX's test runner hands these on to every backend.
_RUNNER_ARGUMENTS = ("rtol", "atol", "opset_version")


class PreparedModel(base.BackendRep):
    def __init__(self, session: InferenceSession) -> None:
        self.session = session
        names = [each.name for each in session.get_outputs()]
        self._outputs = base.namedtupledict("Outputs", names)

    def run(self, inputs: Any, run_options: Any = None, **kwargs: Any) -> tuple[Any, ...]:
        """Takes a mapping, a list in the model's order, or a lone array."""
        for name in kwargs.keys() - _RUNNER_ARGUMENTS:
            warn(f"MIR ignores the argument {name!r} of `run`")
        if not isinstance(inputs, Mapping):
            values = inputs if isinstance(inputs, list | tuple) else [inputs]
            names = [each.name for each in self.session.get_inputs()]
            if len(values) != len(names):
                raise Error(f"the model takes {len(names)} inputs, but {len(values)} were given")
            inputs = dict(zip(names, values, strict=True))
        return self._outputs(*self.session.run(None, inputs, run_options))


class Backend(base.Backend):
    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device == "CPU" or (
            device in ("CUDA", "CUDA:0") and CUDA_PROVIDER in get_available_providers()
        )

    @classmethod
    def prepare(cls, model: Any, device: str = "CPU", **kwargs: Any) -> PreparedModel:
        """Takes a ModelProto, a path or bytes, and InferenceSession's keyword arguments."""
        if not cls.supports_device(device):
            raise Error(f"the device {device!r} is not available")
        arguments = {name: value for name, value in kwargs.items() if name not in _RUNNER_ARGUMENTS}
        if "providers" not in arguments:
            arguments.setdefault("backend", "cpu" if device == "CPU" else "cuda")
        if isinstance(model, onnx.ModelProto):
            model = model.SerializeToString()
        return PreparedModel(InferenceSession(model, **arguments))

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Sequence[Any],
        device: str = "CPU",
        outputs_info: Any = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """`inputs` has an array for each of the node's inputs that isn't left out."""
        feed = dict(zip(filter(None, node.input), map(np.asarray, inputs), strict=True))
        declared = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in feed.items()
        ]
        outputs = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
        is_known = onnx.defs.has(node.op_type, node.domain)
        latest = onnx.defs.get_schema(node.op_type, node.domain).since_version if is_known else 1
        opset = helper.make_opsetid(node.domain, kwargs.get("opset_version", latest))
        graph = helper.make_graph([node], "node", declared, outputs)
        return cls.run_model(
            helper.make_model(graph, opset_imports=[opset]), feed, device, **kwargs
        )


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = run = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
