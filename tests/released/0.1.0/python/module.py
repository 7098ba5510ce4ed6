"""The Python module's public names."""

import copy
import pickle
import unittest
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import mir
import mir.backend
import ml_dtypes
import numpy as np
import onnx
from numpy.testing import assert_allclose, assert_array_equal

AFFINE = "models/affine.onnx"
CPU = "CPUExecutionProvider"
X = np.float32([[1, 2, 3], [4, 1, 0]])
Y = np.maximum(X @ np.float32([[1, -2], [3, 4], [-5, 6]]) + np.float32([0.5, -1]), 0)


def golden_arrays(name, role):
    files = sorted(Path("goldens", name, "test_data_set_0").glob(f"{role}_*.pb"))
    return [onnx.numpy_helper.to_array(onnx.load_tensor(str(file))) for file in files]


def check_affine(session):
    (y,) = session.run(None, {"x": X})
    assert_array_equal(y, Y, strict=True)


def described(arguments):
    return [(each.name, each.type, each.shape) for each in arguments]


class OnlyDLPack:
    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


class Sessions(unittest.TestCase):
    def test_the_public_names_are_exported(self):
        names = """Decoder Error ExecutionMode GraphOptimizationLevel InferenceSession ModelMetadata
            NodeArg RunOptions SessionOptions __version__ get_available_providers get_device
            set_default_logger_severity testing"""
        self.assertLessEqual(set(names.split()), set(mir.__all__))
        self.assertRegex(mir.__version__, r"^\d+\.\d+")
        self.assertTrue(issubclass(mir.Error, RuntimeError))

    def test_a_model_is_a_path_or_bytes_in_any_format(self):
        for path in map(Path, [AFFINE, "files/affine.mir", "files/affine.txt"]):
            contents = path.read_bytes()
            for model in (path, str(path), contents, bytearray(contents), memoryview(contents)):
                check_affine(mir.InferenceSession(model))

    def test_arguments_go_by_position_or_name(self):
        check_affine(mir.InferenceSession(AFFINE, "cpu", 2, "f32"))
        check_affine(mir.InferenceSession(path=AFFINE, backend="interpreter"))
        # bfloat16 holds these small numbers exactly.
        check_affine(mir.InferenceSession(AFFINE, threads=1, precision="bf16"))
        fixed = mir.InferenceSession(AFFINE, dimensions={"batch": 2})
        self.assertEqual(fixed.get_outputs()[0].shape, [2, 2])
        check_affine(fixed)

    def test_released_files_give_the_goldens(self):
        for name in ("encoder", "convnet", "decoder", "control", "external"):
            session = mir.InferenceSession(f"files/{name}.mir")
            names = [each.name for each in session.get_inputs()]
            feed = dict(zip(names, golden_arrays(name, "input"), strict=True))
            wanted = golden_arrays(name, "output")
            for got, want in zip(session.run(None, feed), wanted, strict=True):
                assert_allclose(got, want, rtol=1e-4, atol=1e-4, strict=True)

    def test_outputs_are_chosen_by_name(self):
        session = mir.InferenceSession("goldens/encoder/model.onnx")
        ids, mask = golden_arrays("encoder", "input")
        feed = {"mask": mask, "ids": ids}
        (pooled,) = session.run(output_names=["pooled"], input_feed=feed, run_options=None)
        assert_allclose(pooled, golden_arrays("encoder", "output")[1], atol=1e-4)

    def test_an_input_is_an_array_lists_or_dlpack(self):
        session = mir.InferenceSession(AFFINE)
        for x in (X.tolist(), np.asfortranarray(X), X.astype(">f4"), OnlyDLPack(X)):
            assert_array_equal(session.run(["y"], {"x": x})[0], Y, strict=True)

    def test_element_types_have_numpy_types(self):
        types = {
            "f16": np.float16,
            "f64": np.float64,
            "i8": np.int8,
            "u64": np.uint64,
            "bool": np.bool_,
            "bf16": ml_dtypes.bfloat16,
            "f8e4m3fn": ml_dtypes.float8_e4m3fn,
            "i4": ml_dtypes.int4,
        }
        for name, dtype in types.items():
            text = f"""mir 1
                input %x: {name}[3]
                %wide = Cast %x {{to = f32}}
                output "same" = %x
                output "wide" = %wide"""
            x = np.array([1, 0, 6]).astype(dtype)
            same, wide = mir.InferenceSession(text.encode()).run(None, {"x": x})
            assert_array_equal(same, x, strict=True)
            assert_array_equal(wide, x.astype(np.float32), strict=True)

    def test_a_sequence_is_a_list_and_an_optional_may_be_left_out(self):
        session = mir.InferenceSession("files/containers.mir")
        parts = [np.float32([1]), np.float32([2, 3])]
        longer, has_extra = session.run(None, {"parts": parts, "extra": parts[1]})
        self.assertEqual([each.tolist() for each in longer], [[1], [2, 3], [1, 2, 3]])
        self.assertTrue(has_extra)
        self.assertFalse(session.run(None, {"parts": parts, "extra": None})[1])
        self.assertFalse(session.run(None, {"parts": parts})[1])

    def test_run_into_fills_the_callers_arrays(self):
        session = mir.InferenceSession(AFFINE)
        y = np.full_like(Y, -1)
        session.run_into(outputs={"y": y}, input_feed={"x": X})
        session.release_memory()
        assert_array_equal(y, Y)
        check_affine(session)

    def test_a_session_describes_its_model(self):
        session = mir.InferenceSession(AFFINE)
        self.assertEqual(session.get_inputs(), [mir.NodeArg("x", "tensor(float)", ["batch", 3])])
        self.assertEqual(described(session.get_outputs()), [("y", "tensor(float)", ["batch", 2])])
        self.assertEqual(session.get_overridable_initializers(), [])

        metadata = session.get_modelmeta()
        self.assertIsInstance(metadata, mir.ModelMetadata)
        self.assertEqual((metadata.producer_name, metadata.graph_name), ("a producer", "affine"))
        self.assertEqual((metadata.domain, metadata.version), ("com.example", 7))
        self.assertEqual(metadata.description, "y = relu(x w + b)")
        self.assertEqual(metadata.custom_metadata_map, {"licence": "MIT"})

    def test_threads_and_pickles_share_a_session(self):
        session = mir.InferenceSession(AFFINE)
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(check_affine, [session] * 8))
        check_affine(pickle.loads(pickle.dumps(session)))

    def test_mistakes_raise(self):
        session = mir.InferenceSession(AFFINE)
        self.assertRaises(ValueError, session.run, None, {})
        self.assertRaises(mir.Error, session.run, None, {"x": X.astype(np.float64)})
        self.assertRaises(mir.Error, session.run, None, {"x": X[:, :2]})
        self.assertRaises(mir.Error, session.run, ["absent"], {"x": X})
        self.assertRaises(mir.Error, mir.InferenceSession, "models/absent.onnx")
        self.assertRaises(mir.Error, mir.InferenceSession, "models/custom.onnx")


class InPlaceOfOnnxruntime(unittest.TestCase):
    def test_session_options(self):
        options = mir.SessionOptions(
            intra_op_num_threads=1,
            inter_op_num_threads=1,
            execution_mode=mir.ExecutionMode.ORT_PARALLEL,
            enable_cpu_mem_arena=False,
            enable_mem_pattern=False,
            log_severity_level=3,
        )
        options.execution_mode = mir.ExecutionMode.ORT_SEQUENTIAL
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.add_free_dimension_override_by_name("batch", 2)
        for level in (
            "DISABLE_ALL",
            "ENABLE_BASIC",
            "ENABLE_EXTENDED",
            "ENABLE_LAYOUT",
            "ENABLE_ALL",
        ):
            options.graph_optimization_level = getattr(mir.GraphOptimizationLevel, f"ORT_{level}")
            session = mir.InferenceSession(AFFINE, options, [CPU], [{}])
            self.assertEqual(session.get_inputs()[0].shape, [2, 3])
            check_affine(session)

    def test_run_options(self):
        mir.set_default_logger_severity(3)
        options = mir.RunOptions(log_severity_level=3)
        assert_array_equal(mir.InferenceSession(AFFINE).run(None, {"x": X}, options)[0], Y)

    def test_providers(self):
        self.assertIn(CPU, mir.get_available_providers())
        self.assertIn(mir.get_device(), ("CPU", "GPU"))
        session = mir.InferenceSession(
            path_or_bytes=AFFINE,
            sess_options=mir.SessionOptions(),
            providers=[CPU],
            provider_options=[{}],
        )
        self.assertEqual(session.get_providers(), [CPU])
        self.assertIn(CPU, session.get_provider_options())
        session.set_providers(providers=[(CPU, {})])
        check_affine(session)

    def test_a_provider_that_cannot_run_is_skipped(self):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            session = mir.InferenceSession(AFFINE, providers=["NoSuchExecutionProvider", CPU])
        self.assertEqual(session.get_providers(), [CPU])
        check_affine(session)


class Decoding(unittest.TestCase):
    TOKENS = np.float32([[0.5, -1], [0.25, 0.75], [-0.5, 0.125], [1, 0.5]])

    def check_token(self, decoder, position):
        """A token's query is itself, its key twice that, and its value one more."""
        seen = self.TOKENS[: position + 1]
        weights = np.exp(2 * seen @ seen[-1])
        (y,) = decoder.run(["y"], {"x": seen[None, -1:]})
        assert_allclose(y[0, 0], weights @ (seen + 1) / weights.sum(), atol=1e-4)
        self.assertEqual(decoder.length, position + 1)

    def test_caches_are_tied_by_name(self):
        decoder = mir.Decoder("goldens/decoder/model.onnx")
        inputs = [("x", "tensor(float)", ["batch", "new", 2])]
        self.assertEqual(described(decoder.get_inputs()), inputs)
        self.assertEqual([each.name for each in decoder.get_outputs()], ["y"])
        for position in range(4):
            self.check_token(decoder, position)
        decoder.rewind(length=2)
        self.check_token(decoder, 2)
        decoder.rewind()
        self.check_token(decoder, 0)

    def test_conversations_branch(self):
        ties = {"present_key": "past_key", "present_value": "past_value"}
        decoder = mir.Decoder(
            path="files/decoder.mir", ties=ties, backend="cpu", threads=1, precision="f32"
        )
        decoder.run(output_names=None, input_feed={"x": self.TOKENS[None, :3]})
        caches = decoder.get_caches()
        assert_allclose(caches["past_key"], 2 * self.TOKENS[None, :3])

        other = decoder.fresh()
        self.assertEqual(other.length, 0)
        other.set_caches(caches)
        for each in (other, copy.copy(decoder), decoder):
            self.check_token(each, 3)


class OnnxBackend(unittest.TestCase):
    def test_models(self):
        model = onnx.load(AFFINE)
        self.assertTrue(mir.backend.supports_device("CPU"))
        self.assertTrue(mir.backend.is_compatible(model))
        prepared = mir.backend.prepare(model, "CPU", backend="interpreter")
        self.assertIsInstance(prepared, mir.backend.PreparedModel)
        check_affine(prepared.session)
        assert_array_equal(prepared.run({"x": X})["y"], Y)
        assert_array_equal(mir.backend.run_model(model, [X])[0], Y)
        assert_array_equal(mir.backend.run(model, X)[0], Y)
        assert_array_equal(mir.backend.Backend.prepare(AFFINE).run([X])[0], Y)

    def test_a_node(self):
        node = onnx.helper.make_node("Sub", ["a", "b"], ["c"])
        assert_array_equal(mir.backend.run_node(node, [X, 3 * X], opset_version=14)[0], -2 * X)


class Testing(unittest.TestCase):
    def test_comparisons(self):
        want = np.float32([[1, 2], [4, 8]])
        got = np.float32([[1, 2], [5, 8]])
        comparison = mir.testing.compare(got, want)
        self.assertIsInstance(comparison, mir.testing.Comparison)
        self.assertFalse(comparison or comparison.agrees)
        self.assertEqual((comparison.elements, comparison.failures), (4, 1))
        self.assertEqual(tuple(comparison.position), (1, 0))
        self.assertEqual((comparison.absolute, comparison.relative), (1, 0.25))
        self.assertGreater(comparison.ulps, 1)
        self.assertTrue(comparison.report)
        self.assertTrue(mir.testing.compare(got, want, 0.3, 0))
        mir.testing.assert_agrees(got=got, want=want, rtol=0, atol=1.5)
        self.assertRaises(AssertionError, mir.testing.assert_agrees, got, want)

    def test_released_goldens_pass(self):
        cases = mir.testing.find_cases("goldens")
        self.assertEqual(len(cases), 11)
        self.assertIn(Path("goldens/encoder"), cases)
        for case in cases:
            mir.testing.assert_passes(case)

    def test_any_runtime_is_judged(self):
        def right(model, feed):
            return mir.InferenceSession(model, "interpreter").run(None, feed)

        def wrong(model, feed):
            return [each + 1 for each in right(model, feed)]

        runner: mir.testing.Runner = right
        self.assertIn("Runner", mir.testing.__all__)
        mir.testing.assert_passes(folder="goldens/affine", run=runner)
        self.assertRaises(AssertionError, mir.testing.assert_passes, "goldens/affine", wrong)


if __name__ == "__main__":
    unittest.main()
