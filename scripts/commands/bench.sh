# shellcheck shell=bash
# Races onnxruntime and OpenVINO on published models (--help lists the choices); `gemm` races OpenBLAS, `decoders` llama.cpp, `padding` CTranslate2, and `accuracy` measures int8 and int4
if [[ ${1:-} == gemm ]]; then
  build bench-gemm
  # A preset kernel would hold OpenBLAS back.
  exec env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE "$BUILD/bin/bench-gemm"
fi

folder=${MIR_MODELS:-$PWD/build/models}
install_packages build $(test_lists scripts/packages)
install_python bench models race $(test_lists scripts/requirements)
cmake --preset release >&2
build mir-python bench-limits
if [[ ${1:-} == decoders ]]; then
  # The builder of the ONNX files needs a newer onnx-ir than PyTorch's exporter takes.
  venv=$PWD/build/venv-decoders
  install_python_in "$venv" decoders
  "$venv/bin/python" bench/decoders/prepare.py "$folder/decoders"
  PYTHONPATH="$BUILD/python" exec "$venv/bin/python" bench/decoders/race_decoders.py "$folder/decoders" "${@:2}"
fi
race_padding() {
  "$VENV/bin/python" bench/export_models.py "$folder" --model minilm
  PYTHONPATH="$BUILD/python:bench" "$VENV/bin/python" bench/race/padding.py "$folder" "$@"
}
if [[ ${1:-} == padding ]]; then
  race_padding "${@:2}"
  exit
fi
if [[ ${1:-} == accuracy ]]; then
  "$VENV/bin/python" bench/export_models.py "$folder" --exporter torchscript \
    --model={minilm,e5-small,mpnet-base,bert-base,sst-2,vit-base,resnet-50,smollm2}
  PYTHONPATH="$BUILD/python" exec "$VENV/bin/python" bench/accuracy.py "$folder" "${@:2}"
fi
"$VENV/bin/python" bench/export_models.py "$folder" --exporter torchscript \
  --model bert-base --model distilgpt2 --model vit-base --model resnet-50
status=0
PYTHONPATH="$BUILD/python" "$VENV/bin/python" bench/race/race.py "$folder" "$BUILD/bin/bench-limits" "$@" ||
  status=$?
if (($# == 0)); then
  race_padding
  "$VENV/bin/python" bench/race/chart.py "$folder" "$folder/race.svg"
  echo "The chart is $folder/race.svg"
fi
exit "$status"
