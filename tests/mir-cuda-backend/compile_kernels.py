"""Compiles recorded kernels with the real NVRTC or hipcc, neither of which needs a GPU."""

import argparse
import ctypes
import ctypes.util
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


def targets_of(path):
    """The backend uses tensor cores only from sm_80 on."""
    return (
        ["sm_80", "sm_90"] if "multiplyTiles" in path.read_text() else ["sm_75", "sm_80", "sm_90"]
    )


def load_nvrtc():
    return ctypes.CDLL(ctypes.util.find_library("nvrtc") or "libnvrtc.so")


def compile_with_nvrtc(nvrtc, path, target):
    """The cubin, which is empty after an error, and the log."""
    program = ctypes.c_void_p()
    status = nvrtc.nvrtcCreateProgram(
        ctypes.byref(program), path.read_bytes(), path.name.encode(), 0, None, None
    )
    assert status == 0
    # Without --no-cache, a kernel that NVRTC has seen before would get no report.
    flags = f"--gpu-architecture={target} --std=c++17 --fmad=false --ptxas-options=-v --no-cache"
    options = flags.encode().split()
    status = nvrtc.nvrtcCompileProgram(
        program, len(options), (ctypes.c_char_p * len(options))(*options)
    )
    size = ctypes.c_size_t()
    nvrtc.nvrtcGetProgramLogSize(program, ctypes.byref(size))
    log = ctypes.create_string_buffer(size.value)
    nvrtc.nvrtcGetProgramLog(program, log)
    cubin = ctypes.create_string_buffer(0)
    if status == 0:
        nvrtc.nvrtcGetCUBINSize(program, ctypes.byref(size))
        cubin = ctypes.create_string_buffer(size.value)
        nvrtc.nvrtcGetCUBIN(program, cubin)
    nvrtc.nvrtcDestroyProgram(ctypes.byref(program))
    return cubin.raw, log.value.decode()


def nvrtc_problem(nvrtc, path, target):
    cubin, log = compile_with_nvrtc(nvrtc, path, target)
    spills = set(re.findall(r"(\d+) bytes spill", log))
    return "" if cubin and spills == {"0"} else f"{path}, {target}:\n{log}"


def hipcc_problem(paths):
    """Many kernels share a file, because reading HIP's header takes longer than any of them."""
    text = "#include <hip/hip_runtime.h>\n"
    for path in paths:
        name = f"kernel_{path.stem}"
        text += (
            f'#define entry {name}\nnamespace in_{name} {{\n#include "{path}"\n}}\n#undef entry\n'
        )
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "all.hip").write_text(text)
        flags = ["--genco", "--offload-arch=gfx90a", "-std=c++17", "-ffp-contract=off", "-O1", "-w"]
        done = subprocess.run(
            ["hipcc", *flags, "all.hip", "-o", "all.co"],
            cwd=folder,
            env=os.environ | {"HIP_PLATFORM": "amd"},
            capture_output=True,
            text=True,
        )
    return "" if done.returncode == 0 else f"hipcc failed:\n{done.stderr}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("compiler", choices=["nvrtc", "hipcc"])
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    paths = sorted(arguments.folder.resolve().glob("*.cu"))
    if not paths:
        sys.exit(f"{arguments.folder} holds no kernels")
    with ThreadPoolExecutor(int(os.environ.get("MIR_JOBS", os.cpu_count()))) as pool:
        if arguments.compiler == "nvrtc":
            nvrtc = load_nvrtc()
            jobs = [(nvrtc, path, target) for path in paths for target in targets_of(path)]
            results = pool.map(lambda job: nvrtc_problem(*job), jobs)
        else:
            results = pool.map(hipcc_problem, [paths[i : i + 64] for i in range(0, len(paths), 64)])
        problems = [problem for problem in results if problem]
    print(*problems, f"{len(paths)} kernels, {len(problems)} problems", sep="\n")
    sys.exit(bool(problems))


if __name__ == "__main__":
    main()
