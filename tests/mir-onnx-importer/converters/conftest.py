import numpy as np
import onnxruntime
import pytest
from onnx_models import expect_outputs, kernels, make_model, save, tool


def peer_outputs(path, inputs):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    feed = {name: np.asarray(x) for name, x in inputs.items()}
    return onnxruntime.InferenceSession(path, options).run(None, feed)


@pytest.fixture
def peer():
    """Gives onnxruntime's outputs for a path and inputs."""
    return peer_outputs


def symbolic_shapes(runs):
    """Every extent that differs between the runs gets a name. Those that vary alike share one."""
    shapes = {}
    for name in runs[0]:
        columns = zip(*(np.shape(run[name]) for run in runs), strict=True)
        shapes[name] = [
            sizes[0] if len(set(sizes)) == 1 else "n_" + "_".join(map(str, sizes))
            for sizes in columns
        ]
    return shapes


@pytest.fixture
def check(tmp_path):
    """Checks one model on several sets of inputs, and returns the kernels of its plan.

    The model must compile once for all of them, and survive the text form. The expected outputs
    are onnxruntime's unless `oracle` computes them from the inputs.
    """

    def check(nodes, runs, oracle=None, tolerance=1e-4, edit=None, **options):
        runs = [{name: np.asarray(x) for name, x in run.items()} for run in runs]
        nodes = nodes if isinstance(nodes, list) else [nodes]
        options.setdefault("outputs", [name for name in nodes[-1].output if name])
        model = make_model(nodes, runs[0], shapes=symbolic_shapes(runs), **options)
        if edit:
            edit(model)
        path = save(model, tmp_path)
        text = tmp_path / "model.txt"
        tool("onnx2mir", path, "--emit", "text", "-o", text)
        for run in runs:
            expected = oracle(**run) if oracle else peer_outputs(path, run)
            expect_outputs(path, run, expected, tolerance, tolerance)
        expect_outputs(text, runs[-1], expected, tolerance, tolerance)
        return kernels(path)

    return check
