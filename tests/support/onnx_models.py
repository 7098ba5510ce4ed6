"""Builds small ONNX models and runs them through the command-line tools."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

BIN = Path(os.environ.get("MIR_BIN", Path(__file__).parents[2] / "build/release/bin"))
WAYS_TO_RUN = [
    ("--backend", "interpreter", "-O0"),
    ("--backend", "interpreter"),
    ("--backend", "cpu", "-O0"),
    ("--backend", "cpu"),
]


def tool(name, *arguments, status=0, **options):
    done = subprocess.run(
        [BIN / name, *map(str, arguments)], capture_output=True, text=True, **options
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done


def random(*shape, dtype=np.float32):
    generator = np.random.default_rng([len(shape), *shape])
    return generator.uniform(-1, 1, shape).astype(dtype)


def node(operator, inputs, outputs="y", **attributes):
    """Names are separated by spaces, and "_" is one that is left out."""
    names = [["" if name == "_" else name for name in text.split()] for text in (inputs, outputs)]
    return helper.make_node(operator, *names, **attributes)


def make_model(nodes, inputs, outputs=("y",), constants=None, opset=17, shapes=None):
    """`inputs` maps names to example arrays, and `shapes` overrides their declared shapes."""
    declared = [
        helper.make_tensor_value_info(
            name, helper.np_dtype_to_tensor_dtype(x.dtype), (shapes or {}).get(name, x.shape)
        )
        for name, x in inputs.items()
    ]
    graph = helper.make_graph(
        nodes,
        "test",
        declared,
        [helper.make_empty_tensor_value_info(name) for name in outputs],
        [numpy_helper.from_array(np.asarray(x), name) for name, x in (constants or {}).items()],
    )
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def save(model, folder):
    path = Path(folder) / "model.onnx"
    onnx.save(model, path)
    return path


def run(path, inputs, *flags, status=0):
    """The outputs in order or, if a refusal is expected, its message."""
    folder = Path(path).parent / "data"
    folder.mkdir(exist_ok=True)
    for stale in folder.iterdir():
        stale.unlink()
    for i, x in enumerate(inputs.values()):
        onnx.save_tensor(numpy_helper.from_array(np.asarray(x)), folder / f"input_{i}.pb")
    arguments = ["--inputs", folder, "--outputs", folder, "--format", "pb", *flags]
    done = tool("mir", "run", path, *arguments, status=status)
    if status != 0:
        return done.stderr
    count = len(list(folder.glob("output_*.pb")))
    return [
        numpy_helper.to_array(onnx.load_tensor(folder / f"output_{i}.pb")) for i in range(count)
    ]


def expect_outputs(path, inputs, expected, rtol=1e-5, atol=1e-5):
    for flags in WAYS_TO_RUN:
        for got, want in zip(run(path, inputs, *flags), map(np.asarray, expected), strict=True):
            assert (got.dtype, got.shape) == (want.dtype, want.shape), flags
            if want.dtype.kind in "biu":
                np.testing.assert_array_equal(got, want, err_msg=str(flags))
            else:
                wide = [x.astype(np.float64) for x in (got, want)]
                np.testing.assert_allclose(*wide, rtol=rtol, atol=atol, err_msg=str(flags))


def operations(path, *flags):
    return json.loads(tool("mir", "info", path, "--json", *flags).stdout)["operations"]


def kernels(path, *flags):
    return json.loads(tool("mir", "plan", path, "--json", *flags).stdout)["kernels"]
