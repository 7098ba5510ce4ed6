"""Folders of test data as people keep them: none is overlooked, and none is misread."""

import json
import shutil

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx.helper import make_node
from onnx_models import make_model, save, tool

A, B = np.float32([5]), np.float32([1])


def store(case, file, value, name):
    onnx.save_tensor(numpy_helper.from_array(value, name), case / "test_data_set_0" / file)


@pytest.fixture
def case(tmp_path):
    folder = tmp_path / "cases/good"
    (folder / "test_data_set_0").mkdir(parents=True)
    nodes = [make_node("Sub", "ab", "d"), make_node("Add", "ab", "s")]
    save(make_model(nodes, {"a": A, "b": B}, "ds"), folder)
    store(folder, "input_0.pb", A, "a")
    store(folder, "input_1.pb", B, "b")
    store(folder, "output_0.pb", A - B, "d")
    store(folder, "output_1.pb", A + B, "s")
    return folder


def test_a_file_that_names_another_input_is_refused(case):
    store(case, "input_0.pb", B, "b")
    store(case, "input_1.pb", A, "a")
    done = tool("mir", "run", case / "model.onnx", "--inputs", case / "test_data_set_0", status=2)
    assert "input_0.pb: it holds 'b', but its number is that of 'a'" in done.stderr


def test_a_name_that_the_model_lacks_is_only_a_label(case):
    store(case, "input_0.pb", A, "data_0")
    assert "1 passed" in tool("mir", "test", case).stdout


def test_tolerances_go_by_name(case):
    store(case, "output_0.pb", A - B + 1, "d")
    for name, status in (("d", 0), ("s", 1), ("neither", 2)):
        (case / "data.json").write_text(json.dumps({"outputs": [{"name": name, "atol": 2}]}))
        tool("mir", "test", case, status=status)


def test_an_output_too_many_is_refused(case):
    store(case, "output_2.pb", A, "")
    assert "only 2 outputs" in tool("mir", "test", case, status=2).stderr


def test_every_case_is_found(case, tmp_path):
    zoo = shutil.copytree(case, case.parent / "zoo")
    (zoo / "model.onnx").rename(zoo / "resnet.onnx")
    (zoo / "._resnet.onnx").write_bytes(b"metadata")
    (zoo / "test_data_set_0.zip").write_bytes(b"PK")
    (case.parent / "link").symlink_to(shutil.copytree(case, tmp_path / "elsewhere"))
    (case.parent / "loop").symlink_to(case.parent)
    assert "3 passed, 0 failed\n" in tool("mir", "test", case.parent).stdout

    (zoo / "resnet.onnx").unlink()
    assert "2 passed, 0 failed, 1 refused" in tool("mir", "test", case.parent, status=2).stdout
