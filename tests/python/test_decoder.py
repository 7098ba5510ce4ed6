import copy

import mir
import numpy as np
import pytest
from onnx_models import random

RUNNING_SUM = b"""mir 1
input %x: f32[batch, new, 2]
input %past_key_values.0: f32[batch, old, 2]
%all = Concat %past_key_values.0, %x {axis = 1}
%sum = Reduce %all {kind = sum, axes = [1]}
output "sum" = %sum
output "present.0" = %all
""".replace(b"%past_key_values.0", b'%"past_key_values.0"')
X = random(3, 100, 2)


def step(decoder, start, end):
    (total,) = decoder.run(None, {"x": X[:, start:end]})
    np.testing.assert_allclose(total, X[:, :end].sum(1, keepdims=True), atol=1e-4)
    assert decoder.length == end


@pytest.mark.parametrize("ties", [None, {"present.0": "past_key_values.0"}])
def test_keeps_its_cache_between_steps(ties):
    decoder = mir.Decoder(RUNNING_SUM, ties=ties)
    assert [each.name for each in decoder.get_inputs() + decoder.get_outputs()] == ["x", "sum"]
    for start, end in [(0, 5), (5, 6), (6, 100)]:
        step(decoder, start, end)
    decoder.rewind(4)
    step(decoder, 4, 7)


def test_a_fresh_decoder_can_take_over_the_caches():
    first = mir.Decoder(RUNNING_SUM)
    step(first, 0, 5)
    second = first.fresh()
    assert second.length == 0
    second.set_caches(first.get_caches())
    step(second, 5, 9)
    step(first, 5, 6)


def test_a_copy_goes_its_own_way():
    first = mir.Decoder(RUNNING_SUM)
    step(first, 0, 5)
    second = copy.copy(first)
    step(first, 5, 9)
    step(second, 5, 6)


def test_refuses_ties_that_the_model_lacks(layer):
    with pytest.raises(mir.Error, match="give `ties`"):
        mir.Decoder(layer[0])
    with pytest.raises(mir.Error, match="nothing"):
        mir.Decoder(RUNNING_SUM, ties={"present.0": "nothing"})
