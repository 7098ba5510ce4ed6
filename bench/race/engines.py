"""The contenders. Each offers one or more forms of a model, of which the race takes the fastest."""

import functools
import os
from pathlib import Path
from typing import Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"

import mir
import onnxruntime
import openvino
from onnxruntime.transformers.optimizer import optimize_model
from turns import Forms, Run
from workloads import Workload

VERSIONS = {"onnxruntime": onnxruntime.__version__, "OpenVINO": openvino.__version__.split("-")[0]}


@functools.lru_cache(maxsize=1)
def mir_session(model: Path, threads: int, precision: str) -> Any:
    return mir.InferenceSession(model, threads=threads, precision=precision)


def mir_forms(workload: Workload, threads: int, precision: str) -> Forms:
    session = mir_session(workload.model, threads, precision)
    return {"dynamic": lambda: session.run(None, workload.feeds)[0]}


@functools.lru_cache(maxsize=2)
def onnxruntime_session(model: Path, threads: int) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(model, options)


def onnxruntime_forms(workload: Workload, threads: int, folder: Path) -> Forms:
    models = {"as exported": workload.model}
    if workload.architecture:
        kind = "int8" if workload.original else "f32"
        optimised = folder / f"{workload.name.split()[0]}-{kind}-onnxruntime.onnx"
        if not optimised.exists():
            result = optimize_model(str(workload.model), *workload.architecture)
            result.save_model_to_file(str(optimised))
        models["transformer-optimised"] = optimised

    def form(session: Any) -> Run:
        return lambda: session.run(None, workload.feeds)[0]

    return {name: form(onnxruntime_session(model, threads)) for name, model in models.items()}


def openvino_forms(workload: Workload, threads: int, precision: str) -> Forms:
    core = openvino.Core()
    settings = {
        "INFERENCE_NUM_THREADS": threads,
        "INFERENCE_PRECISION_HINT": precision,
        "PERFORMANCE_HINT": "LATENCY",
    }

    def form(is_static: bool) -> Run:
        model = core.read_model(workload.model)
        if is_static:
            model.reshape({name: list(array.shape) for name, array in workload.feeds.items()})
        request = core.compile_model(model, "CPU", settings).create_infer_request()
        return lambda: request.infer(workload.feeds, share_inputs=True, share_outputs=True)[0]

    return {"static": form(True), "dynamic": form(False)}


def has_bf16_instructions() -> bool:
    return "BF16" in openvino.Core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")
