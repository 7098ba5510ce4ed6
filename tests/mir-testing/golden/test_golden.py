import json
from xml.etree import ElementTree

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx.helper import make_node
from onnx_models import make_model, random, save, tool

X, W = random(3, 4), random(4, 5)
HOSTILE = "<b>&'\"\x01/../é"


def tensors(folder, role):
    files = sorted(
        (folder / "test_data_set_0").glob(f"{role}_*.pb"), key=lambda f: (len(f.name), f)
    )
    return {t.name: numpy_helper.to_array(t) for t in map(onnx.load_tensor, files)}


def expect_onnxruntime_passes(folder):
    """Judges as another runner would. Returns the largest share of the tolerance that was used."""
    settings = json.loads((folder / "data.json").read_text())
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(folder / "model.onnx", options)
    results, share = session.run(None, tensors(folder, "input")), 0
    expected = tensors(folder, "output").values()
    for got, want, own in zip(results, expected, settings.get("outputs", [settings]), strict=True):
        assert (got.dtype, got.shape) == (want.dtype, want.shape)
        assert own["rtol"] <= settings["rtol"] and own["atol"] <= settings["atol"]
        got, want = got.astype("d"), want.astype("d")
        np.testing.assert_allclose(got, want, own["rtol"], own["atol"], err_msg=str(folder))
        differs = np.isfinite(want) & (got != want)
        allowed = own["atol"] + own["rtol"] * abs(want[differs])
        share = (abs(got[differs] - want[differs]) / allowed).max(initial=share)
    return share


def layer(folder, name="y"):
    nodes = [make_node("MatMul", ["x", "w"], ["p"], "fc"), make_node("Tanh", ["p"], [name], name)]
    return save(make_model(nodes, {"x": X}, [name], {"w": W}, shapes={"x": ["n", 4]}), folder)


def golden(model, folder, *flags):
    tool("mir", "golden", model, "-o", folder, *flags)
    return folder


def test_a_seed_decides_the_bytes(tmp_path):
    def contents(name, seed):
        folder = golden(layer(tmp_path), tmp_path / name, "--seed", seed)
        return {f.relative_to(folder): f.read_bytes() for f in folder.rglob("*") if f.is_file()}

    assert contents("a", 1) == contents("b", 1) != contents("c", 2)
    assert (tmp_path / "a/model.onnx").read_bytes() == (tmp_path / "model.onnx").read_bytes()


def test_inputs_are_valid_without_help(tmp_path):
    nodes = [
        make_node("Gather", ["table", "a"], ["words"]),
        make_node("Concat", ["past", "words"], ["present"], axis=1),
        make_node("Cast", ["b"], ["real"], to=TensorProto.FLOAT),
        make_node("Unsqueeze", ["real", "last"], ["column"]),
        make_node("Mul", ["present", "column"], ["y"]),
        make_node("Log", ["c"], ["logs"]),
        make_node("Reshape", ["logs", "rows"], ["z"]),
    ]
    ids = np.zeros((1, 1), np.int64)
    inputs = {"a": ids, "past": random(1, 1, 4), "b": ids, "c": random(1)}
    shapes = {"a": ["n", "new"], "past": ["n", "old", 4], "b": ["n", "all"], "c": ["length"]}
    constants = {"table": random(3, 4), "last": [-1], "rows": [-1, 9]}
    model = make_model(nodes, inputs, ["y", "present", "z"], constants, shapes=shapes)
    folder = golden(save(model, tmp_path), tmp_path / "out", "--dim", "new=12")
    made = tensors(folder, "input")
    assert set(made["a"].flat) == {0, 1, 2}
    assert made["b"].shape[1] == 12 + made["past"].shape[1] > 13
    assert set(made["b"].flat) == {0, 1} and (np.diff(made["b"]) <= 0).all()
    assert made["c"].min() > 0 and made["c"].size % 9 == 0
    expect_onnxruntime_passes(folder)


def test_an_image_is_large_enough_for_its_windows(tmp_path):
    nodes = [make_node("Conv", ["x", "w"], ["y"], dilations=[50, 50])]
    shapes = {"x": ["n", 1, "h", "w"]}
    model = make_model(
        nodes, {"x": random(1, 1, 1, 1)}, constants={"w": random(1, 1, 3, 3)}, shapes=shapes
    )
    folder = golden(save(model, tmp_path), tmp_path / "out")
    assert tensors(folder, "output")["y"].size > 0
    expect_onnxruntime_passes(folder)


def test_the_tolerance_follows_the_computation(tmp_path):
    def allowed(offset):
        nodes = [make_node("Add", ["x", "c"], ["t"]), make_node("Sub", ["t", "c"], ["y"])]
        model = make_model(nodes, {"x": random(99)}, constants={"c": np.float32(offset)})
        folder = golden(save(model, tmp_path), tmp_path / "out")
        return json.loads((folder / "data.json").read_text())["atol"]

    assert allowed(1) < 2e-6
    assert 1e-4 < allowed(1000) < 2e-3


def test_an_answer_that_rounding_decides_draws_a_warning(tmp_path):
    nodes = [make_node("MatMul", ["x", "w"], ["p"]), make_node("ArgMax", ["p"], ["y"], axis=1)]
    model = save(make_model(nodes, {"x": X}, constants={"w": np.ones((4, 5), "f")}), tmp_path)
    assert "3 elements of 'y'" in tool("mir", "golden", model, "-o", tmp_path / "out").stderr


def test_given_inputs_may_decide_the_structure(tmp_path):
    inputs = {"x": X, "axes": np.int64([1])}
    model = save(
        make_model([make_node("ReduceSum", ["x", "axes"], ["y"], keepdims=0)], inputs), tmp_path
    )
    assert "--inputs" in tool("mir", "golden", model, "-o", tmp_path / "out", status=2).stderr
    np.savez(tmp_path / "in.npz", **inputs)
    folder = golden(model, tmp_path / "out", "--inputs", tmp_path / "in.npz")
    np.testing.assert_allclose(tensors(folder, "output")["y"], X.sum(1), atol=1e-6)
    tool("mir", "verify", model, "--inputs", tmp_path / "in.npz")


def test_external_data_is_copied(tmp_path):
    model, source = onnx.load(layer(tmp_path)), tmp_path / "source"
    (source / "weights").mkdir(parents=True)
    onnx.save(
        model, source / "m.onnx", save_as_external_data=True, location="weights/w", size_threshold=0
    )
    folder = golden(source / "m.onnx", tmp_path / "out")
    (source / "weights/w").unlink()
    expect_onnxruntime_passes(folder)


def test_each_node_becomes_a_case_as_it_was_written(tmp_path):
    branch = helper.make_graph(
        [make_node("Neg", ["p"], ["n"])], "b", [], [helper.make_tensor_value_info("n", 1, None)]
    )
    nodes = [
        make_node("Gemm", ["x", "w"], ["p"], HOSTILE, alpha=2.0),
        make_node("If", ["yes"], ["q"], then_branch=branch, else_branch=branch),
        make_node("Shape", ["x"], ["s"], end=1),
        make_node("Concat", ["s", "rest"], ["shape"], axis=0),
        make_node("Reshape", ["q", "shape"], ["y"]),
    ]
    model = make_model(nodes, {"x": X}, constants={"w": W, "yes": True, "rest": [1, -1]})
    cases = sorted(
        (golden(save(model, tmp_path), tmp_path / "out", "--per-node") / "nodes").iterdir()
    )
    graphs = [onnx.load(case / "model.onnx").graph for case in cases]
    assert [list(graph.node) for graph in graphs] == [[node] for node in nodes]
    assert [tensor.name for tensor in graphs[0].initializer] == ["w"]
    for case in cases:
        expect_onnxruntime_passes(case)
    assert "6 passed" in tool("mir", "test", tmp_path / "out").stdout


def test_only_an_earlier_golden_is_replaced(tmp_path):
    model = layer(tmp_path)
    (tmp_path / "notes.txt").write_text("mine")
    golden(model, tmp_path)
    golden(model, tmp_path, "--seed", 3)
    assert sorted(f.name for f in tmp_path.iterdir()) == [
        "data.json",
        "model.onnx",
        "notes.txt",
        "test_data_set_0",
    ]
    other = tmp_path / "other"
    other.mkdir()
    assert (
        "another folder"
        in tool("mir", "golden", layer(other, "z"), "-o", tmp_path, status=2).stderr
    )
    golden(model, tmp_path / "again", "--per-node")
    assert not (golden(tmp_path / "again/model.onnx", tmp_path / "again") / "nodes").exists()
    tool("mir", "test", golden(other / "model.onnx", tmp_path / "again"))
    (other / "model.onnx").write_text("mine")
    assert "another folder" in tool("mir", "golden", model, "-o", other, status=2).stderr
    assert [f.read_text() for f in other.iterdir()] == ["mine"]
    assert (
        "notes.txt" in tool("mir", "golden", model, "-o", tmp_path / "notes.txt", status=2).stderr
    )


def test_a_random_model_has_no_golden_but_can_be_verified(tmp_path):
    nodes = [make_node("RandomUniformLike", ["x"], ["r"]), make_node("Add", ["x", "r"], ["y"])]
    model = save(make_model(nodes, {"x": X}), tmp_path)
    assert "random" in tool("mir", "golden", model, "-o", tmp_path / "out", status=2).stderr
    assert not (tmp_path / "out").exists()
    assert "random" in tool("mir", "verify", model).stdout


@pytest.mark.parametrize("file", ["output_0.pb", "test_data_set_0/output_0.pb", "y.npy"])
def test_someone_elses_outputs(tmp_path, file):
    folder = golden(layer(tmp_path), tmp_path / "golden")
    path = tmp_path / "theirs" / file
    path.parent.mkdir(parents=True)

    def judge(y, *flags, status):
        np.save(path, y) if path.suffix == ".npy" else onnx.save_tensor(
            numpy_helper.from_array(y), path
        )
        return tool(
            "mir", "test", folder, "--outputs", tmp_path / "theirs", *flags, status=status
        ).stdout

    assert (
        "has no output_0.pb"
        in tool("mir", "test", folder, "--outputs", tmp_path / "theirs", status=2).stderr
    )
    y = np.tanh(tensors(folder, "input")["x"] @ W)
    assert "ok   " in judge(y, "-v", status=0)
    y[1, 3] += 1e-4
    assert "1 of 10 elements differ; the worst is at [1, 3]" in judge(y, status=1)
    judge(y, "--atol", 1e-3, status=0)
    assert "f32[5, 2] instead of f32[2, 5]" in judge(y.T, status=1)


def test_junit_has_a_case_for_each_folder(tmp_path):
    cases = tmp_path / "cases"
    for name in ("good", "wrong<&>", "broken"):
        golden(layer(tmp_path, HOSTILE), cases / name)
    onnx.save_tensor(
        numpy_helper.from_array(random(2, 5)), cases / "wrong<&>/test_data_set_0/output_0.pb"
    )
    (cases / "broken/model.onnx").write_text("")
    done = tool("mir", "test", cases, "--junit", tmp_path / "report.xml", status=1)
    assert "1 passed, 1 failed, 1 refused" in done.stdout
    (suite,) = ElementTree.parse(tmp_path / "report.xml").getroot()
    assert [suite.get(key) for key in ("tests", "failures", "errors")] == ["3", "1", "1"]
    assert [[child.tag for child in case] for case in suite] == [["error"], [], ["failure"]]
    assert suite[2].get("name").endswith("wrong<&>") and "ULP" in suite[2][0].get("message")


def test_dump_fetches_any_tensor_by_name(tmp_path):
    nodes = [
        make_node("MatMul", ["x", "w"], ["p"]),
        make_node("Relu", ["p"], ["r"]),
        make_node("Identity", ["r"], [HOSTILE]),
        make_node("Softmax", [HOSTILE], ["y"]),
        make_node("Shape", ["p"], ["unused"]),
    ]
    model = save(make_model(nodes, {"x": X}, constants={"w": W}, shapes={"x": ["n", 4]}), tmp_path)
    np.save(tmp_path / "x.npy", X)
    run = ["mir", "run", model, "--inputs", tmp_path, "--outputs", tmp_path / "out"]
    expected = {"p": X @ W, HOSTILE: np.maximum(X @ W, 0), "unused": [3, 5], "w": W, "x": X}
    done = tool(*run, "--format", "pb", *(f"--dump={name}" for name in expected))
    for i, (name, want) in enumerate(expected.items()):
        got = onnx.load_tensor(tmp_path / f"out/dump_{i}.pb")
        assert got.name == name
        np.testing.assert_allclose(numpy_helper.to_array(got), want, atol=1e-6)
    assert done.stdout.count("fused away") == 1
    assert "fused away" not in tool(*run, "--dump", "p", "-O0").stdout
    np.testing.assert_allclose(np.load(tmp_path / "out/p.npy"), X @ W, atol=1e-6)
    assert "no tensor named 'q'" in tool(*run, "--dump", "q", status=2).stderr
