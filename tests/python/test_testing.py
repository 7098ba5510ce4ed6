import mir
import ml_dtypes
import numpy as np
import onnxruntime
import pytest
from onnx import helper, numpy_helper
from onnx_models import make_model, random, save, tool


def on_onnxruntime(model, feed):
    return onnxruntime.InferenceSession(model).run(None, feed)


def test_compare_reports_the_worst_element():
    want = np.float32([[1, 2], [4, np.nan]])
    got = want.copy()
    got[1, 0] = np.nextafter(np.nextafter(got[1, 0], np.float32(5)), np.float32(5))
    assert mir.testing.compare(got, want).ulps == 2
    got[0, 1] = 2.5
    result = mir.testing.compare(got, want)
    assert not result
    assert (result.failures, result.elements, result.position) == (1, 4, (0, 1))
    assert (result.absolute, result.relative, result.ulps) == (0.5, 0.25, 2**21)
    mir.testing.assert_agrees(got, want, atol=0.5)
    with pytest.raises(AssertionError, match=r"worst is at \[0, 1\]: 2.5 instead of 2"):
        mir.testing.assert_agrees(got, want)


@pytest.mark.parametrize("rtol", [float("nan"), -1])
def test_a_tolerance_must_make_sense(rtol):
    with pytest.raises(mir.Error, match="tolerance"):
        mir.testing.compare(np.ones(2), np.zeros(2), rtol=rtol)


def test_compare_minds_types_and_takes_any_layout():
    x = random(3, 4)
    assert mir.testing.compare(np.asfortranarray(x), x)
    assert mir.testing.compare(*[x.astype(ml_dtypes.bfloat16)] * 2)
    assert mir.testing.compare(x.astype("d"), x).report == "f64[3, 4] instead of f32[3, 4]"


def test_goldens_judge_any_runtime(layer, tmp_path):
    tool("mir", "golden", layer[0], "-o", tmp_path / "goldens", "--per-node")
    cases = mir.testing.find_cases(tmp_path / "goldens")
    assert len(cases) == 3
    for case in cases:
        mir.testing.assert_passes(case)
        mir.testing.assert_passes(case, on_onnxruntime)
    with pytest.raises(AssertionError, match=r"output 'y'.*\n.*output 'p'"):
        mir.testing.assert_passes(cases[0], lambda *a: [y * 1.001 for y in on_onnxruntime(*a)])
    with pytest.raises(AssertionError, match="0 outputs instead of 2"):
        mir.testing.assert_passes(cases[0], lambda *a: [])


def test_a_sequence_is_compared_item_by_item(tmp_path):
    x = random(2, 3)
    model = make_model([helper.make_node("SplitToSequence", ["x"], ["y"])], {"x": x})
    model.graph.output[0].CopyFrom(helper.make_tensor_sequence_value_info("y", 1, None))
    (tmp_path / "x.pb").write_bytes(numpy_helper.from_array(x).SerializeToString())
    case = tmp_path / "case"
    tool("mir", "golden", save(model, tmp_path), "-i", f"x={tmp_path}/x.pb", "-o", case)
    mir.testing.assert_passes(case, on_onnxruntime)
    with pytest.raises(AssertionError, match="of item 1"):
        mir.testing.assert_passes(case, lambda *a: [[x[:1], -x[1:]]])
