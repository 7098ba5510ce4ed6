import json
from html.parser import HTMLParser

import pytest
from onnx.helper import make_node
from onnx_models import make_model, random, save, tool

HOSTILE = "<script>alert('&\")</script>"


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("profile")
    nodes = [
        make_node("MatMul", ["x", "w"], ["p"], "/net/layer.0/fc/MatMul"),
        make_node("Relu", ["p"], ["r"], "/net/layer.0/Relu"),
        make_node("MatMul", ["r", "w"], ["q"], "/net/layer.1/fc/MatMul"),
        make_node("Mul", ["q", "two"], ["y"], HOSTILE),
        make_node("Unsqueeze", ["y", "first"], ["steps"]),
        make_node("RNN", ["steps", "wx", "wh"], ["z"], "/rnn/RNN", hidden_size=2),
    ]
    constants = {"w": random(32, 32), "two": random()[()] + 2, "first": [1]}
    constants |= {"wx": random(1, 2, 32), "wh": random(1, 2, 2)}
    model = make_model(
        nodes, {"x": random(8, 32)}, ["z", "q", "y"], constants, shapes={"x": ["n", 32]}
    )
    flags = [
        "--dim",
        "n=8",
        "--seconds",
        0,
        "--html",
        folder / "page.html",
        "--trace",
        folder / "trace.json",
    ]
    report = tool("mir", "profile", save(model, folder), *flags, "--json").stdout
    (folder / "report.json").write_text(report)
    return folder


def test_work_is_counted_by_kernel_and_by_layer(folder):
    report = json.loads((folder / "report.json").read_text())
    first = report["kernels"][0]
    assert first["sources"] == ["/net/layer.0/fc/MatMul", "/net/layer.0/Relu"]
    assert first["flops"] == 8 * 32 * (2 * 32 + 1)
    assert first["bytes"] == 4 * (2 * 8 * 32 + 32 * 32)
    assert first["gflops"] == pytest.approx(first["flops"] / first["ms"] / 1e6)
    assert first["percent_of_limit"] >= 99.9 * first["gflops"] / report["peak_gflops"] > 0
    assert [layer["layer"] for layer in report["layers"]][:2] == ["/net/layer.0", "/net/layer.1"]
    assert max(kernel["launches"] for kernel in report["kernels"]) == 8
    totals = [sum(row["ms"] for row in report[table]) for table in ("kernels", "kinds", "layers")]
    assert totals == pytest.approx([totals[0]] * 3)
    assert "slowest kernels" in tool("mir", "profile", folder / "model.onnx", "--seconds", 0).stdout


def test_the_slices_of_a_track_nest(folder):
    events = json.loads((folder / "trace.json").read_text())["traceEvents"]
    slices = [event for event in events if event["ph"] == "X"]
    assert {"FullyConnected", "Scan", "/net/layer.1"} <= {event["name"] for event in slices}
    for a in slices:
        for b in slices:
            if a["tid"] == b["tid"] and a["ts"] < b["ts"] < a["ts"] + a["dur"]:
                assert b["ts"] + b["dur"] <= a["ts"] + a["dur"]


def test_the_page_stands_alone_and_names_stay_text(folder):
    page = Page((folder / "page.html").read_text())
    tags = [tag for tag, _ in page.tags]
    assert "circle" in tags and "script" not in tags and "link" not in tags
    assert all("src" not in given and given.get("href", "#")[0] == "#" for _, given in page.tags)
    assert HOSTILE in page.text
    assert "is also the output 'q'" in page.text and "fuse-epilogue" in page.text
