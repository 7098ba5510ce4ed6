"""A backend's own choices show in each command, as a pass's do."""

import pytest
from onnx.helper import make_node
from onnx_models import kernels, make_model, random, save, tool


@pytest.fixture
def model(tmp_path):
    nodes = [
        make_node("Conv", ["x", "w"], ["h"], "plain", pads=[1] * 4),
        make_node("Conv", ["h", "w"], ["y"], "strided", strides=[2, 2]),
    ]
    inputs = {"x": random(1, 32, 24, 24)}
    return save(make_model(nodes, inputs, constants={"w": random(32, 32, 3, 3)}), tmp_path)


def algorithms(model, *flags):
    return [step.get("algorithm") for step in kernels(model, *flags) if step["kind"] == "Conv"]


def test_the_plan_names_the_algorithm(model):
    assert algorithms(model) == ["winograd-4x4", None]
    assert algorithms(model, "-O0") == ["winograd-4x4", None]
    assert algorithms(model, "--disable-pass", "choose-winograd") == [None, None]
    assert tool("mir", "plan", model).stdout.count("winograd-4x4") == 1


@pytest.mark.parametrize("command", ["plan", "verify", "bench"])
def test_explain_says_where_it_was_chosen_and_why_not(model, command):
    remarks = tool("mir", command, model, "--explain").stderr.splitlines()
    assert remarks.count("fired     choose-winograd: 'plain'") == 1
    assert (
        "declined  choose-winograd: 'strided': the convolution has a stride or a dilation"
        in remarks
    )


def test_verify_checks_the_rewrite(model):
    def rewrites(*flags):
        return int(tool("mir", "verify", model, *flags).stdout.split(" rewrites")[0].split()[-1])

    assert rewrites() == rewrites("--disable-pass", "choose-winograd") + 1


def test_a_converted_file_stays_portable(model):
    assert "winograd" not in tool("onnx2mir", model, "--emit", "text", "--explain").stderr
    tool("onnx2mir", model)
    assert algorithms(model.with_suffix(".mir")) == ["winograd-4x4", None]
