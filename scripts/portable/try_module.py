"""Run a model through an installed module, and compare its CPU backend with its interpreter."""

import sys

import mir
import numpy as np

cpu, reference = (mir.InferenceSession(sys.argv[1], name) for name in ("cpu", "interpreter"))
feed = {
    x.name: np.ones([n if isinstance(n, int) else 3 for n in x.shape], int).tolist()
    for x in cpu.get_inputs()
}
for got, want in zip(cpu.run(None, feed), reference.run(None, feed), strict=True):
    np.testing.assert_allclose(got, want, rtol=1e-3, atol=1e-4)
    print(mir.__file__, "gives", got.dtype, got.shape)
