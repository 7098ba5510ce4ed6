"""--precision int8 and int4, as the tools offer them."""

import re

import numpy as np
import pytest
from onnx_models import kernels, make_model, random, run, save, tool
from quantised_models import cosines, encoder, named, tokens

INT8 = ("--precision", "int8")


def layers(path, *flags):
    kinds = [kernel["kind"] for kernel in kernels(path, *flags)]
    return [kind for kind in kinds if kind.endswith(("Product", "FullyConnected", "Conv"))]


def test_is_never_the_default_and_leaves_small_layers_alone(tmp_path):
    path = save(encoder(), tmp_path)
    assert layers(path) == 4 * ["FullyConnected"]
    assert layers(path, *INT8) == 3 * ["IntegerProduct"] + ["FullyConnected"]
    explanation = tool("mir", "plan", path, *INT8, "--explain").stderr
    assert "declined  quantize-weights: 'score': it is too small to gain" in explanation


@pytest.mark.parametrize("backend", ["cpu", "interpreter"])
@pytest.mark.parametrize(("precision", "least"), [("int8", 0.9995), ("int4", 0.98)])
def test_stays_close_to_float32(tmp_path, backend, precision, least):
    path, inputs = save(encoder(), tmp_path), tokens(3, 9)
    got = run(path, inputs, "--precision", precision, "--backend", backend)[0]
    assert least < cosines(got, run(path, inputs)[0]).min() < 0.999999


def test_a_sample_does_not_depend_on_its_neighbours(tmp_path):
    nodes = [named("Conv", "x filters", "conv", pads=[1] * 4), named("MatMul", "conv w", "y")]
    constants = {"filters": random(16, 16, 3, 3), "w": random(32, 40)}
    x = random(3, 16, 2, 32)
    model = make_model(nodes, {"x": x}, constants=constants, shapes={"x": ["n", 16, 2, 32]})
    path = save(model, tmp_path)
    assert layers(path, *INT8) == ["IntegerConv", "IntegerProduct"]
    (alone,) = run(path, {"x": x[1:2]}, *INT8)
    x[0] *= 1000
    x[2, 0, 0, 0] = np.nan
    (together,) = run(path, {"x": x}, *INT8)
    np.testing.assert_array_equal(together[1:2], alone)
    assert np.isnan(together[2, 0, 0]).all()


@pytest.mark.parametrize(("precision", "share"), [("int8", 0.27), ("int4", 0.25)])
def test_a_converted_file_is_small_and_gives_the_same_results(tmp_path, precision, share):
    path, inputs = save(encoder(width=256), tmp_path), tokens(2, 3)
    tool("onnx2mir", path, "--precision", precision)
    converted = path.with_suffix(".mir")
    assert converted.stat().st_size < share * path.stat().st_size
    want = run(path, inputs, "--precision", precision)
    for flags in (), ("--precision", precision):
        np.testing.assert_array_equal(run(converted, inputs, *flags)[0], want[0])


def test_named_layers_stay_in_float(tmp_path):
    path = save(encoder(), tmp_path)
    product, kept = "IntegerProduct", "FullyConnected"
    assert layers(path, *INT8, "--keep-float", "sec*") == [product, kept, product, kept]
    assert layers(path, *INT8, "--keep-float", "*") == 4 * [kept]
    assert "'secnod'" in tool("mir", "plan", path, *INT8, "--keep-float", "secnod", status=2).stderr
    assert "int8" in tool("mir", "plan", path, "--keep-float", "second", status=2).stderr


def test_verify_reports_the_loss_and_the_layer_that_causes_it(tmp_path):
    path, inputs = save(encoder(outlier=20), tmp_path), tokens(2, 9)
    np.savez(tmp_path / "inputs.npz", **inputs)

    def report(*flags):
        return tool(
            "mir", "verify", path, "--inputs", tmp_path / "inputs.npz", *INT8, *flags
        ).stdout

    def worst_cosine(text):
        return float(re.search(r"output 'y': relative error.* ([\d.]+) at worst", text)[1])

    measured = cosines(run(path, inputs, *INT8)[0], run(path, inputs)[0]).min()
    assert measured < 0.99
    assert worst_cosine(report()) == pytest.approx(measured, abs=1e-5)
    share, culprit = re.search(r"(\d+)%  '(\w+)'", report()).groups()
    assert (culprit, int(share) > 90) == ("second", True)
    assert worst_cosine(report("--keep-float", culprit)) > 0.9995
