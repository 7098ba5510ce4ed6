"""Run a program whose `import onnxruntime` gets MIR."""

import argparse
import os
import sys

from .._native import Error
from . import install


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m mir.onnxruntime",
        usage="%(prog)s [OPTIONS] (SCRIPT | -m MODULE) ...",
        description=__doc__,
        allow_abbrev=False,
    )
    option = parser.add_argument
    option("--no-fallback", action="store_true", help="a model that MIR refuses is an error")
    option(
        "--skip-padding", action="store_true", help="padded positions are not computed, and are 0"
    )
    option("--precision", metavar="P", help="such as int8, for every session")
    option("--compare", action="store_true", help="run each call on both engines, and report")
    option("-m", dest="module", nargs=argparse.REMAINDER, help="a module and its arguments")
    option("script", nargs=argparse.REMAINDER, metavar="SCRIPT", help="a file and its arguments")
    arguments = parser.parse_args()
    program = ["-m", *arguments.module] if arguments.module else []
    program += arguments.script
    if not program:
        parser.error("give a SCRIPT or -m MODULE")
    try:
        install(
            not arguments.no_fallback,
            skip_padding=arguments.skip_padding,
            precision=arguments.precision,
            compare=arguments.compare,
        )
    except Error as error:
        parser.error(str(error))
    # A new interpreter gives the program the __main__, path and tracebacks that it has without us.
    own_options = sys.orig_argv[1 : -len(sys.argv)]
    if own_options[-1:] == ["-m"]:
        own_options.pop()
    if sys.flags.ignore_environment:
        parser.error("Python's -E and -I would hide MIR from the program")
    os.execv(sys.executable, [sys.executable, *own_options, *program])


if __name__ == "__main__":
    main()
