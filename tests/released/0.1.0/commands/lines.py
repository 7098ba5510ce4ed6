"""Command lines: their flags, exit codes, files and JSON keys. Their prose may change."""

import json
import os
import shlex
import shutil
import subprocess
import unittest
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import onnx
from numpy.testing import assert_array_equal

DONE, COMPARISON_FAILED, REFUSED = 0, 1, 2
NUMBER = (int, float)
AFFINE = "models/affine.onnx"
ENCODER = "goldens/encoder/model.onnx"
X = np.float32([[1, 2, 3], [4, 1, 0]])
PRODUCT = X @ np.float32([[1, -2], [3, 4], [-5, 6]])
Y = np.maximum(PRODUCT + np.float32([0.5, -1]), 0)

COMMON_FLAGS = "--backend cpu --threads 1 --precision f32 --dim batch=2 --explain"
COMMON_FLAGS += " --disable-pass fuse-epilogue"
WAYS_TO_RUN = ["", "-O0", "--backend interpreter", "--backend interpreter -O0"]
PASSES = """fold-constants expand-weights fold-shapes merge-constants merge-common-subexpressions
    remove-identity merge-views sink-broadcast expand-power recognise-gelu recognise-silu
    recognise-norm recognise-rotary fold-scale-after-product fold-scale-before-product
    fold-transpose-before-product fold-transpose-after-product hoist-reshape-above-product
    sink-squeeze-below-elementwise fold-pad-into-conv fold-batch-norm-into-conv fuse-elementwise
    fuse-epilogue fuse-attention group-queries merge-projections"""


def read_proto(path):
    return onnx.numpy_helper.to_array(onnx.load_tensor(str(path)))


def read_json(path):
    return json.loads(Path(path).read_text())


class CommandTest(unittest.TestCase):
    """Each test has an empty folder, `self.out`, with x.npy beside it."""

    def setUp(self):
        folder = Path("lines", self.id())
        shutil.rmtree(folder, ignore_errors=True)
        self.out = folder / "out"
        self.out.mkdir(parents=True)
        self.x = folder / "x.npy"
        np.save(self.x, X)

    def shell(self, line, status=DONE, **variables):
        done = subprocess.run(shlex.split(line), capture_output=True, env=os.environ | variables)
        self.assertEqual(done.returncode, status, f"{line}\n{done.stdout!r}\n{done.stderr!r}")
        if status == REFUSED:
            self.assertTrue(done.stderr, line)
        return done

    def json_of(self, line, status=DONE):
        return json.loads(self.shell(line, status).stdout)

    def assert_keys(self, entry, **types):
        """A later release may add more."""
        for key, kind in types.items():
            self.assertIsInstance(entry[key], kind, key)

    def assert_affine(self, arguments, **variables):
        self.shell(f"mir run {arguments} --outputs {self.out}", **variables)
        assert_array_equal(np.load(self.out / "y.npy"), Y, strict=True)
        (self.out / "y.npy").unlink()

    def assert_passes(self, model, golden, flags=""):
        """Judges a model by the data of one of the released goldens."""
        theirs = self.out / "theirs"
        shutil.rmtree(theirs, ignore_errors=True)
        inputs = f"goldens/{golden}/test_data_set_0"
        self.shell(f"mir run {model} --inputs {inputs} --outputs {theirs} --format pb {flags}")
        self.shell(f"mir test goldens/{golden} --outputs {theirs}")


class ReleasedFiles(CommandTest):
    def test_goldens(self):
        for flags in WAYS_TO_RUN:
            self.shell(f"mir test goldens {flags}")

    def test_a_golden_with_every_operation(self):
        self.shell(f"tar -xf archives/version-1-golden.tar.gz -C {self.out}")
        for flags in WAYS_TO_RUN:
            self.shell(f"mir test {self.out} {flags}")

    def test_quantised_goldens_are_right_to_within_a_step(self):
        for flags in WAYS_TO_RUN:
            self.shell(f"mir test quantised --rtol 0 --atol 0.051 {flags}")

    def test_binary_and_text_files(self):
        self.assert_affine(f"files/affine.mir -i x={self.x}")
        self.assert_affine(f"files/affine.txt -i x={self.x}")
        files = {
            "containers": ["containers.mir", "containers.txt"],
            "control": ["control.mir", "control.txt"],
            "convnet": ["convnet.mir"],
            "decoder": ["decoder.mir"],
            "encoder": ["encoder.mir", "encoder.txt", "encoder-O0.mir", "encoder-batch-2.mir"],
            "external": ["external.mir", "external-expanded.mir"],
        }
        for golden, names in files.items():
            for name in names:
                self.assert_passes(f"files/{name}", golden)
                self.assert_passes(f"files/{name}", golden, "--backend interpreter -O0")

    def test_a_released_file_converts_again(self):
        self.shell(f"tar -xf archives/version-1-golden.tar.gz -C {self.out}")
        self.shell(f"onnx2mir {self.out}/model.mir -o {self.out}/model.txt")
        self.shell(f"onnx2mir {self.out}/model.txt -o {self.out}/model.mir")
        self.shell(f"mir test {self.out}")


class Mir(CommandTest):
    def test_help_and_version(self):
        for tool in ("mir", "onnx2mir"):
            self.assertRegex(self.shell(f"{tool} --version").stdout, rb"\d+\.\d+")
            self.assertTrue(self.shell(f"{tool} --help").stdout)
        self.assertTrue(self.shell("mir run -h").stdout)

    def test_the_common_flags_go_with_each_command(self):
        for command in ("info", "plan", "verify", "bench --seconds 0", f"run -i x={self.x}"):
            self.shell(f"mir {command} {AFFINE} {COMMON_FLAGS}")
            self.shell(f"mir {command} {AFFINE} -O0 --backend interpreter")
        self.shell(f"mir test goldens/external {COMMON_FLAGS}")

    def test_each_pass_can_be_disabled(self):
        flags = " ".join(f"--disable-pass {name}" for name in PASSES.split())
        self.assert_passes(ENCODER, "encoder", flags)

    def test_explain_names_nodes(self):
        self.assertIn(b"make_", self.shell(f"mir plan {ENCODER} --explain").stderr)

    def test_variables(self):
        arguments = f"files/affine.mir -i x={self.x}"
        self.assert_affine(arguments, MIR_CACHE_DIR="", MIR_MEMORY_MIB="1024")
        self.assert_affine(arguments, MIR_CACHE_DIR=f"{self.out}/cache", MIR_CACHE_MIB="1")
        for cap in ("portable", "avx2", "avx512"):
            self.assert_affine(arguments, MIR_CPU_ISA=cap)

    def test_info(self):
        info = self.json_of("mir info files/encoder.mir --dim batch=3 --json")
        self.assert_keys(info, operations=dict, weight_bytes=int)
        self.assertEqual(info["unsupported"], [])
        rows = [(x["name"], x["type"], x["shape"]) for x in info["inputs"] + info["outputs"]]
        want = [
            ("ids", "i64", [3, "sequence"]),
            ("mask", "i64", [3, "sequence"]),
            ("hidden", "f32", [3, "sequence", 16]),
            ("pooled", "f32", [3, 16]),
        ]
        self.assertEqual(rows, want)

    def test_info_lists_what_is_unsupported(self):
        (entry,) = self.json_of("mir info models/custom.onnx --json", REFUSED)["unsupported"]
        self.assertIn("SoftCap", entry["operator"])
        self.assertIn("make_y", entry["first_node"])
        self.assertEqual(entry["count"], 1)

    def test_run_reads_each_kind_of_input(self):
        folder = self.x.parent
        np.savez(folder / "feed.npz", x=X)
        (folder / "protos").mkdir()
        onnx.save_tensor(onnx.numpy_helper.from_array(X, "x"), str(folder / "protos/input_0.pb"))
        self.assert_affine(f"{AFFINE} -i x={self.x} --format npy")
        self.assert_affine(f"{AFFINE} --input x={folder}/protos/input_0.pb")
        self.assert_affine(f"{AFFINE} --inputs {folder}")
        self.assert_affine(f"{AFFINE} --inputs {folder}/protos")
        # bfloat16 holds these small numbers exactly.
        self.assert_affine(f"{AFFINE} --inputs {folder}/feed.npz --precision bf16")

    def test_run_dumps_a_tensor(self):
        line = f"mir run {AFFINE} -i x={self.x} --dump product --outputs {self.out}"
        self.shell(line)
        self.shell(f"{line} --format pb")
        assert_array_equal(np.load(self.out / "product.npy"), PRODUCT)
        assert_array_equal(read_proto(self.out / "dump_0.pb"), PRODUCT)
        assert_array_equal(read_proto(self.out / "output_0.pb"), Y)

    def test_run_escapes_names_and_widens_what_numpy_lacks(self):
        model = self.out / "model.txt"
        model.write_text('mir 1\ninput %x: f32[2, 3]\n%y = Cast %x {to = bf16}\noutput "/y" = %y\n')
        self.shell(f"mir run {model} -i x={self.x} --outputs {self.out}")
        assert_array_equal(np.load(self.out / "%2Fy.npy"), X, strict=True)

    def test_mistakes_are_refused(self):
        np.save(self.out / "double.npy", X.astype(np.float64))
        (self.out / "cut.mir").write_bytes(Path("files/affine.mir").read_bytes()[:-1])
        self.shell(f"mir run {AFFINE} -i x={self.out}/double.npy", REFUSED)
        self.shell(f"mir run {AFFINE}", REFUSED)
        self.shell(f"mir info {self.out}/cut.mir", REFUSED)
        self.shell("mir info models/absent.onnx", REFUSED)
        self.shell(f"mir info {AFFINE} --no-such-flag", REFUSED)

    def test_plan(self):
        plan = self.json_of(f"mir plan {AFFINE} --dim batch=2 --json")
        self.assertEqual(plan["backend"], "cpu")
        self.assert_keys(plan, arena_bytes=int)
        for kernel in plan["kernels"]:
            self.assert_keys(kernel, kind=str, sources=list, fallback=bool, result=str, depth=int)
        self.assertIn(
            "make_product", [name for each in plan["kernels"] for name in each["sources"]]
        )

    def test_golden(self):
        self.shell(f"mir golden {AFFINE} -o {self.out} -i x={self.x} --per-node")
        assert_array_equal(read_proto(self.out / "test_data_set_0/input_0.pb"), X)
        assert_array_equal(read_proto(self.out / "test_data_set_0/output_0.pb"), Y)
        self.assertEqual((self.out / "model.onnx").read_bytes(), Path(AFFINE).read_bytes())
        self.assertEqual(len(list(self.out.glob("nodes/*/model.onnx"))), 3)
        self.assert_keys(read_json(self.out / "data.json"), rtol=NUMBER, atol=NUMBER)
        self.shell(f"mir test {self.out}")

    def test_golden_gives_each_output_a_tolerance(self):
        self.shell(f"mir golden {ENCODER} -o {self.out} --inputs goldens/encoder/test_data_set_0")
        outputs = read_json(self.out / "data.json")["outputs"]
        self.assertEqual([each["name"] for each in outputs], ["hidden", "pooled"])
        self.assert_keys(outputs[1], rtol=NUMBER, atol=NUMBER)

    def test_golden_makes_inputs(self):
        for precision in ("f32", "bf16", "f16", "tf32"):
            flags = f"--seed 7 --dim batch=5 --precision {precision}"
            self.shell(f"mir golden files/affine.mir --output {self.out} {flags}")
            self.assertEqual(read_proto(self.out / "test_data_set_0/input_0.pb").shape, (5, 3))
        self.assertTrue((self.out / "model.mir").exists())
        self.shell(f"mir test {self.out}")

    def test_test(self):
        self.shell(f"mir test goldens/encoder goldens/convnet -v --junit {self.out}/passed.xml")
        passed = ElementTree.parse(self.out / "passed.xml")
        self.assertEqual(len(passed.findall(".//testcase")), 2)
        self.assertIsNone(passed.find(".//failure"))

        right = read_proto("goldens/external/test_data_set_0/output_0.pb")
        np.save(self.out / "y.npy", right * np.float32(1.01))
        line = f"mir test goldens/external --outputs {self.out}"
        self.shell(f"{line} --junit {self.out}/failed.xml", COMPARISON_FAILED)
        self.assertIsNotNone(ElementTree.parse(self.out / "failed.xml").find(".//testcase/failure"))
        self.shell(f"{line} --rtol 0.02 --verbose")
        self.shell(f"{line} --atol 1")

    def test_verify(self):
        self.shell(f"mir verify {ENCODER} --seed 3 -o {self.out}/reproducer")
        self.shell(f"mir verify {AFFINE} -i x={self.x} --reproducer {self.out}/reproducer")
        self.assertFalse((self.out / "reproducer").exists())

    def test_bench(self):
        bench = self.json_of(f"mir bench {AFFINE} --dim batch=4 --seed 1 --seconds 0.01 --json")
        self.assertEqual((bench["backend"], bench["inputs"]), ("cpu", {"x": [4, 3]}))
        self.assert_keys(
            bench, runs=int, peak_memory_bytes=int, load_ms=NUMBER, first_run_ms=NUMBER
        )
        self.assert_keys(bench, min_ms=NUMBER, median_ms=NUMBER, p90_ms=NUMBER)

    def test_profile(self):
        flags = (
            f"--seed 1 --seconds 0.01 --top 3 --html {self.out}/a.html --trace {self.out}/a.json"
        )
        profile = self.json_of(f"mir profile {AFFINE} {COMMON_FLAGS} {flags} --json")
        self.assert_keys(profile, runs=int, run_ms=NUMBER, peak_gflops=NUMBER)
        self.assert_keys(profile["bandwidths"][0], bytes=NUMBER, gbps=NUMBER)
        kind, layer, kernel = (profile[key][0] for key in ("kinds", "layers", "kernels"))
        for work in (kind, layer, kernel):
            self.assert_keys(work, launches=int, ms=NUMBER, flops=NUMBER, bytes=NUMBER)
            self.assertLessEqual({"gflops", "gbps", "percent_of_limit"}, set(work))
        self.assert_keys(kind, kind=str)
        self.assert_keys(layer, layer=str)
        self.assert_keys(kernel, kind=str, layer=str, result=str, sources=list, fallback=bool)
        self.assertIn("make_product", (self.out / "a.html").read_text())
        self.assertIn("X", [event["ph"] for event in read_json(self.out / "a.json")["traceEvents"]])

    def test_ops_lists_all_that_it_did(self):
        then = read_json("commands/operators.json")
        now = self.json_of("mir ops --json")
        self.assertGreaterEqual(now["newest_opset"], then["newest_opset"])
        self.assertLessEqual(set(then["types"]), set(now["types"]))
        since = {(row["domain"], row["name"]): row["since"] for row in now["operators"]}
        for row in then["operators"]:
            self.assertLessEqual(since[row["domain"], row["name"]], row["since"], row)
        self.assertIn(b"MatMul", self.shell("mir ops").stdout)


class Onnx2mir(CommandTest):
    def test_the_output_lies_beside_the_model(self):
        model = shutil.copy(AFFINE, self.out)
        self.shell(f"onnx2mir {model}")
        self.shell(f"onnx2mir {model} --emit onnx")
        self.assertTrue((self.out / "affine.mir").read_bytes().startswith(b"\x89MIR\r\n\x1a\n"))
        self.assert_affine(f"{self.out}/affine.mir -i x={self.x}")
        self.assert_affine(f"{self.out}/affine.opt.onnx -i x={self.x}")
        metadata = onnx.load(self.out / "affine.opt.onnx").metadata_props
        self.assertIn(("licence", "MIT"), [(each.key, each.value) for each in metadata])

    def test_the_extension_chooses_the_form(self):
        for name in ("a.txt", "a.onnx", "a.other", "a.dot", "a.gv"):
            self.shell(f"onnx2mir {ENCODER} -o {self.out}/{name}")
        self.assertTrue((self.out / "a.txt").read_text().startswith("mir "))
        onnx.checker.check_model(str(self.out / "a.onnx"))
        for name in ("a.txt", "a.onnx", "a.other"):
            self.assert_passes(self.out / name, "encoder")
        for name in ("a.dot", "a.gv"):
            self.assertIn("digraph", (self.out / name).read_text())

    def test_standard_output(self):
        for flags in ("--emit text", "--emit mir -o -", "--emit onnx -o -"):
            (self.out / "piped").write_bytes(self.shell(f"onnx2mir {AFFINE} {flags}").stdout)
            self.assert_affine(f"{self.out}/piped -i x={self.x}")
        self.assertIn(b"digraph", self.shell(f"onnx2mir {AFFINE} --emit dot").stdout)

    def test_flags(self):
        converted = self.out / "encoder.mir"
        for flags in ("-O0", "--disable-pass fuse-attention --explain", "--expand-weights"):
            self.shell(f"onnx2mir {ENCODER} {flags} --output {converted}")
            self.assert_passes(converted, "encoder")
        for quiet in ("-q", "--quiet"):
            done = self.shell(f"onnx2mir {ENCODER} {quiet} --dim sequence=7 -o {converted}")
            self.assertEqual(done.stdout + done.stderr, b"")
        inputs = self.json_of(f"mir info {converted} --json")["inputs"]
        self.assertEqual(inputs[0]["shape"], ["batch", 7])

    def test_standard_ops(self):
        self.shell(f"onnx2mir files/encoder.mir --standard-ops -o {self.out}/plain.onnx")
        domains = {node.domain for node in onnx.load(self.out / "plain.onnx").graph.node}
        self.assertEqual(domains, {""})
        self.assert_passes(self.out / "plain.onnx", "encoder")

    def test_mistakes_are_refused(self):
        model = shutil.copy(AFFINE, self.out)
        self.shell(f"onnx2mir {model} -o {model}", REFUSED)
        self.shell(f"onnx2mir models/custom.onnx -o {self.out}/custom.mir", REFUSED)
        self.assertEqual(os.listdir(self.out), ["affine.onnx"])


if __name__ == "__main__":
    unittest.main()
