#!/usr/bin/env python3
"""Proves the CUDA backend on this host's GPU, in stages. One that fails doesn't stop the next."""

import argparse
import ctypes
import importlib.util
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
TESTS = [HERE / "bin/test-cuda", "--gtest_brief=1"]
# A sanitizer counts each of these tests' refused calls as an error, or takes too long over it.
UNSANITIZED = "*OutOfMemory*:CudaCapture.*:*MoreBatchesThanAGridHolds"
SANITIZER_REFUSALS = ("Device not supported", "Insufficient permissions")


class SkippedError(Exception):
    pass


class FailedError(Exception):
    pass


def environment():
    """The host's own CUDA libraries come before those that PyTorch brought."""
    folders = [HERE / "lib", *os.environ.get("LD_LIBRARY_PATH", "").split(":")]
    folders.append("/usr/local/cuda/lib64")
    if packages := importlib.util.find_spec("nvidia"):
        folders += [
            f for root in packages.submodule_search_locations for f in Path(root).glob("*/lib")
        ]
    return os.environ | {
        "LD_LIBRARY_PATH": ":".join(str(folder) for folder in folders if folder),
        # PyTorch may load these peers, which report usage unless told not to.
        "ORT_DISABLE_TELEMETRY": "1",
        "OPENVINO_TELEMETRY_OPTOUT": "1",
        "PYTHONUNBUFFERED": "1",
    }


def has_real_gpu():
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    return not hasattr(driver, "emulatedCallCount") and driver.cuInit(0) == 0


class Stage:
    """Runs commands until its time is up, and writes their output to its log as it comes."""

    def __init__(self, name, options):
        self.options = options
        self.log = options.results / f"{name}.log"
        self.log.write_text("")
        self.deadline = time.monotonic() + options.limit
        self.failures = []

    def status_of(self, command, **variables):
        """The command's exit status and output."""
        start = self.log.stat().st_size
        with self.log.open("a") as log:
            streams = {"stdout": log, "stderr": log, "env": environment() | variables}
            process = subprocess.Popen(list(map(str, command)), start_new_session=True, **streams)
        try:
            status = process.wait(max(self.deadline - time.monotonic(), 0))
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            raise FailedError(f"it ran past {self.options.limit} s") from None
        finally:
            output = self.log.read_bytes()[start:].decode(errors="replace")
            print(output[-2000:], end="")
        return status, output

    def run(self, *command):
        status, _ = self.status_of(command)
        if status != 0:
            self.failures.append(f"{Path(command[0]).name} ended with status {status}")

    def race(self, model, *arguments):
        size = "tiny" if self.options.rehearse else "full"
        peers = ["--peers", *self.options.peers]
        self.run(sys.executable, HERE / "race_model.py", model, size, *arguments, *peers)


def tests(stage):
    """Compares every kernel with the interpreter."""
    stage.run(*TESTS, f"--gtest_filter={stage.options.filter}")


def cases(stage):
    """Runs folders of ONNX test data."""
    if not stage.options.folder.is_dir():
        raise SkippedError(f"{stage.options.folder} is absent")
    stage.run(HERE / "bin/mir", "test", stage.options.folder, "--backend", "cuda")


def sanitizer(stage):
    """Repeats the tests under compute-sanitizer."""
    tool = shutil.which(stage.options.program, path=f"{os.environ['PATH']}:/usr/local/cuda/bin")
    if tool is None:
        raise SkippedError(f"{stage.options.program} is not installed")
    selection = f"--gtest_filter={stage.options.filter}-{UNSANITIZED}"
    for check in stage.options.checks:
        command = [tool, "--tool", check, "--error-exitcode", "9", *TESTS, selection]
        status, output = stage.status_of(command, MIR_CUDA_SEPARATE_BUFFERS="1")
        # What follows a refusal fails, and may crash. Any other end without a summary is a failure.
        first_lines = "".join(output.splitlines()[:8])
        if any(refusal in first_lines for refusal in SANITIZER_REFUSALS):
            raise SkippedError("this host refuses compute-sanitizer")
        if status != 0 or "[  PASSED  ]" not in output or " SUMMARY: 0 " not in output:
            stage.failures.append(f"{check} ended with status {status} and no clean summary")


def products(stage):
    """Races products against plain cuBLAS."""
    shapes = [(128, 768, 768), (128, 768, 3072), (4096, 768, 3072), (4096, 4096, 4096)]
    for shape in [(8, 16, 24)] if stage.options.rehearse else shapes:
        stage.run(HERE / "bin/cuda-race", "gemm", *shape)


def bert(stage):
    """Races BERT-base against PyTorch."""
    for dtype in ("float16", "float32"):
        for batch in (1,) if stage.options.rehearse else (1, 32):
            stage.race("bert", dtype, batch)


def resnet(stage):
    """Races ResNet-50 against PyTorch."""
    stage.race("resnet", "float16", 1 if stage.options.rehearse else 32)


def decoder(stage):
    """Races the steps of a 4-bit decoder against PyTorch's in float16."""
    prompt, steps = (9, 3) if stage.options.rehearse else (128, 100)
    stage.race("decoder", "float16", prompt, "--steps", steps)


STAGES = (tests, cases, sanitizer, products, bert, resnet, decoder)


def outcome_of(function, options):
    stage = Stage(function.__name__, options)
    try:
        function(stage)
    except SkippedError as reason:
        if not stage.failures:
            return "skipped", str(reason)
    except (FailedError, OSError) as reason:
        stage.failures.append(str(reason))
    return "failed" if stage.failures else "passed", "; ".join(stage.failures)


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__, epilog="With no stage named, all run.")
    for stage in STAGES:
        parser.add_argument(f"--{stage.__name__}", action="store_true", help=stage.__doc__)
    parser.add_argument("--limit", type=float, default=540, help="seconds for each stage")
    parser.add_argument("--results", type=Path, default=Path("results"), help="a folder for logs")
    parser.add_argument("--filter", default="Cuda*", help="which tests to run and to sanitize")
    parser.add_argument("--sanitizer-program", dest="program", default="compute-sanitizer")
    parser.add_argument("--cases-folder", dest="folder", type=Path, default=HERE / "cases")
    parser.add_argument("--checks", nargs="+", default=["memcheck", "racecheck", "synccheck"])
    parser.add_argument("--peers", nargs="*", default=["eager", "torch.compile"])
    parser.add_argument("--rehearse", action="store_true", help="tiny sizes, for the stand-in")
    return parser.parse_args()


def main():
    options = parse_options()
    sys.stdout.reconfigure(line_buffering=True)
    if not options.rehearse and not has_real_gpu():
        sys.exit("error: no real GPU was found")
    if options.rehearse:
        print("A rehearsal: its timings mean nothing.")
    options.results.mkdir(parents=True, exist_ok=True)

    results = {}
    for stage in [each for each in STAGES if getattr(options, each.__name__)] or STAGES:
        start = time.monotonic()
        outcome, reason = outcome_of(stage, options)
        seconds = round(time.monotonic() - start)
        results[stage.__name__] = {"outcome": outcome, "reason": reason, "seconds": seconds}
        (options.results / "results.json").write_text(json.dumps(results, indent=2) + "\n")
        print(f"== {stage.__name__} {outcome} in {seconds} s", reason)
    if failed := [name for name, result in results.items() if result["outcome"] == "failed"]:
        sys.exit("failed: " + ", ".join(failed))


if __name__ == "__main__":
    main()
