"""Runs a command whose file operations go wrong, and sees what it left."""

import os
import signal
import subprocess
from itertools import count
from pathlib import Path

from onnx_models import BIN

# Every call that changes a folder. The "?" is for an architecture that lacks one.
CHANGES = ["?mkdir", "?mkdirat", "?rename", "?renameat", "renameat2", "linkat"]
CHANGES += ["?unlink", "unlinkat", "?rmdir"]
KILL = "signal=KILL"
FAIL = "error=EIO"
KILLED = -signal.SIGKILL
# The commands then can't reach a file that has no name, as on a file system that has none.
NO_UNNAMED_FILES = "?access,?faccessat:error=ENOENT"


def snapshot(folder):
    """Each file's bytes, each link's target and None for each folder, hidden ones included."""

    def contents(path):
        if path.is_symlink():
            return path.readlink()
        return path.read_bytes() if path.is_file() else None

    return {str(path.relative_to(folder)): contents(path) for path in Path(folder).rglob("*")}


def visible(entries):
    return {name: contents for name, contents in entries.items() if not name.startswith(".")}


def run_with_faults(faults, name, *arguments):
    """A fault is spelled as for strace's --inject. Its log is in the result's stderr."""
    calls = ",".join(fault.split(":")[0] for fault in faults)
    flags = [f"--trace={calls}", *(f"--inject={fault}" for fault in faults)]
    command = ["strace", *flags, BIN / name, *map(str, arguments)]
    # The leak checker would trace the process too.
    environment = os.environ | {"LSAN_OPTIONS": "detect_leaks=0"}
    return subprocess.run(command, capture_output=True, text=True, env=environment)


def fault_at_each_change(effect, prepare, name, *arguments):
    """Runs the command once for each change that it makes, and yields its exit code."""
    for call in CHANGES:
        for number in count(1):
            prepare()
            done = run_with_faults([f"{call}:{effect}:when={number}"], name, *arguments)
            if done.returncode != KILLED and "(INJECTED)" not in done.stderr:
                assert done.returncode == 0, done.stderr
                break
            yield done.returncode
