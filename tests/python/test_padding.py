import json
import pickle

import mir
import numpy as np
import pytest
from encoders import MASK, WIDTH, encoder, feed
from onnx_models import make_model, node, random, save, tool
from onnxruntime.quantization import quantize_dynamic

POSITIONS = ["learned", "relative", "rotary"]
WITH_AN_EMPTY_ROW = np.vstack([MASK, np.zeros_like(MASK[:1])])
MASKS = [MASK, WITH_AN_EMPTY_ROW, MASK[3:4], np.ones((2, 24), np.int64), MASK * 0]


def expected(path, inputs):
    options = mir.SessionOptions(graph_optimization_level=0)
    return mir.InferenceSession(path, "interpreter", sess_options=options).run(None, inputs)[0]


def verdict(path, *flags):
    done = tool("mir", "plan", path, "--explain", *flags)
    (line,) = (each for each in done.stderr.splitlines() if "skip-padding:" in each)
    return line


@pytest.mark.parametrize("positions", POSITIONS)
@pytest.mark.parametrize("reader", ["masked mean", "first token", "last token"])
def test_padding_that_no_output_reads_is_skipped_unasked(tmp_path, reader, positions):
    path = save(encoder(reader, positions), tmp_path)
    assert verdict(path).startswith("fired")
    session = mir.InferenceSession(path)
    for inputs in map(feed, MASKS):
        np.testing.assert_allclose(session.run(None, inputs)[0], expected(path, inputs), atol=2e-5)


@pytest.mark.parametrize("positions", POSITIONS)
def test_the_flag_keeps_real_tokens_and_gives_zero_for_the_rest(tmp_path, positions):
    path = save(encoder(positions=positions), tmp_path)
    assert verdict(path, "--skip-padding").startswith("fired")
    session = pickle.loads(pickle.dumps(mir.InferenceSession(path, skip_padding=True)))
    for inputs in map(feed, MASKS):
        (got,) = session.run(None, inputs)
        is_real = inputs["mask"] == 1
        np.testing.assert_allclose(got[is_real], expected(path, inputs)[is_real], atol=2e-5)
        assert not got[~is_real].any()


def test_without_the_flag_padded_positions_keep_their_values(tmp_path):
    path = save(encoder(), tmp_path)
    assert "--skip-padding would" in verdict(path)
    (got,) = mir.InferenceSession(path).run(None, feed())
    np.testing.assert_allclose(got, expected(path, feed()), atol=2e-5)
    profile = tool("mir", "profile", path, "--json", "--seconds", 0)
    assert json.loads(profile.stdout)["run_ms_with_skip_padding"] > 0


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"reader": "plain mean"}, "may mix padded positions"),
        ({"between": "CumSum"}, "may mix padded positions"),
        ({"never": -5}, "has no mask"),
    ],
)
def test_a_near_miss_is_declined_with_a_warning(tmp_path, options, reason):
    path = save(encoder(**options), tmp_path)
    with pytest.warns(UserWarning, match=reason):
        session = mir.InferenceSession(path, skip_padding=True)
    np.testing.assert_allclose(session.run(None, feed())[0], expected(path, feed()), atol=2e-5)


def test_a_converted_file_keeps_the_flag_and_verifies(tmp_path):
    path = save(encoder(), tmp_path)
    tool("onnx2mir", path, "--skip-padding", "-o", tmp_path / "model.mir")
    assert verdict(tmp_path / "model.mir").startswith("fired")
    tool("mir", "verify", path, "--skip-padding")


def test_int8_gives_each_row_what_it_gives_alone(tmp_path):
    path = save(encoder(), tmp_path)
    assert verdict(path, "--skip-padding", "--precision", "int8").startswith("fired")
    (got,) = mir.InferenceSession(path, precision="int8", skip_padding=True).run(None, feed())
    row = {name: x[1:2, :4] for name, x in feed().items()}
    (alone,) = mir.InferenceSession(path, precision="int8").run(None, row)
    np.testing.assert_allclose(got[1:2, :4], alone, atol=2e-2)


def test_a_files_dynamic_ranges_then_cover_only_real_tokens(tmp_path):
    path = tmp_path / "int8.onnx"
    options = {"DefaultTensorType": 1}
    quantize_dynamic(encoder("masked mean"), path, ["MatMul"], extra_options=options)
    assert "finds a range over every position" in verdict(path)
    assert verdict(path, "--skip-padding").startswith("fired")
    session = mir.InferenceSession(path, skip_padding=True)
    padded = feed(MASK[1:2])
    other = {**padded, "ids": np.where(padded["mask"], padded["ids"], 7)}
    np.testing.assert_allclose(session.run(None, padded)[0], session.run(None, other)[0], atol=0.05)


def test_only_the_first_token_goes_through_the_last_layer(tmp_path):
    plan = tool("mir", "plan", save(encoder("first token"), tmp_path)).stdout
    last = [line for line in plan.splitlines() if "FullyConnected" in line][-1]
    assert f"[batch, 1, {WIDTH}]" in last or f"[batch, {WIDTH}]" in last


def test_an_output_that_is_not_asked_for_is_not_computed():
    nodes = [node("Relu", "x"), node("Gather", "x i", "z")]
    inputs = {"x": random(3), "i": np.int64([9])}
    session = mir.InferenceSession(make_model(nodes, inputs, ["z", "y"]).SerializeToString())
    for got in session.run(["y", "y"], inputs):
        np.testing.assert_array_equal(got, np.maximum(inputs["x"], 0))
    with pytest.raises(mir.Error, match="out of range"):
        session.run(["y", "z"], inputs)
