# shellcheck shell=bash
# Exports published models with PyTorch into FOLDER (build/models; 10 GB) and checks them against it
folder=$(cd "$MIR_CALLER_DIR" && realpath -m "${1:-$BUILD/../models}")
install_packages build models $(test_lists scripts/packages)
install_python bench models $(test_lists scripts/requirements)
cmake --preset release >&2
build mir-tool mir-python bench-binding
"$VENV/bin/python" bench/export_models.py "$folder"
PYTHONPATH="$BUILD/python" "$VENV/bin/python" bench/greedy_tokens.py "$folder"/distilgpt2-*/model.onnx
"$BUILD/bin/bench-binding" "$folder/distilgpt2-torchscript"
PYTHONPATH="$BUILD/python" "$VENV/bin/python" bench/check_models.py "$folder" "$BUILD/bin/mir"
