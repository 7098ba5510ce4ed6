"""Installs this build, and runs the frozen programs of each release against it.

Each folder here is a release. A folder inside it is a CMake project with tests if it has a
CMakeLists.txt, and each Python file in one is a program.
"""

import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from onnx_models import BIN

HERE = Path(__file__).parent
BUILD = BIN.parent
RELEASES = sorted(path for path in HERE.glob("[0-9]*") if path.is_dir())


def each_path(argument, paths):
    names = [str(path.relative_to(HERE)) for path in paths]
    return pytest.mark.parametrize(argument, names)


def shell(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr


def listed_sums(folder):
    rows = [line.split(maxsplit=1) for line in (folder / "SHA256SUMS").read_text().splitlines()]
    return {folder / name: digest for digest, name in rows}


def sums_of(files):
    return {file: hashlib.sha256(file.read_bytes()).hexdigest() for file in files}


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prefix")
    shell("cmake", "--install", BUILD, "--prefix", folder)
    return folder


@pytest.fixture
def copies(tmp_path):
    """The programs write beside themselves."""
    return shutil.copytree(HERE, tmp_path / "released")


@pytest.fixture
def environment(prefix, tmp_path):
    return os.environ | {
        "PATH": f"{prefix / 'bin'}{os.pathsep}{os.environ['PATH']}",
        "PYTHONPATH": str(BUILD / "python"),
        "MIR_CACHE_DIR": str(tmp_path / "cache"),
    }


def test_no_release_is_missing_or_has_new_sums():
    assert sums_of(release / "SHA256SUMS" for release in RELEASES) == listed_sums(HERE)


@each_path("release", RELEASES)
def test_a_release_is_as_it_was_frozen(release):
    folder = HERE / release
    files = {path for path in folder.rglob("*") if path.is_file()} - {folder / "SHA256SUMS"}
    assert sums_of(files) == listed_sums(folder)


@each_path("project", sorted(file.parent for file in HERE.glob("[0-9]*/*/CMakeLists.txt")))
def test_compiled_programs(project, prefix, copies, environment, tmp_path):
    built = tmp_path / "build"
    settings = [f"-DCMAKE_PREFIX_PATH={prefix}", "-DCMAKE_BUILD_TYPE="]
    shell("cmake", "-G", "Ninja", "-S", copies / project, "-B", built, *settings)
    shell("cmake", "--build", built, "-j", os.environ.get("MIR_JOBS", 2))
    shell("ctest", "--test-dir", built, "--output-on-failure", "--no-tests=error", env=environment)


@each_path("script", sorted(HERE.glob("[0-9]*/*/*.py")))
def test_python_programs(script, copies, environment):
    path = copies / script
    shell(sys.executable, path, cwd=path.parents[1], env=environment)
