"""What `mir run` writes is what `mir test --outputs` reads."""

from pathlib import Path

import numpy as np
import pytest
from onnx.helper import make_node
from onnx_models import make_model, random, save, tool

FLOATS = "f16 bf16 f32 f64 f8e4m3fn f8e4m3fnuz f8e5m2 f8e5m2fnuz f8e8m0 f6e2m3 f6e3m2 f4e2m1"
INTEGERS = "i2 i4 i8 i16 i32 i64 u2 u4 u8 u16 u32 u64 bool"
RUN = ["mir", "run", "golden/model.mir", "--inputs", "golden/test_data_set_0"]
TEST = ["mir", "test", "golden", "--outputs", "theirs", "--rtol", 0, "--atol", 0]


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def golden_of_cast(element, values):
    cast = "" if element == "f32" else f"%y = Cast %x {{to = {element}}}\n"
    result = "%y" if cast else "%x"
    text = f'mir 1\ninput %x: f32[{len(values)}]\n{cast}output "y" = {result}\n'
    Path("model.txt").write_text(text)
    np.save("x.npy", np.float32(values))
    tool("mir", "golden", "model.txt", "-i", "x=x.npy", "-o", "golden")


@pytest.mark.parametrize("form", ["npy", "pb"])
@pytest.mark.parametrize("element", f"{FLOATS} {INTEGERS}".split())
def test_every_element_type_comes_back(element, form):
    golden_of_cast(element, [0, -0.0, 0.3, 1, -1, -2, 7, -100, 1e6, np.inf, np.nan])
    tool(*RUN, "--outputs", "theirs", "--format", form)
    assert "1 passed" in tool(*TEST).stdout


@pytest.mark.parametrize(
    ("element", "right", "wrong", "report"),
    [
        ("bf16", 1, np.float32([2]), "2 instead of 1"),
        ("bf16", 1, np.float64([1]), "f64[1] instead of bf16[1]"),
        ("f16", 1, np.float32([1]), "f32[1] instead of f16[1]"),
        # Narrowing these would make them right.
        ("f4e2m1", 6, np.float32([1000]), "f32[1] instead of f4e2m1[1]"),
        ("i4", 1, np.int8([17]), "i8[1] instead of i4[1]"),
    ],
)
def test_a_wrong_output_stays_wrong(element, right, wrong, report):
    golden_of_cast(element, [right])
    Path("theirs").mkdir()
    np.save("theirs/y.npy", wrong)
    assert report in tool(*TEST, status=1).stdout


def test_outputs_whose_names_look_like_numbers():
    nodes = [make_node("Neg", "x", ["output_1"]), make_node("Abs", "x", ["output_2"])]
    model = save(make_model(nodes, {"x": random(8)}, ["output_1", "output_2"]), ".")
    tool("mir", "golden", model, "-o", "golden")
    tool("mir", "run", model, "--inputs", "golden/test_data_set_0", "--outputs", "theirs")
    tool(*TEST)
    Path("theirs/output_1.npy").rename("theirs/output_0.npy")
    Path("theirs/output_2.npy").rename("theirs/output_1.npy")
    tool(*TEST)
