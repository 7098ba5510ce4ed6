"""ONNX's own node tests, from the onnx package.

The lists beside this file name the cases that fall short. No other case may, so they only shrink.
"""

import json
import warnings

import numpy as np
import onnx
import pytest
from official import RANDOM, SUITES, differences, listed, unexpected, verdicts
from onnx import numpy_helper
from onnx.backend.test.loader import load_model_tests
from survey import needs_fallback, run_cases


def serialized(value, declared):
    if declared.type.HasField("sequence_type"):
        value = numpy_helper.from_list(value)
    elif declared.type.HasField("optional_type"):
        value = numpy_helper.from_optional(value)
    elif not isinstance(value, onnx.TensorProto):
        value = numpy_helper.from_array(np.asarray(value))
    return value.SerializeToString()


def write_case(case, folder):
    for number, values in enumerate(case.data_sets):
        data = folder / f"test_data_set_{number}"
        data.mkdir(parents=True)
        for side, arrays in zip(("input", "output"), values, strict=True):
            for i, declared in enumerate(getattr(case.model.graph, side)):
                (data / f"{side}_{i}.pb").write_bytes(serialized(arrays[i], declared))
    onnx.save(case.model, folder / "model.onnx")
    (folder / "data.json").write_text(json.dumps({"rtol": case.rtol, "atol": max(case.atol, 1e-5)}))


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    folder = tmp_path_factory.mktemp("node")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # The cases overflow on purpose as they are built.
        for case in load_model_tests(kind="node"):
            if not RANDOM.match(case.name):
                write_case(case, folder / case.name)
    return folder


def expect_the_lists(outcome, backend="cpu"):
    assert outcome.refused == listed("refusals.txt")
    assert outcome.wrong == differences(backend)


@pytest.mark.parametrize("backend", ["interpreter", "cpu"])
@pytest.mark.parametrize("flags", [(), ("-O0",)])
def test_every_case_passes_or_is_listed(cases, backend, flags):
    expect_the_lists(run_cases(cases, "--backend", backend, *flags), backend)


def test_the_same_cases_pass_with_dynamic_axes(cases, tmp_path):
    for case in cases.iterdir():
        model = onnx.load(case / "model.onnx")
        for value in model.graph.input:
            for axis, dim in enumerate(value.type.tensor_type.shape.dim):
                if dim.dim_value > 1:
                    dim.dim_param = f"{value.name}_{axis}"
        (tmp_path / case.name).mkdir()
        onnx.save(model, tmp_path / case.name / "model.onnx")
        for part in case.glob("*data*"):
            (tmp_path / case.name / part.name).symlink_to(part)
    expect_the_lists(run_cases(tmp_path))


def test_only_the_listed_cases_need_a_fallback(cases):
    names = {case.name for case in cases.iterdir()} - listed("refusals.txt")
    assert {name for name in names if needs_fallback(cases / name, "cpu")} <= listed(
        "fallbacks.txt"
    )


@pytest.mark.parametrize("suite", SUITES)
def test_onnx_runs_its_own_suites_through_mir_backend(suite):
    assert unexpected(verdicts("cpu", suite), "cpu") == {}
