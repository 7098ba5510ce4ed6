import numpy as np
import onnx
import pytest
from onnx.helper import make_node
from onnx_models import expect_outputs, kernels, make_model, random, run, save, tool

X, W = random(3, 40), random(40, 6)


def linear():
    return make_model([make_node("MatMul", ["x", "w"], ["y"], "fc")], {"x": X}, constants={"w": W})


def refusal(path):
    message = tool("mir", "info", path, status=2).stderr
    assert str(path) in message
    return message


def save_with_side_file(folder):
    path = folder / "model.onnx"
    onnx.save(linear(), path, save_as_external_data=True, location="w.bin", size_threshold=0)
    return path


def test_external_data_through_a_cache_s_links(tmp_path):
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshot"
    blobs.mkdir()
    snapshot.mkdir()
    save_with_side_file(blobs)
    for name, blob in [("model.onnx", "1a"), ("w.bin", "2b")]:
        (snapshot / name).symlink_to((blobs / name).rename(blobs / blob))
    expect_outputs(snapshot / "model.onnx", {"x": X}, [X @ W])


def test_external_data_stays_in_the_model_s_folder(tmp_path):
    inner = tmp_path / "inner"
    inner.mkdir()
    path = save_with_side_file(inner)
    (inner / "w.bin").rename(tmp_path / "w.bin")
    assert "'w.bin': No such file" in refusal(path)
    (inner / "w.bin").symlink_to(tmp_path / "w.bin")
    assert "outside the model's folder" in refusal(path)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"\n<!DOCTYPE html>", "HTML"),
        (b"PK\x03\x04", "zip"),
        (linear().SerializeToString()[:500], "truncated"),
    ],
    ids=range(5),
)
def test_what_is_not_a_model_is_named(tmp_path, content, cause):
    (tmp_path / "model.onnx").write_bytes(content)
    assert cause in refusal(tmp_path / "model.onnx")


def test_every_unsupported_operator_is_listed_at_once(tmp_path):
    nodes = [make_node("Frob", "x", "a", "first"), make_node("Quux", "a", "y", "second")]
    message = refusal(save(make_model(nodes, {"x": X}), tmp_path))
    assert "'Frob' in node 'first'" in message
    assert "'Quux' in node 'second'" in message


def test_nodes_may_come_in_any_order_but_not_in_a_cycle(tmp_path):
    nodes = [make_node("Neg", "a", "y"), make_node("Relu", "x", "a")]
    expect_outputs(save(make_model(nodes, {"x": X}), tmp_path), {"x": X}, [-np.maximum(X, 0)])
    nodes[1].input[0] = "y"
    assert "cycle" in refusal(save(make_model(nodes, {"x": X}), tmp_path))


def test_shape_arithmetic_never_runs(tmp_path):
    nodes = [
        make_node("Shape", ["x"], ["shape"]),
        make_node("Gather", ["shape", "first"], ["rows"]),
        make_node("Concat", ["rows", "rest"], ["target"], axis=0),
        make_node("Reshape", ["x", "target"], ["split"]),
        make_node("Relu", ["split"], ["y"]),
    ]
    constants = {"first": np.int64([0]), "rest": np.int64([-1, 8])}
    model = make_model(nodes, {"x": X}, constants=constants, shapes={"x": ["n", 40]})
    path = save(model, tmp_path)
    assert [kernel["kind"] for kernel in kernels(path, "-O0")] == ["Relu"]
    for x in (X, X[:1], X[:0]):
        expect_outputs(path, {"x": x}, [np.maximum(x, 0).reshape(len(x), 5, 8)])


def test_a_wrong_input_is_named(tmp_path):
    message = run(save(linear(), tmp_path), {"x": X.astype(np.float64)}, status=2)
    assert "input 'x' has type f64[3, 40], but f32[3, 40] is expected" in message
