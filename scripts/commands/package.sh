# shellcheck shell=bash
# Builds a wheel into build/dist, and tries it, pip's git install and FetchContent on HEAD (slow)
install_packages build python test-embed
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export MIR_CACHE_DIR="$scratch/cache" CMAKE_BUILD_PARALLEL_LEVEL="${MIR_JOBS:-$(nproc)}"
repository="file://$PWD"
commit=$(git rev-parse HEAD)
model=$(cd "$MIR_CALLER_DIR" && realpath "${1:-$OLDPWD/tests/released/0.1.0/files/version-1.mir}")

# Installs $2 into the new environment $1, and runs the model with its module and its commands.
try_install() {
  python3 -m venv "$scratch/$1"
  "$scratch/$1/bin/pip" install -q "$2"
  "$scratch/$1/bin/onnx2mir" "$model" -o "$scratch/model.mir"
  "$scratch/$1/bin/mir" bench "$scratch/model.mir" --seconds 0
  "$scratch/$1/bin/python" -I - "$model" <<'PYTHON'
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
PYTHON
}

try_install from-git "git+$repository@$commit"
rm -rf build/dist
"$scratch/from-git/bin/pip" wheel -q --no-deps --wheel-dir build/dist .
try_install from-wheel build/dist/*.whl

cmake -G Ninja -S examples/extend -B "$scratch/fetched" -DMIR_GIT_URL="$repository" \
  -DMIR_GIT_TAG="$commit" >&2
cmake --build "$scratch/fetched" --target add_backend >&2
"$scratch/fetched/add_backend"
ls build/dist/*.whl
