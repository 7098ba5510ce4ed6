"""Runs the tools under caps on their time, memory and stack, and measures what they use."""

import os
import resource
import subprocess
import tempfile
from dataclasses import dataclass

from onnx_models import BIN

# A sanitizer reserves terabytes of address space, and is many times slower.
IS_SANITIZED = any(mark in (BIN / "mir").read_bytes() for mark in (b"__asan_init", b"__tsan_init"))
MIB = 1 << 20


@dataclass
class Usage:
    message: str
    seconds: float
    resident: int


def children_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def capped(name, *arguments, status=0, seconds=5, memory=1024 * MIB, stack=None, **environment):
    """`seconds` is processor time, so that a busy machine doesn't fail a test."""
    caps = [f"--cpu={seconds * (20 if IS_SANITIZED else 1)}"]
    if not IS_SANITIZED:
        caps += [f"--as={memory}"] * bool(memory) + [f"--stack={stack}"] * bool(stack)
    # OpenBLAS reserves address space for a thread on each core.
    environment = {**os.environ, "OPENBLAS_NUM_THREADS": "1", **environment}
    before = children_seconds()
    # A child's peak memory starts from its parent's, so a small process stands between.
    with tempfile.NamedTemporaryFile("r") as report:
        timed = ["time", "-q", "-f", "%M", "-o", report.name]
        command = [*timed, "prlimit", *caps, BIN / name, *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, env=environment)
        resident = int(report.read()) * 1024
    assert done.returncode == status, f"status {done.returncode}: {done.stderr[-2000:]}"
    return Usage(done.stderr, children_seconds() - before, resident)
