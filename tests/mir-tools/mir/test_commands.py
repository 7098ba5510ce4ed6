import json

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx.helper import make_node
from onnx_models import kernels, make_model, random, save, tool

X, W = random(3, 4), random(4, 5)


def layer(folder, outputs=("y",)):
    nodes = [
        make_node("MatMul", ["x", "w"], ["p"], "fc"),
        make_node("Mul", ["p", "two"], [outputs[0]], "double"),
    ]
    constants = {"w": W, "two": np.float32(2)}
    return save(make_model(nodes, {"x": X}, outputs, constants, shapes={"x": ["n", 4]}), folder)


def test_info_lists_symbolic_shapes_until_they_are_fixed(tmp_path):
    def output(*flags):
        report = tool("mir", "info", *flags, layer(tmp_path), "--json").stdout
        return json.loads(report)["outputs"][0]

    assert output() == {"name": "y", "type": "f32", "shape": ["n", 5]}
    assert output("--dim", "n=7")["shape"] == [7, 5]
    assert "'m'" in tool("mir", "info", layer(tmp_path), "--dim", "m=7", status=2).stderr


def test_explain_gives_firings_and_near_misses(tmp_path):
    def explain(path):
        return tool("onnx2mir", path, "--emit", "text", "-o", "-", "--explain").stderr

    assert "fired     fold-scale-after-product: 'fc', 'double'" in explain(layer(tmp_path))
    assert "the result of 'fc' is also the output 'p'" in explain(layer(tmp_path, ("y", "p")))


def test_passes_can_be_disabled_by_name(tmp_path):
    path = layer(tmp_path)
    assert [k["sources"] for k in kernels(path)] == [["fc", "double"]]
    flags = ["--disable-pass", "fold-scale-after-product", "--disable-pass", "fuse-epilogue"]
    assert [k["kind"] for k in kernels(path, *flags)] == ["FullyConnected", "Mul"]
    assert "'fuse-epilogue'" in tool("mir", "plan", path, "--disable-pass", "x", status=2).stderr


def test_the_text_form_runs_and_an_output_stays_in_its_folder(tmp_path):
    text = tmp_path / "model.txt"
    tool("onnx2mir", layer(tmp_path, ("../y",)), "--emit", "text", "-o", text)
    np.save(tmp_path / "x.npy", X)
    tool("mir", "run", text, "--inputs", tmp_path, "--outputs", tmp_path / "out")
    (written,) = (tmp_path / "out").iterdir()
    np.testing.assert_allclose(np.load(written), 2 * X @ W, rtol=1e-5, atol=1e-6)


def test_test_passes_and_fails_by_the_tolerance(tmp_path):
    layer(tmp_path)
    data = tmp_path / "test_data_set_0"
    data.mkdir()
    expected = 2 * X @ W
    expected[1, 2] += 0.01
    onnx.save_tensor(numpy_helper.from_array(X), data / "input_0.pb")
    onnx.save_tensor(numpy_helper.from_array(expected), data / "output_0.pb")
    assert "the worst is at [1, 2]" in tool("mir", "test", tmp_path, status=1).stdout
    (tmp_path / "data.json").write_text('{"atol": 0.02}')
    assert "1 passed, 0 failed" in tool("mir", "test", tmp_path).stdout


def test_bench_reports_what_it_ran(tmp_path):
    flags = ["--dim", "n=6", "--seconds", "0", "--json"]
    report = json.loads(tool("mir", "bench", layer(tmp_path), *flags).stdout)
    assert report["inputs"] == {"x": [6, 4]}
    assert 0 < report["min_ms"] <= report["median_ms"]


@pytest.mark.parametrize("arguments", [[], ["run"], ["plan", "absent.onnx"], ["info", "--wat"]])
def test_misuse_exits_2(arguments):
    assert tool("mir", *arguments, status=2).stderr
