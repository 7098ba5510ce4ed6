"""A file as people really save it gives what the clean file gives."""

import io
import zipfile

import numpy as np
import onnx
import pytest
from onnx.helper import make_node
from onnx_models import make_model, random, save, tool

X = random(2, 3, 4)
TYPES = ["f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "?"]


def identity(folder, x=X):
    return save(make_model([make_node("Identity", "x", "y")], {"x": x}), folder)


def output(model, *flags):
    tool("mir", "run", model, *flags, "--outputs", model.parent / "résultat final")
    return np.load(model.parent / "résultat final/y.npy")


def npy(x, version=None):
    stream = io.BytesIO()
    np.lib.format.write_array(stream, x, version)
    return stream.getvalue()


@pytest.mark.parametrize("code", TYPES)
def test_npy_in_any_order_and_version(tmp_path, code):
    x = (np.arange(24).reshape(X.shape) % 7 * 37).astype(code)
    model = identity(tmp_path, x)
    swapped = x.astype(x.dtype.newbyteorder(">"))
    forms = [
        npy(swapped, (2, 0)),
        npy(np.asfortranarray(x), (3, 0)),
        npy(np.asfortranarray(swapped)),
    ]
    for form in forms:
        (tmp_path / "x.npy").write_bytes(form)
        np.testing.assert_array_equal(output(model, "--inputs", tmp_path), x, strict=True)


@pytest.mark.parametrize("shape", [(), (1,), (0,), (3, 0, 2)], ids=str)
def test_npy_scalars_and_empty_arrays(tmp_path, shape):
    x = np.asarray(random(*shape))
    np.save(tmp_path / "x.npy", x)
    np.testing.assert_array_equal(
        output(identity(tmp_path, x), "--inputs", tmp_path), x, strict=True
    )


@pytest.mark.parametrize(
    "header",
    [
        "{'descr': '<f4', 'fortran_order': False, 'shape': (2L, 3L, 4L), }",
        '{"shape":(2,3,4),"fortran_order":False,"descr":"=f4"}',
    ],
)
def test_npy_from_other_writers(tmp_path, header):
    prefix = b"\x93NUMPY\x01\x00" + len(header).to_bytes(2, "little")
    (tmp_path / "x.npy").write_bytes(prefix + header.encode() + X.tobytes())
    np.testing.assert_array_equal(output(identity(tmp_path), "--inputs", tmp_path), X)


@pytest.mark.parametrize("write", [np.savez, np.savez_compressed])
def test_npz_may_hold_more_than_the_inputs(tmp_path, write):
    write(tmp_path / "in.npz", note=np.array("text"), x=np.asfortranarray(X), other=np.array([{}]))
    np.testing.assert_array_equal(output(identity(tmp_path), "--inputs", tmp_path / "in.npz"), X)


def test_paths_and_names_with_spaces_and_accents(tmp_path):
    folder = tmp_path / "mes modèles = 模型"
    folder.mkdir()
    nodes = [make_node("Mul", ["entrée 1", "w"], "y")]
    model = make_model(nodes, {"entrée 1": X}, constants={"w": X})
    path = folder / "modèle (1).onnx"
    onnx.save(model, path, save_as_external_data=True, location="poids é.bin", size_threshold=0)
    np.save(folder / "entrée 1.npy", X)
    np.savez(folder / "entrées.npz", **{"entrée 1": X})
    tool("onnx2mir", path)
    for form in (path, path.with_suffix(".mir")):
        for flags in (
            ["--inputs", folder],
            ["--inputs", folder / "entrées.npz"],
            ["-i", f"entrée 1={folder}/entrée 1.npy"],
        ):
            np.testing.assert_array_equal(output(form, *flags), X * X)


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: "\ufeff" + text,
        lambda text: "\ufeff\r\n# A note.\r\n" + text.replace("\n", " \t\r\n").rstrip(),
    ],
    ids=["crlf", "bom", "edited"],
)
def test_text_from_any_editor(tmp_path, resave):
    nodes = [make_node("MatMul", "xw", "y")]
    model = save(make_model(nodes, {"x": X}, constants={"w": random(4, 40)}), tmp_path)
    clean = tool("onnx2mir", model, "--emit", "text").stdout
    assert "data @0" in clean
    (tmp_path / "model.txt").write_bytes(resave(clean).encode())
    assert tool("onnx2mir", tmp_path / "model.txt", "--emit", "text").stdout == clean


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (npy(X.astype("f8")), "input 'x' has type f64[2, 3, 4], but f32[2, 3, 4] is expected"),
        (npy(X[0]), "input 'x' has type f32[3, 4], but f32[2, 3, 4] is expected"),
        (npy(X)[:-1], "x.npy: the file is truncated"),
        (npy(X)[:40], "x.npy: the file is truncated"),
        (npy(X.astype("c8")), "x.npy: the array's type '<c8' is not supported"),
        (npy(X).replace(b"Y\x01", b"Y\x09"), "x.npy: version 9"),
        (b"", "x.npy: this is not a .npy file"),
    ],
    ids=range(7),
)
def test_a_wrong_input_says_what_was_expected(tmp_path, content, cause):
    (tmp_path / "x.npy").write_bytes(content)
    flags = ["--inputs", tmp_path, "--outputs", tmp_path / "out"]
    assert cause in tool("mir", "run", identity(tmp_path), *flags, status=2).stderr
    assert not (tmp_path / "out").exists()


def test_a_wrong_npz_says_what_is_wrong(tmp_path):
    def refusal():
        return tool("mir", "run", identity(tmp_path), "--inputs", archive, status=2).stderr

    archive = tmp_path / "in.npz"
    np.savez(archive, X)
    assert "in.npz has no array for input 'x'" in refusal()
    with zipfile.ZipFile(archive, "w") as file:
        file.writestr("x.npy", npy(X))
    archive.write_bytes(archive.read_bytes().replace(X.tobytes(), (-X).tobytes()))
    assert "in.npz: array 'x': it is damaged" in refusal()
