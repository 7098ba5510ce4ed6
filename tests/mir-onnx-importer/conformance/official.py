"""Runs ONNX's own runner through mir.backend, and prints a tally for each of its suites."""

import argparse
import unittest
import warnings
from collections import Counter
from typing import Any

import mir
import mir.backend
import onnx.backend.test


def verdicts(backend: str) -> dict[str, dict[str, str]]:
    """For each suite, each test's verdict: passed, refused, wrong or unjudged."""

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
        suites = onnx.backend.test.BackendTest(Chosen).test_cases
    return {
        suite.removeprefix("OnnxBackend").removesuffix("ModelTest"): {
            name.removesuffix("_cpu"): judge(cases(name))
            for name in dir(cases)
            if name.startswith("test_") and name.endswith("_cpu")
        }
        for suite, cases in suites.items()
        # Its networks have constant weights, and test_networks.py checks them with random ones.
        if "Real" not in suite
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", default="cpu")
    backend = parser.parse_args().backend
    for suite, results in verdicts(backend).items():
        tally = Counter(results.values())
        counts = ", ".join(f"{tally[v]} {v}" for v in ("passed", "refused", "wrong", "unjudged"))
        print(f"onnx {onnx.__version__}, {backend}, {suite}: {counts}")
        for name in (name for name, verdict in results.items() if verdict == "wrong"):
            print(f"  wrong: {name}")


if __name__ == "__main__":
    main()
