"""Runs a bundle under the stand-in: as it is, and then with a failure planted in every stage."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

# Both run the tests, which are the arguments after their own four.
CLEAN_SANITIZER = '#!/bin/sh\nshift 4\n"$@" && echo "========= ERROR SUMMARY: 0 errors"\n'
CRASHING_SANITIZER = '#!/bin/sh\nshift 4\n"$@"\necho "Failed to initialize"\nkill -SEGV $$\n'


def outcomes(bundle, sanitizer, *flags, **variables):
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "sanitizer")
        program.write_text(sanitizer)
        program.chmod(0o755)
        command = [sys.executable, bundle / "prove.py", "--rehearse", "--results", folder]
        command += ["--sanitizer-program", program, "--filter", "CudaGather.*", *flags]
        command += ["--cases-folder", bundle / "cases/fusion"]
        status = subprocess.run(command, env=os.environ | variables).returncode
        results = json.loads(Path(folder, "results.json").read_text())
    found = {name: result["outcome"] for name, result in results.items()}
    assert (status != 0) == ("failed" in found.values())
    return found


def main():
    bundle = Path(sys.argv[1])
    clean = outcomes(bundle, CLEAN_SANITIZER)
    stages = [name for name in clean if name != "cases" or (bundle / "cases").is_dir()]
    assert all(clean[name] == "passed" for name in stages), clean

    wrong = outcomes(bundle, CLEAN_SANITIZER, MIR_EMULATED_CUDA_DROP_WORK="1")
    assert all(wrong[name] == "failed" for name in stages), wrong
    assert outcomes(bundle, CRASHING_SANITIZER, "--sanitizer") == {"sanitizer": "failed"}
    late = outcomes(bundle, CLEAN_SANITIZER, "--bert", "--resnet", "--limit", "0.1")
    assert late == {"bert": "failed", "resnet": "failed"}, late
    print("The rehearsal passed, and each planted failure was reported.")


if __name__ == "__main__":
    main()
