"""A golden of a float16 model takes each node rounded, or float32 between nodes, and no more."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx.helper import make_node
from onnx_models import WAYS_TO_RUN, make_model, save, tool

X = np.float16([[300, 400], [-500, 1200]])
UNIT = [[0.6, 0.8], [-5 / 13, 12 / 13]]
LENGTHS = [
    make_node("Mul", ["x", "x"], ["squares"]),
    make_node("ReduceSum", ["squares", "axes"], ["sums"]),
    make_node("Sqrt", ["sums"], ["lengths"]),
]
# With each node rounded, these give 0, infinity and NaN.
ENDINGS = [
    ([make_node("Div", ["x", "lengths"], ["y"])], UNIT),
    ([make_node("Neg", ["lengths"], ["y"])], [[-500], [-1300]]),
    ([make_node("Div", ["squares", "sums"], ["y"])], np.square(UNIT)),
]


def golden_of(folder, ending):
    model = save(make_model(LENGTHS + ending, {"x": X}, constants={"axes": np.int64([1])}), folder)
    np.save(folder / "x.npy", X)
    done = tool("mir", "golden", model, "-i", f"x={folder / 'x.npy'}", "-o", folder / "golden")
    assert "checked" not in done.stdout
    return folder / "golden"


@pytest.mark.parametrize(("ending", "wide"), ENDINGS)
def test_both_answers_pass_where_float16_overflows_and_a_third_does_not(tmp_path, ending, wide):
    golden = golden_of(tmp_path, ending)
    for flags in WAYS_TO_RUN:
        tool("mir", "test", golden, *flags)
    theirs = tmp_path / "theirs"
    theirs.mkdir()
    for factor, status in [(1, 0), (1.05, 1)]:
        np.save(theirs / "y.npy", np.float16(np.multiply(wide, factor)))
        tool("mir", "test", golden, "--outputs", theirs, status=status)


def test_the_wide_answer_does_not_excuse_a_case_that_expects_something_else(tmp_path):
    golden = golden_of(tmp_path, ENDINGS[0][0])
    other = numpy_helper.from_array(np.ones_like(X), "y")
    onnx.save_tensor(other, golden / "test_data_set_0" / "output_0.pb")
    tool("mir", "test", golden, status=1)
