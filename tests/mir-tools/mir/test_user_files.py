"""No command writes over a file that it reads, and none leaves its own unfinished files."""

import fcntl
import os
from pathlib import Path

import numpy as np
import onnx
import pytest
from file_faults import (
    KILL,
    KILLED,
    NO_UNNAMED_FILES,
    fault_at_each_change,
    run_with_faults,
    snapshot,
)
from onnx import helper, numpy_helper
from onnx.helper import make_node
from onnx_models import make_model, random, save, tool

X = random(4)
LEFTOVER = ".mir-0123456789abcdef.tmp"


def external(name):
    """A tensor like X, in the file NAME.bin."""
    Path(f"{name}.bin").write_bytes(X.tobytes())
    tensor = onnx.TensorProto(name=name, data_type=1, dims=X.shape, data_location=1)
    tensor.external_data.add(key="location", value=f"{name}.bin")
    return tensor


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MIR_CACHE_DIR", "")
    model = make_model([make_node("Add", "xw", "y")], {"x": X})
    model.graph.initializer.append(external("w"))
    save(model, tmp_path)
    np.save("x.npy", X)
    Path("out").mkdir()


def expect_refusal(line):
    before = snapshot(".")
    assert "would overwrite" in tool(*line.split(), status=2).stderr
    assert snapshot(".") == before


WRITERS = {
    "out/a.mir": "onnx2mir model.onnx -o out/a.mir",
    "out/a.txt": "onnx2mir model.onnx -o out/a.txt",
    "out/a.dot": "onnx2mir model.onnx -o out/a.dot",
    "out/a.onnx": "onnx2mir model.onnx -o out/a.onnx",
    "model.mir": "onnx2mir model.onnx",
    "out/y.npy": "mir run model.onnx -i x=x.npy --outputs out",
    "out/output_0.pb": "mir run model.onnx -i x=x.npy --outputs out --format pb",
    "out/dump_0.pb": "mir run model.onnx -i x=x.npy --outputs out --format pb --dump y",
    "out/a.html": "mir profile model.onnx --seconds 0 --html out/a.html",
    "out/a.json": "mir profile model.onnx --seconds 0 --html out/a.html --trace out/a.json",
}


@pytest.mark.parametrize("output", WRITERS)
@pytest.mark.parametrize("read", ["model.onnx", "w.bin"])
@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_an_output_that_is_linked_to_the_model_is_refused(output, read, link):
    link(Path(read).resolve(), output)
    expect_refusal(WRITERS[output])


def test_a_name_may_be_spelled_in_any_way():
    Path("here").symlink_to(".")
    for output in ("w.bin", "./w.bin", "out/../w.bin", "here/w.bin", Path("w.bin").resolve()):
        expect_refusal(f"onnx2mir here/model.onnx -o {output}")


def test_external_data_counts_wherever_it_is_named():
    branch = helper.make_graph([], "branch", [], [helper.make_tensor_value_info("inner", 1, [4])])
    branch.initializer.append(external("inner"))
    nodes = [
        make_node("Constant", [], ["c"], value=external("attribute")),
        make_node("If", ["yes"], ["d"], then_branch=branch, else_branch=branch),
        make_node("Sum", "xcd", "y"),
    ]
    model = make_model(nodes, {"x": X}, constants={"yes": True})
    model.graph.initializer.append(external("unused"))
    places = numpy_helper.from_array(np.arange(4))
    model.graph.sparse_initializer.add(values=external("sparse"), indices=places, dims=[8])
    never_called = model.functions.add(name="F", domain="local", output=["r"])
    never_called.node.append(make_node("Constant", [], ["r"], value=external("function")))
    never_called.attribute_proto.append(helper.make_attribute("a", external("default")))
    onnx.save(model, "all.onnx")
    tool("mir", "golden", "all.onnx", "-o", "golden")
    for name in ("inner", "attribute", "unused", "sparse", "function", "default"):
        expect_refusal(f"onnx2mir all.onnx -o {name}.bin")
        assert Path(f"golden/{name}.bin").read_bytes() == X.tobytes()


def test_input_tensors_are_not_overwritten():
    np.save("y.npy", X)
    np.savez("in.npz", x=X)
    onnx.save_tensor(external("x"), "output_0.pb")
    expect_refusal("mir run model.onnx -i x=y.npy --outputs .")
    expect_refusal("mir run model.onnx --inputs . --outputs out/.. --dump x")
    expect_refusal("mir run model.onnx -i x=output_0.pb --outputs . --format pb")
    expect_refusal("mir profile model.onnx --inputs in.npz --trace in.npz")
    expect_refusal("mir profile model.onnx -i x=output_0.pb --html x.bin")


def test_a_page_and_a_trace_need_a_file_each():
    expect_refusal("mir profile model.onnx --html a --trace out/../a")


def test_a_report_does_not_replace_test_data():
    tool("mir", "golden", "model.onnx", "-o", "golden")
    tool("mir", "run", "model.onnx", "--inputs", "golden/test_data_set_0", "--outputs", "out")
    for name in ("model.onnx", "w.bin", "data.json", "test_data_set_0/input_0.pb"):
        expect_refusal(f"mir test golden --junit golden/{name}")
        expect_refusal(f"mir test golden --outputs out --junit golden/{name}")
    expect_refusal("mir test golden --outputs out --junit out/y.npy")
    for _ in range(2):
        tool("mir", "test", "golden", "--junit", "golden/test_data_set_0/report.xml")


def test_an_output_is_written_through_its_link():
    Path("link.mir").symlink_to("out/real.mir")
    for _ in range(2):
        tool("onnx2mir", "model.onnx", "-o", "link.mir")
        assert Path("link.mir").is_symlink()
        tool("mir", "info", "out/real.mir")


@pytest.mark.parametrize("earlier", [None, b"earlier"])
def test_a_conversion_that_is_killed_leaves_nothing_after_the_next(earlier):
    output = Path("out/a.mir")
    line = ["onnx2mir", "model.onnx", "-o", output]

    def prepare():
        output.unlink(missing_ok=True)
        if earlier:
            output.write_bytes(earlier)

    kills = 0
    for _ in fault_at_each_change(KILL, prepare, *line):
        assert snapshot("out").get("a.mir") == earlier
        assert earlier or not os.listdir("out")
        tool(*line)
        assert os.listdir("out") == ["a.mir"]
        kills += 1
    assert kills > 0


def test_leftovers_go_on_a_file_system_without_unnamed_files():
    line = ["onnx2mir", "model.onnx", "-o", "out/a.mir"]
    assert run_with_faults([NO_UNNAMED_FILES, f"fdatasync:{KILL}"], *line).returncode == KILLED
    (leftover,) = os.listdir("out")
    assert leftover.endswith(".tmp")
    assert run_with_faults([NO_UNNAMED_FILES], *line).returncode == 0
    assert os.listdir("out") == ["a.mir"]
    tool("mir", "info", "out/a.mir")


def test_only_what_nobody_is_writing_is_a_leftover():
    others = [".mir-notes.tmp", ".mir-0123456789abcdeg.tmp", LEFTOVER + ".txt"]
    for name in others:
        Path("out", name).write_text("mine")
    with open(Path("out", LEFTOVER), "w") as in_use:
        fcntl.flock(in_use, fcntl.LOCK_EX)
        tool("onnx2mir", "model.onnx", "-o", "out/a.mir")
        assert set(os.listdir("out")) == {"a.mir", LEFTOVER, *others}
    tool("onnx2mir", "model.onnx", "-o", "out/a.mir")
    assert set(os.listdir("out")) == {"a.mir", *others}


def test_the_cache_drops_what_a_killed_run_left(monkeypatch):
    x = random(3, 512)
    save(
        make_model([make_node("MatMul", "xw", "y")], {"x": x}, constants={"w": random(512, 640)}),
        ".",
    )
    np.save("x.npy", x)
    tool("onnx2mir", "model.onnx")
    monkeypatch.setenv("MIR_CACHE_DIR", "out")
    line = ["mir", "run", "model.mir", "-i", "x=x.npy"]
    kill = f"?rename,?renameat,renameat2:{KILL}"
    assert run_with_faults([NO_UNNAMED_FILES, kill], *line).returncode == KILLED
    assert {path.suffix for path in Path("out").iterdir()} == {".tmp"}
    tool(*line)
    assert {path.suffix for path in Path("out").iterdir()} == {".mircache"}
