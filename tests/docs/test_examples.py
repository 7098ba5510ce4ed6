"""Runs the fenced blocks of each page, in order and in one shell.

    sh        Each line must succeed.
    console   So must each line that starts with "$ ", unless it shows a FAIL, and it must print
              the lines that follow it. "..." stands for anything, and fractions may differ.
    python    It is run, by pytest if it has a test.
    mir       The text form, which `mir verify` must pass.
    cpp       It is compiled.

C++ or CMake that starts with a comment such as "// app/main.cpp" is saved there for later
commands instead. Any other block must follow a line `<!-- not run: REASON -->`.
"""

import os
import re
import shlex
import subprocess
import sys
from dataclasses import dataclass, field
from itertools import pairwise

import pytest
from capped import IS_SANITIZED
from manual import PAGES, ROOT, tokens_of
from onnx_models import BIN

INCLUDES = [f"-I{folder}" for folder in ROOT.glob("compiler/*/include")]


@dataclass
class Step:
    command: str
    shown: list[str] = field(default_factory=list)


def blocks_of(page):
    return [
        token
        for before, token in pairwise(tokens_of(page))
        if token.type in ("fence", "code_block")
        and not re.fullmatch(r"<!-- not run: \S.* -->\n", before.content)
    ]


def saving(text, path):
    return f"mkdir -p $(dirname {path}) && printf %s {shlex.quote(text)} > {path}"


def steps_of(block, where):
    language, text = block.info, block.content
    if language in ("cpp", "cmake") and (named := re.match(r"(?://|#) (\S+/\S+)\n", text)):
        return [Step(saving(text, named[1]))]

    def feeding(name, *command):
        return [Step(f"{saving(text, name)} && {shlex.join([*command, name])}")]

    match language:
        case "sh":
            return [Step(line) for line in text.replace("\\\n", "").splitlines() if line]
        case "console" if text.startswith("$ "):
            entries = [entry.splitlines() for entry in re.split(r"^\$ ", text, flags=re.M)[1:]]
            return [Step(command, shown) for command, *shown in entries]
        case "python" if IS_SANITIZED:
            return []  # Python can't load a sanitized module.
        case "python" if "def test_" in text:
            return feeding("test_example.py", sys.executable, "-m", "pytest", "-q")
        case "python":
            return feeding("example.py", sys.executable)
        case "mir":
            return feeding("example.txt", "mir", "verify")
        case "cpp":
            return feeding("example.cpp", "c++", "-std=c++20", "-fsyntax-only", *INCLUDES)
    pytest.fail(f"{where}: the block can't be run as {language!r}; see {__file__}")


def pattern(line):
    parts = re.split(r"(\.\.\.|(?<![\w.])\d+(?:\.\d+)?e[-+]\d+|(?<![\w.])\d+\.\d+)", line.strip())
    return "".join(
        re.escape(part) if i % 2 == 0 else ".*" if part == "..." else r"\d[\d.e+-]*"
        for i, part in enumerate(parts)
    )


def environment():
    # The sanitizers' libraries can only be linked with the same flags.
    flags = re.search(r"CXX_FLAGS_RELEASE:\w+=(.*)", (BIN.parent / "CMakeCache.txt").read_text())[1]
    return os.environ | {
        "CXXFLAGS": " ".join(re.findall(r"-fsanitize=\S+", flags)),
        "PATH": f"{BIN}:{os.environ['PATH']}",
        "PYTHONPATH": str(BIN.parent / "python"),
    }


@pytest.mark.parametrize("page", [page for page in PAGES if blocks_of(page)])
def test_the_examples_do_what_the_page_says(page, checkout):
    places = [(block, f"{page}:{block.map[0] + 1}") for block in blocks_of(page)]
    steps = [(step, where) for block, where in places for step in steps_of(block, where)]
    script = "".join(f"{step.command}\nprintf '\\0%s\\0' $?\n" for step, _ in steps)
    pieces = subprocess.run(
        ["bash", "-o", "pipefail", "-c", script],
        cwd=checkout,
        env=environment(),
        text=True,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    ).stdout.split("\0")
    assert len(pieces) == 2 * len(steps) + 1, f"{page}: the shell stopped early\n{pieces[-1]}"
    for (step, where), output, status in zip(steps, pieces[:-1:2], pieces[1::2], strict=True):
        report = f"{where}: {step.command}\n{output}"
        assert status == ("1" if "FAIL" in "".join(step.shown) else "0"), report
        for line in step.shown:
            assert re.search(rf"(?<!\w){pattern(line)}(?!\w)", output), f"{report}\nlacks: {line}"
