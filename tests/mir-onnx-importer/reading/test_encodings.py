"""What protobuf and onnx.proto allow a writer to do, beyond what ONNX's own writer does."""

import struct

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx.helper import make_node
from onnx_models import expect_outputs, make_model, random, save

X, W = random(2, 3), random(2, 3) * 2


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, contents):
    """An integer, a float, or bytes."""
    if isinstance(contents, int):
        return varint(number << 3) + varint(contents)
    if isinstance(contents, bytes):
        return varint(number << 3 | 2) + varint(len(contents)) + contents
    return varint(number << 3 | 5) + struct.pack("<f", contents)


NAMED = field(8, b"w") + field(2, TensorProto.FLOAT)
DIMS = field(1, 2) + field(1, 3)
RAW = field(9, W.tobytes())
GROUP = varint(903 << 3 | 3) + field(9, b"within") + varint(903 << 3 | 4)
UNKNOWN = field(900, 5) + field(901, b"\xff") + varint(902 << 3 | 1) + bytes(8) + GROUP
TENSORS = {
    "packed dims": NAMED + field(1, bytes([2, 3])) + RAW,
    "unpacked floats": NAMED + DIMS + b"".join(field(4, x) for x in W.flat),
    "floats in two runs": NAMED + field(4, W[0].tobytes()) + DIMS + field(4, W[1].tobytes()),
    "reordered": field(1, 2) + RAW + field(1, 3) + NAMED,
    "the last value wins": field(2, 7) + field(9, b"old") + NAMED + DIMS + RAW,
    "unknown fields": UNKNOWN + NAMED + DIMS + RAW + UNKNOWN,
    "a comment that is not UTF-8": NAMED + DIMS + RAW + field(12, b"caf\xe9"),
}


@pytest.mark.parametrize("form", TENSORS)
def test_a_weight_in_a_second_graph_field_is_merged(tmp_path, form):
    model = make_model([make_node("Add", ["x", "w"], ["y"])], {"x": X})
    more = field(7, UNKNOWN + field(5, TENSORS[form]))
    path = tmp_path / "model.onnx"
    path.write_bytes(more + UNKNOWN + model.SerializeToString())
    np.testing.assert_array_equal(numpy_helper.to_array(onnx.load(path).graph.initializer[0]), W)
    expect_outputs(path, {"x": X}, [X + W])


def test_every_type_reads_alike_from_its_own_field_and_from_raw_data(tmp_path):
    absent = {"UNDEFINED", "STRING", "COMPLEX64", "COMPLEX128"}
    arrays, weights = [], []
    for name, kind in TensorProto.DataType.items():
        if name in absent:
            continue
        is_unsigned = name.startswith("U") or name == "FLOAT8E8M0"
        values = np.array([1, 2, 1, 1, 2] if is_unsigned else [1, -2, 0, -1, 1])
        array = values.astype(np.float32).astype(helper.tensor_dtype_to_np_dtype(kind))
        arrays += [array.astype(np.float32)] * 2
        weights += [
            helper.make_tensor(name, kind, [5], array),
            numpy_helper.from_array(array, f"raw {name}"),
        ]
        assert not weights[-2].HasField("raw_data")
    nodes = [
        make_node("Cast", [w.name], [f"y{i}"], to=TensorProto.FLOAT) for i, w in enumerate(weights)
    ]
    model = make_model(nodes, {"x": X}, [node.output[0] for node in nodes], opset=21)
    model.graph.initializer.extend(weights)
    expect_outputs(save(model, tmp_path), {"x": X}, arrays)


def test_external_data_with_its_optional_keys_left_out(tmp_path):
    model = make_model([make_node("Concat", ["x", "w", "none"], ["y"], axis=0)], {"x": X})
    (tmp_path / "weights").mkdir()
    for name, array, keys in [("w", W, {"offset": "3", "checksum": "0"}), ("none", W[:0], {})]:
        (tmp_path / "weights" / name).write_bytes(
            bytes(int(keys.get("offset", 0))) + array.tobytes()
        )
        weight = model.graph.initializer.add(
            name=name,
            dims=array.shape,
            data_type=TensorProto.FLOAT,
            data_location=TensorProto.EXTERNAL,
        )
        for key, value in {**keys, "location": f"./weights/{name}"}.items():
            weight.external_data.add(key=key, value=value)
    expect_outputs(save(model, tmp_path), {"x": X}, [np.concatenate([X, W])])


@pytest.mark.parametrize("versions", [(11, 13), (13, 11)])
def test_the_highest_import_of_a_domain_counts(tmp_path, versions):
    model = make_model([make_node("Softmax", ["x"], ["y"], axis=0)], {"x": X}, opset=versions[0])
    model.opset_import.add(domain="ai.onnx", version=versions[1])
    expect_outputs(save(model, tmp_path), {"x": X}, [np.exp(X) / np.exp(X).sum(0)])


@pytest.mark.parametrize("form", ["raw", "int32", "external"])
def test_any_nonzero_number_in_a_bool_weight_is_true(tmp_path, form):
    nodes = [make_node("Not", ["w"], ["inverse"]), make_node("Xor", ["x", "inverse"], ["y"])]
    inputs = {"x": np.array([True, True, False, False])}
    model = make_model(nodes, inputs)
    weight = model.graph.initializer.add(name="w", data_type=TensorProto.BOOL, dims=[4])
    if form == "raw":
        weight.raw_data = bytes([0, 255, 2, 1])
    elif form == "int32":
        weight.int32_data.extend([0, 256, -2, 1])
    else:
        (tmp_path / "w.bin").write_bytes(bytes([0, 255, 2, 1]))
        weight.data_location = TensorProto.EXTERNAL
        weight.external_data.add(key="location", value="w.bin")
    expect_outputs(save(model, tmp_path), inputs, [[False, True, False, False]])
