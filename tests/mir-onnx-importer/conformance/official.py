"""Runs ONNX's own runner through mir.backend, and prints a tally for each of its suites.

It exits with 1 if a case falls short and the lists beside this file don't say so.
"""

import argparse
import re
import sys
import unittest
import warnings
from collections import Counter
from pathlib import Path
from typing import Any

import mir
import mir.backend
import onnx.backend.test

# The suite "Real" has constant weights, so test_light_networks.py runs it with random ones.
SUITES = ["Node", "Simple"]
# These expect one generator's draws, which the standard doesn't specify.
RANDOM = re.compile("test_bernoulli|test_training_dropout(?!_zero_ratio)")


def listed(name: str) -> set[str]:
    lines = (Path(__file__).parent / name).read_text().splitlines()
    return {line for line in lines if line and not line.startswith("#")}


def differences(backend: str) -> set[str]:
    return listed("differences.txt") | (set() if backend == "cpu" else listed("rounded.txt"))


def allowed_verdicts(name: str, backend: str) -> set[str]:
    if name in listed("refusals.txt") or name.startswith(("test_strnorm_model", "test_gradient")):
        return {"refused"}
    if name in differences(backend) | listed("imprecise.txt") or RANDOM.match(name):
        return {"passed", "wrong"}
    if name == "test_loop16_seq_none":
        return {"passed", "unjudged"}
    return {"passed"}


def unexpected(results: dict[str, str], backend: str) -> dict[str, str]:
    return {
        name: got for name, got in results.items() if got not in allowed_verdicts(name, backend)
    }


def verdicts(backend: str, suite: str) -> dict[str, str]:
    """Each test's verdict: passed, refused, wrong or unjudged."""

    class Chosen(mir.backend.Backend):
        @classmethod
        def prepare(cls, model: Any, device: str = "CPU", **kwargs: Any) -> Any:
            return super().prepare(model, device, backend=backend, threads=1)

    def judge(case: unittest.TestCase) -> str:
        try:
            case.debug()
        except mir.Error:
            return "refused"
        except AssertionError:
            return "wrong"
        except TypeError as error:
            # The runner takes the length of each item of a sequence, even of a scalar.
            if "Unable to compare" not in str(error):
                raise
            return "unjudged"
        return "passed"

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # The cases overflow on purpose as they are built.
        cases = onnx.backend.test.BackendTest(Chosen).test_cases[f"OnnxBackend{suite}ModelTest"]
    names = [name for name in dir(cases) if name.startswith("test_") and name.endswith("_cpu")]
    if not names:
        raise LookupError(f"onnx {onnx.__version__} has no tests in the suite {suite}")
    return {name.removesuffix("_cpu"): judge(cases(name)) for name in names}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", default="cpu")
    parser.add_argument("--suite", action="append", help=f"default: {' and '.join(SUITES)}")
    arguments = parser.parse_args()
    status = 0
    for suite in arguments.suite or SUITES:
        results = verdicts(arguments.backend, suite)
        tally = Counter(results.values())
        counts = ", ".join(f"{tally[v]} {v}" for v in ("passed", "refused", "wrong", "unjudged"))
        print(f"onnx {onnx.__version__}, {arguments.backend}, {suite}: {counts}")
        for name in (name for name, verdict in results.items() if verdict == "wrong"):
            print(f"  wrong: {name}")
        for name, verdict in unexpected(results, arguments.backend).items():
            print(f"FAIL {name}: {verdict}, which the lists don't expect")
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
