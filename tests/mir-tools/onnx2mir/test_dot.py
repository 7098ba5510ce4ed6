import subprocess
from xml.etree import ElementTree

from onnx import helper
from onnx_models import make_model, random, save, tool

SVG = "{http://www.w3.org/2000/svg}"


def drawn(path, *flags):
    """The lines of text in each box and cluster, once Graphviz has laid the drawing out."""
    source = tool("onnx2mir", path, "--emit", "dot", *flags).stdout
    done = subprocess.run(
        ["dot", "-Tsvg"], input=source, capture_output=True, text=True, check=True
    )
    groups = list(ElementTree.fromstring(done.stdout).iter(SVG + "g"))
    return [
        [[text.text for text in g.iter(SVG + "text")] for g in groups if g.get("class") == kind]
        for kind in ("node", "cluster")
    ]


def test_shows_work_by_layer_and_folds_the_rest_in(tmp_path):
    nodes = [
        helper.make_node("Transpose", ["x"], ["t"], "/net/layer.7/Transpose"),
        helper.make_node("MatMul", ["t", "w"], ["p"], "/net/layer.7/MatMul"),
        helper.make_node("Relu", ["p"], ["y"], "/net/layer.7/Relu"),
    ]
    path = save(make_model(nodes, {"x": random(4, 2)}, constants={"w": random(4, 3)}), tmp_path)
    assert len(drawn(path, "-O0")[0]) == 4
    boxes, clusters = drawn(path)
    assert ["FullyConnected", "perm_a: [1, 0]", "epilogue: Relu", "constant f32[4, 3]"] in boxes
    assert len(boxes) == 3 and clusters == [["net.layer.7"]]


def test_names_stay_text(tmp_path):
    name = 'a"];<b>&lt;\\N\n'
    nodes = [helper.make_node("Relu", [name], ["y"], name)]
    boxes, _ = drawn(save(make_model(nodes, {name: random(2)}), tmp_path))
    assert len(boxes) == 3 and any(box[0].startswith('a"];<b>&lt;\\\\N') for box in boxes)
