"""Install packages from conda-forge into a folder, on a machine that has no conda."""

import argparse
import asyncio
from pathlib import Path

import rattler


async def create(prefix: Path, packages: list[str]) -> None:
    machine = rattler.VirtualPackage.detect()
    records = await rattler.solve(["conda-forge"], packages, virtual_packages=machine)
    await rattler.install(records, prefix, show_progress=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefix", type=Path)
    parser.add_argument("packages", nargs="+")
    arguments = parser.parse_args()
    asyncio.run(create(arguments.prefix, arguments.packages))


if __name__ == "__main__":
    main()
