import pickle

import mir
import numpy as np
import pytest
from onnx_models import run, save
from quantised_models import encoder, tokens


@pytest.mark.parametrize("precision", ["int8", "int4"])
def test_a_session_and_its_copy_quantise_as_the_tools_do(tmp_path, precision):
    path, inputs = save(encoder(), tmp_path), tokens(2, 6)
    session = mir.InferenceSession(path, precision=precision, keep_float=["first"])
    want = run(path, inputs, "--precision", precision, "--keep-float", "first")[0]
    assert not np.array_equal(want, run(path, inputs, "--precision", precision)[0])
    for runner in session, pickle.loads(pickle.dumps(session)):
        np.testing.assert_array_equal(runner.run(["y"], inputs)[0], want)


def test_an_unknown_layer_is_refused(tmp_path):
    with pytest.raises(mir.Error, match="'third'"):
        mir.InferenceSession(save(encoder(), tmp_path), precision="int8", keep_float=["third"])
