import os
import resource
import shutil
import struct
import subprocess
import time
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper
from onnx_models import BIN, make_model, random, run, save, tool

RELEASED = Path(__file__).parents[2] / "released/0.1.0"
VERSION_1 = RELEASED / "files/version-1.mir"
VERSION_1_GOLDEN = RELEASED / "archives/version-1-golden.tar.gz"
X = {"x": random(3, 512)}
W = random(512, 640)


@pytest.fixture
def model(tmp_path):
    nodes = [
        helper.make_node("MatMul", ["x", "w"], ["p"]),
        helper.make_node("Add", ["p", "b"], ["y"]),
    ]
    constants = {"w": W, "b": np.ones(640, "f")}
    return save(make_model(nodes, X, constants=constants, shapes={"x": ["batch", 512]}), tmp_path)


@pytest.fixture
def converted(model):
    tool("onnx2mir", model)
    return model.with_suffix(".mir")


def expect_right_answer(path, weights=W):
    np.testing.assert_allclose(run(path, X)[0], X["x"] @ weights + 1, atol=1e-4)


def flip(path, offset):
    with open(path, "r+b") as file:
        file.seek(offset)
        byte = file.read(1)[0]
        file.seek(offset)
        file.write(bytes([byte ^ 0x40]))


def packed_entries(cache):
    return [entry for entry in cache.iterdir() if entry.stat().st_size >= W.nbytes]


def parts_of(path):
    """The kind, the rows and the bytes of each."""
    data = path.read_bytes()
    rows, size = struct.unpack_from("<QQ", data, 40)
    rest, parts = data[56 + 32 * rows :][:size], []
    while rest:
        kind, count, length = struct.unpack_from("<QQQ", rest)
        start = 24 + 8 * count
        parts.append((kind, struct.unpack_from(f"<{count}Q", rest, 24), rest[start:][:length]))
        rest = rest[start + length :]
    return parts


def test_version_1_still_runs(tmp_path):
    x = np.float32([[1, 2], [-3, 1]])
    (y,) = run(shutil.copy(VERSION_1, tmp_path), {"x": x})
    np.testing.assert_array_equal(y, np.maximum(0.5 * x @ np.arange(80).reshape(2, 40), 0))


@pytest.mark.parametrize("flags", [[], ["-O0", "--backend", "interpreter"]])
def test_every_operation_of_version_1_keeps_its_meaning(tmp_path, flags):
    """The folder was written by `mir golden`. A file leaves out defaults, so it pins those too."""
    subprocess.run(["tar", "-xf", VERSION_1_GOLDEN, "-C", tmp_path], check=True)
    assert "1 passed, 0 failed\n" in tool("mir", "test", tmp_path, *flags).stdout


def test_is_laid_out_as_documented(converted):
    data = converted.read_bytes()
    magic, version, _, size, count = struct.unpack_from("<8sQ16sQQ", data)
    assert (magic, version, size, count) == (b"\x89MIR\r\n\x1a\n", 2, len(data), 2)
    (graph_kind, graph_rows, graph), (outline_kind, outline_rows, outline) = parts_of(converted)
    assert (graph_kind, graph_rows, outline_kind, outline_rows) == (1, (0, 1), 4, ())
    assert graph.startswith(b"mir 1\ninput %x: f32[batch, 512]")
    assert onnx.load_from_string(outline).graph.input[0].name == "x"
    offset, length, _ = struct.unpack_from("<QQ16s", data, 56)
    assert offset % 64 == 0 and data[offset : offset + length] == W.tobytes()


@pytest.mark.parametrize(
    ("kind", "values", "packed"),
    [
        (onnx.TensorProto.INT4, [1, -2, 7], [0xE1, 0x07]),
        (onnx.TensorProto.UINT2, [1, 2, 3, 0, 3], [0b00111001, 0b11]),
    ],
)
def test_types_narrower_than_a_byte_are_packed_lowest_bits_first(tmp_path, kind, values, packed):
    weights = np.array(values + [0] * 8 + values * 20, helper.tensor_dtype_to_np_dtype(kind))
    inputs = {"scale": np.float32(2)}
    nodes = [helper.make_node("DequantizeLinear", ["w", "scale"], ["y"])]
    path = save(make_model(nodes, inputs, constants={"w": weights}, opset=25), tmp_path)
    tool("onnx2mir", path, "-O0")
    data = path.with_suffix(".mir").read_bytes()
    offset, length, _ = struct.unpack_from("<QQ16s", data, 56)
    assert length == len(onnx.numpy_helper.from_array(weights).raw_data) < len(weights)
    assert list(data[offset : offset + 2]) == packed
    (y,) = run(path.with_suffix(".mir"), inputs)
    np.testing.assert_array_equal(y, 2 * weights.astype(np.float32))


def test_is_reproducible_and_round_trips_through_text(model, converted, tmp_path):
    (tmp_path / "elsewhere").mkdir()
    moved = Path(shutil.copy(model, tmp_path / "elsewhere/other.onnx"))
    onnx.save(onnx.load(moved), moved, save_as_external_data=True)
    for source in (moved, converted):
        done = subprocess.run(
            [BIN / "onnx2mir", source, "-o", "-"], capture_output=True, check=True
        )
        assert done.stdout == converted.read_bytes()
    tool("onnx2mir", converted, "-o", tmp_path / "form.txt")
    tool("onnx2mir", tmp_path / "form.txt")
    assert parts_of(tmp_path / "form.mir") == parts_of(converted)[:1]
    expect_right_answer(tmp_path / "form.mir")


@pytest.mark.parametrize(
    "shape, fed, kinds",
    [(["n", "n", 512], {}, [1, 2, 4]), ([3, 512], {"w": W}, [1, 3]), (None, {}, [3])],
)
def test_its_parts_share_their_weights(tmp_path, shape, fed, kinds):
    nodes = [helper.make_node("MatMul", ["x", "w"], ["y"])]
    path = save(make_model(nodes, X | fed, constants={"w": W}, shapes={"x": shape}), tmp_path)
    onnx.save(onnx.load(path), path, save_as_external_data=True, location="weights")
    tool("onnx2mir", path)
    (tmp_path / "weights").unlink()
    converted = path.with_suffix(".mir")
    assert [kind for kind, *_ in parts_of(converted)] == kinds
    assert converted.stat().st_size < W.nbytes + 2000
    x = random(2, 3, 512) if shape != [3, 512] else X["x"]
    np.testing.assert_allclose(run(converted, {"x": x})[0], x @ W, atol=1e-4)
    tool("onnx2mir", converted, "-o", tmp_path / "again.mir")
    assert (tmp_path / "again.mir").read_bytes() == converted.read_bytes()


def test_keeps_dynamic_axes_unless_they_are_fixed(model):
    assert "Dynamic:    'batch'" in tool("onnx2mir", model).stderr
    expect_right_answer(model.with_suffix(".mir"))
    assert "Dynamic:    none" in tool("onnx2mir", model, "--dim", "batch=2").stderr
    assert "'x'" in run(model.with_suffix(".mir"), X, status=2)


@pytest.mark.parametrize("version", [1, 2])
def test_any_changed_or_missing_byte_is_refused(tmp_path, version):
    tool("onnx2mir", VERSION_1, "-o", tmp_path / "version-2.mir")
    data = (VERSION_1 if version == 1 else tmp_path / "version-2.mir").read_bytes()
    path = tmp_path / "damaged.mir"
    for offset in [*range(0, 90, 3), *range(90, len(data), 11)]:
        path.write_bytes(data)
        flip(path, offset)
        assert "damaged.mir" in tool("mir", "info", path, status=2).stderr
    for length in (4, 30, 100, len(data) - 1):
        path.write_bytes(data[:length])
        assert "truncated" in tool("mir", "info", path, status=2).stderr


def test_a_newer_file_says_so(tmp_path):
    data = VERSION_1.read_bytes()
    (tmp_path / "new.mir").write_bytes(data[:8] + struct.pack("<Q", 99) + data[16:])
    assert "version 99" in tool("mir", "info", tmp_path / "new.mir", status=2).stderr


def test_damage_is_found_in_a_file_that_was_sound_before(converted, cache):
    past = time.time() - 60
    os.utime(converted, (past, past))
    tool("mir", "info", converted)
    assert len(list(cache.iterdir())) == 1
    time.sleep(0.05)
    flip(converted, converted.stat().st_size - 5)
    os.utime(converted, (past, past))
    assert "checksum" in tool("mir", "info", converted, status=2).stderr


def test_a_failed_write_leaves_the_old_file(model, converted):
    before = sorted(model.parent.iterdir()), converted.read_bytes()

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    assert "can't write" in tool("onnx2mir", model, status=2, preexec_fn=limit).stderr
    assert (sorted(model.parent.iterdir()), converted.read_bytes()) == before


def test_a_replaced_file_keeps_its_permissions(model, converted):
    converted.chmod(0o600)
    tool("onnx2mir", model)
    assert converted.stat().st_mode & 0o777 == 0o600


ROWS = 9_000_000
LAST_ROW = {"i": np.array([ROWS - 1])}


@pytest.fixture
def past_2_gib(tmp_path):
    """A model with one large table, in the file `weights`. Its last row is the start of W."""
    if shutil.disk_usage(tmp_path).free < 16 << 30:
        pytest.skip("too little disk space")
    with open(tmp_path / "weights", "wb") as sparse:
        sparse.seek(256 * (ROWS - 1))
        sparse.write(W[0, :64].tobytes())
    model = make_model([helper.make_node("Gather", ["w", "i"], ["y"])], LAST_ROW)
    table = model.graph.initializer.add(name="w", data_type=1, dims=[ROWS, 64], data_location=1)
    table.external_data.add(key="location", value="weights")
    yield save(model, tmp_path)
    shutil.rmtree(tmp_path)


def test_works_past_2_gib(past_2_gib, tmp_path):
    tool("onnx2mir", past_2_gib)
    tool("onnx2mir", tmp_path / "model.mir", "--emit", "onnx")
    for name in ("model.mir", "model.opt.onnx"):
        np.testing.assert_array_equal(run(tmp_path / name, LAST_ROW)[0], W[:1, :64])

    # An export that was killed between its two files can be run again.
    (tmp_path / "model.opt.onnx").unlink()
    tool("onnx2mir", past_2_gib, "--emit", "onnx")
    # One that is whole is replaced, with its data.
    with open(tmp_path / "weights", "r+b") as weights:
        weights.seek(256 * (ROWS - 1))
        weights.write(W[1, :64].tobytes())
    tool("onnx2mir", past_2_gib, "--emit", "onnx")
    np.testing.assert_array_equal(run(tmp_path / "model.opt.onnx", LAST_ROW)[0], W[1:2, :64])


def test_exported_weights_overwrite_no_other_file(past_2_gib, tmp_path):
    output, data = tmp_path / "out.onnx", tmp_path / "out.onnx.data"
    data.hardlink_to(tmp_path / "weights")
    assert "is being read" in tool("onnx2mir", past_2_gib, "-o", output, status=2).stderr
    data.unlink()

    theirs = make_model([helper.make_node("MatMul", "xw", "y")], X, constants={"w": W})
    onnx.save(theirs, output, save_as_external_data=True, location=data.name)
    before = output.read_bytes(), data.read_bytes()
    assert (
        "not from an earlier export" in tool("onnx2mir", past_2_gib, "-o", output, status=2).stderr
    )
    assert (output.read_bytes(), data.read_bytes()) == before


def test_never_overwrites_its_input(model, converted):
    assert "overwrite" in tool("onnx2mir", converted, status=2).stderr
    assert "overwrite" in tool("onnx2mir", model, "-o", model, status=2).stderr


def test_packed_weights_are_shared_by_content(model, converted, cache, tmp_path):
    expect_right_answer(converted)
    (entry,) = packed_entries(cache)
    first = entry.stat().st_ino
    expect_right_answer(shutil.copy(converted, tmp_path / "copy.mir"))
    assert [each.stat().st_ino for each in packed_entries(cache)] == [first]

    retrained = onnx.load(model)
    retrained.graph.initializer[0].raw_data = (2 * W).tobytes()
    onnx.save(retrained, model)
    tool("onnx2mir", model)
    expect_right_answer(converted, 2 * W)


@pytest.mark.parametrize("harm", ["flip", "truncate", "empty"])
def test_a_damaged_entry_is_replaced(converted, cache, harm):
    expect_right_answer(converted)
    (entry,) = packed_entries(cache)
    sound = entry.read_bytes()
    if harm == "flip":
        flip(entry, 1003)
    else:
        os.truncate(entry, 5000 if harm == "truncate" else 0)
    expect_right_answer(converted)
    assert entry.read_bytes() == sound


@pytest.mark.parametrize("folder", ["", "/dev/null/cache"])
def test_runs_without_a_cache(converted, folder, monkeypatch):
    monkeypatch.setenv("MIR_CACHE_DIR", folder)
    expect_right_answer(converted)


def test_a_full_cache_evicts_only_its_own_idle_entries(converted, cache, monkeypatch):
    monkeypatch.setenv("MIR_CACHE_MIB", "2")
    cache.mkdir()
    entry, foreign = cache / "other.mircache", cache / "notes.txt"
    for path in (entry, foreign):
        path.write_bytes(bytes(1 << 20))
    os.utime(foreign, (0, 0))
    expect_right_answer(converted)
    assert entry.exists() and not packed_entries(cache)
    os.utime(entry, (1, 1))
    expect_right_answer(converted)
    assert foreign.exists() and not entry.exists() and packed_entries(cache)
