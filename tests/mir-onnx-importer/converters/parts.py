"""Shorthand for building test models."""

import numpy as np
from onnx import TensorProto, helper
from onnx_models import node

FLOAT, INT64, BOOL = TensorProto.FLOAT, TensorProto.INT64, TensorProto.BOOL


def microsoft(operator, inputs, outputs="y", **attributes):
    return node(operator, inputs, outputs, domain="com.microsoft", **attributes)


def graph(nodes, inputs, outputs):
    """`inputs` maps names to the element types of scalars, or to None for any type."""
    declared = [
        helper.make_tensor_value_info(name, kind, [])
        if kind
        else helper.make_empty_tensor_value_info(name)
        for name, kind in inputs.items()
    ]
    results = [helper.make_empty_tensor_value_info(name) for name in outputs.split()]
    return helper.make_graph(nodes, "body", declared, results)


def ints(*values):
    return np.array(values, np.int64)


def floats(*values):
    return np.array(values, np.float32)


def kinds(plan):
    return [kernel["kind"] for kernel in plan]


def fallbacks(plan):
    return [kernel["kind"] for kernel in plan if kernel["fallback"]]
