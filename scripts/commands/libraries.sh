# shellcheck shell=bash
# Runs programs of popular libraries on onnxruntime and, unedited, on MIR; takes --only and --rounds
install_packages build models libraries $(test_lists scripts/packages)
install_python $(test_lists scripts/requirements)
cmake --preset release >&2
build mir-python
# They pin many packages, and so get an environment of their own.
install_python_in "$PWD/build/venv-libraries" libraries
PYTHONPATH="$BUILD/python" exec build/venv-libraries/bin/python bench/libraries/race_libraries.py \
  "${MIR_MODELS:-$PWD/build/models}/libraries" "$@"
