"""Installs packages from conda-forge: install_conda.py PREFIX [--no-deps] SPEC..."""

import asyncio
import os
import sys

from rattler import VirtualPackage, install, solve


async def main(prefix, words):
    specs = [word for word in words if word != "--no-deps"]
    records = await solve(["conda-forge"], specs, virtual_packages=VirtualPackage.detect())
    if specs != words:
        names = {spec.split("=")[0] for spec in specs}
        records = [record for record in records if record.name.normalized in names]
    await install(records, prefix, show_progress=False)


asyncio.run(main(sys.argv[1], sys.argv[2:]))
os._exit(0)  # rattler's threads can crash the interpreter's own shutdown
