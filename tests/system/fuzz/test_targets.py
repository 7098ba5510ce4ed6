"""Keeps the fuzz targets working between runs of `./dev fuzz`."""

from onnx.helper import make_node
from onnx_models import make_model, random, save, tool
from seeds import keep_arrays, keep_model


def test_each_target_survives_its_seeds_and_their_beginnings(tmp_path):
    nodes = [make_node("MatMul", "xw", "a"), make_node("Softmax", "a", "y")]
    model = make_model(nodes, {"x": random(2, 9)}, constants={"w": random(9, 9)})
    keep_model(tmp_path, save(model, tmp_path))
    keep_arrays(tmp_path)
    for reader in ("onnx", "binary", "text", "npy"):
        for seed in sorted((tmp_path / reader).iterdir())[:8]:
            content = seed.read_bytes()
            for length in range(1, len(content), 3):
                seed.with_suffix(f".{length}").write_bytes(content[:length])
        files = list((tmp_path / reader).iterdir())
        assert len(tool(f"fuzz-{reader}", *files).stdout.splitlines()) == len(files) > 100
