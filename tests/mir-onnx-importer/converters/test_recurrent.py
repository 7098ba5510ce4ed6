import numpy as np
import pytest
from onnx_models import random
from parts import fallbacks, kinds, node

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}


def weights(operator, directions):
    rows = 5 * GATES[operator]
    shapes = {"w": (rows, 3), "r": (rows, 5), "b": (2 * rows,)}
    return {name: random(directions, *shape) for name, shape in shapes.items()}


@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize(
    ("operator", "attributes"),
    [
        ("RNN", {}),
        ("GRU", {}),
        ("GRU", {"linear_before_reset": 1}),
        ("LSTM", {}),
        ("LSTM", {"clip": 0.4}),
        ("LSTM", {"input_forget": 1}),
    ],
)
def test_rows_of_different_lengths(check, operator, attributes, direction):
    directions = 2 if direction == "bidirectional" else 1
    runs = [
        {"x": random(steps, len(n), 3), "n": np.int32(n), "h": random(directions, len(n), 5)}
        for steps, n in [(1, [1]), (6, [6, 2, 5]), (5, [3, 5, 0, 1])]
    ]
    inputs, outputs = (
        ("x w r b n h h", "y h1 c1") if operator == "LSTM" else ("x w r b n h", "y h1")
    )
    layer = node(operator, inputs, outputs, hidden_size=5, direction=direction, **attributes)
    assert not fallbacks(check(layer, runs, constants=weights(operator, directions)))


def test_activations_take_their_parameters_in_order(check):
    attributes = {
        "activations": ["HardSigmoid", "Tanh", "LeakyRelu"],
        "activation_alpha": [0.3, 0.2],
        "activation_beta": [0.4],
    }
    runs = [{"x": random(n, 2, 3)} for n in (2, 3)]
    check(node("LSTM", "x w r b", hidden_size=5, **attributes), runs, constants=weights("LSTM", 1))


def test_the_input_is_projected_before_the_loop(check):
    runs = [{"x": random(n, n, 3)} for n in (2, 3)]
    plan = check(node("LSTM", "x w r b", hidden_size=5), runs, constants=weights("LSTM", 1))
    body = [kernel for kernel in plan if kernel["depth"] == 1]
    assert kinds(plan).count("FullyConnected") == 2
    assert kinds(body).count("FullyConnected") == 1
    assert len(body) <= 4


def test_no_steps_leave_the_state_as_it_was(check):
    runs = [{"x": random(0, n, 3), "h": random(1, n, 5)} for n in (1, 2)]
    layer = node("GRU", "x w r b _ h", "y last", hidden_size=5)
    constants = weights("GRU", 1)
    check(layer, runs, lambda x, h: [random(0, 1, h.shape[1], 5), h], constants=constants)
