"""A setting is heeded, is known to leave results alone, or draws a warning."""

import pickle
import platform
from contextlib import nullcontext

import mir
import numpy as np
import onnxruntime
import pytest

pytestmark = pytest.mark.filterwarnings("error")

CPU = "CPUExecutionProvider"
PRODUCT = b'mir 1\ninput %x: f32[n]\ninput %gain: f32\n%y = Mul %x, %gain\noutput "y" = %y'
FEED = {"x": np.float32([1, 2]), "gain": np.float32(3)}


def test_tuning_is_accepted_in_silence():
    options, run_options = mir.SessionOptions(), mir.RunOptions()
    options.enable_mem_reuse = False
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    run_options.logid = "request 1"
    run_options.add_run_config_entry("memory.enable_memory_arena_shrinkage", "cpu:0")
    session = mir.InferenceSession(PRODUCT, options, [(CPU, {"use_arena": 0})])
    for each in (run_options, onnxruntime.RunOptions()):
        assert session.run(None, FEED, each)[0].tolist() == [3, 6]
    assert options.get_session_config_entry("session.intra_op.allow_spinning") == "0"
    assert run_options.get_run_config_entry("memory.enable_memory_arena_shrinkage") == "cpu:0"


def test_an_entry_or_a_field_that_is_not_heeded_warns_at_the_callers_line():
    options = mir.SessionOptions()
    options.add_session_config_entry("optimization.enable_gelu_approximation", "1")
    options.precision = "bf16"
    with pytest.warns(UserWarning) as caught:
        mir.InferenceSession(PRODUCT, options)
    assert [(str(each.message), each.filename) for each in caught] == [
        ("MIR ignores SessionOptions.precision", __file__),
        ("MIR ignores the config entry 'optimization.enable_gelu_approximation'", __file__),
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"sess_options": onnxruntime.SessionOptions()}, "initializers, dimension overrides"),
        ({"providers": [(CPU, {"use_tf32": 1})]}, "use_tf32"),
        ({"providers": [CPU], "provider_options": [{"precision": "FP16"}]}, "precision"),
        ({"disabled_optimizers": ["GeluFusion"]}, "disabled_optimizers"),
        ({"provider_options": [{"device_id": 1}]}, "no provider"),
        ({"providers": [CPU], "backend": "interpreter"}, "the providers"),
    ],
)
def test_an_argument_that_is_not_heeded_warns(arguments, message):
    with pytest.warns(UserWarning, match=message):
        mir.InferenceSession(PRODUCT, **arguments)


def test_a_session_tells_the_settings_that_it_heeds():
    given = mir.SessionOptions(intra_op_num_threads=3)
    given.graph_optimization_level = mir.GraphOptimizationLevel.ORT_DISABLE_ALL
    given.add_free_dimension_override_by_name("n", 2)
    session = mir.InferenceSession(PRODUCT, given, disabled_optimizers=[], enable_fallback=0)
    assert session.get_session_options() == given


def test_options_may_override_a_dimension_that_an_onnx_model_lacks(layer):
    options = mir.SessionOptions()
    options.add_free_dimension_override_by_name("batch", 2)
    options.add_free_dimension_override_by_name("sequence", 7)
    assert mir.InferenceSession(layer[0], options).get_inputs()[0].shape == [2, 4]


def test_run_options_that_are_not_heeded_warn():
    session, options = mir.InferenceSession(PRODUCT), mir.RunOptions()
    options.add_run_config_entry("qnn.lora_config", "adapter.txt")
    with pytest.warns(UserWarning, match="lora_config"):
        session.run(None, FEED, options)
    with pytest.warns(UserWarning, match="type dict"):
        session.run(None, FEED, {"terminate": True})


@pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86-64 flushes them")
@pytest.mark.parametrize("runtime", [mir, onnxruntime])
def test_denormals_are_zero_on_every_thread_and_only_in_that_session(runtime):
    options = runtime.SessionOptions()
    options.add_session_config_entry("session.set_denormal_as_zero", "1")
    with nullcontext() if runtime is mir else pytest.warns(UserWarning, match="don't tell"):
        flushing = mir.InferenceSession(PRODUCT, options, 2)
    feed = {"x": np.full(1 << 21, 1e-40, np.float32), "gain": np.float32(1e10)}
    for session in (flushing, pickle.loads(pickle.dumps(flushing))):
        for _ in range(5):
            assert not session.run(None, feed)[0].any()
    exact = feed["x"] * feed["gain"]
    assert exact.all()
    np.testing.assert_array_equal(mir.InferenceSession(PRODUCT).run(None, feed)[0], exact)
