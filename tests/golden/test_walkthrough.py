"""Runs the commands of docs/testing.md, and expects the output that the page shows."""

import os
import re
import subprocess
import sys
from pathlib import Path

from onnx_models import BIN

ROOT = Path(__file__).parents[2]


def transcript():
    """Each command of the page's console blocks, with the lines that follow it."""
    blocks = re.findall(r"```console\n(.*?)```", (ROOT / "docs/testing.md").read_text(), re.S)
    return [entry.splitlines() for entry in re.split(r"^\$ ", "".join(blocks), flags=re.M)[1:]]


def pattern(line):
    """Figures may differ between machines, and "..." stands for anything."""
    parts = re.split(r"(\.\.\.|(?<![\w.])-?\d[\d.]*(?:e[-+]\d+)?)", line.strip())
    return "".join(
        re.escape(part) if i % 2 == 0 else ".*" if part == "..." else r"-?\d[\d.e+-]*"
        for i, part in enumerate(parts)
    )


def test_the_commands_do_what_the_page_says(tmp_path):
    (tmp_path / "build").mkdir()
    links = {"examples": ROOT / "examples", "build/release": BIN.parent, "build/venv": sys.prefix}
    for name, target in links.items():
        (tmp_path / name).symlink_to(target)
    # The sanitizers' libraries can only be linked with the same flags.
    flags = re.search(r"CXX_FLAGS_RELEASE:\w+=(.*)", (BIN.parent / "CMakeCache.txt").read_text())[1]
    environment = os.environ | {"CXXFLAGS": " ".join(re.findall(r"-fsanitize=\S+", flags))}

    entries = transcript()
    script = "".join(f"{command}\nprintf '\\0%s\\0' $?\n" for command, *_ in entries)
    done = subprocess.run(
        ["bash", "-c", script],
        cwd=tmp_path,
        env=environment,
        text=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    pieces = done.stdout.split("\0")
    assert len(entries) > 10
    for (command, *shown), output, status in zip(entries, pieces[:-1:2], pieces[1::2], strict=True):
        assert status == ("1" if "FAIL" in "".join(shown) else "0"), f"{command}\n{output}"
        for line in shown:
            assert re.search(pattern(line), output), f"{command}\n{line}\n{output}"
