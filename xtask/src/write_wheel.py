"""Packs a static offlink as a wheel: write_wheel.py PREFIX VERSION LICENSE SUMMARY. Prints the wheel's name."""

import base64
import hashlib
import platform
import stat
import sys
import zipfile
from pathlib import Path

# The oldest tags that pip knows for every host. A static program needs neither C library.
PLATFORMS = ["manylinux_2_17", "manylinux2014", "musllinux_1_1"]


def record_line(name: str, contents: bytes) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(contents).digest()).rstrip(b"=").decode()
    return f"{name},sha256={digest},{len(contents)}\n"


def main(prefix: Path, version: str, license_name: str, summary: str) -> None:
    data, info = f"offlink-{version}.data", f"offlink-{version}.dist-info"
    platforms = [f"{name}_{platform.machine()}" for name in PLATFORMS]
    program = f"{data}/scripts/offlink"

    # A wheel cannot hold links, so the directory for -B is left to `offlink shims`.
    files = {program: (prefix / "bin/offlink").read_bytes()}
    for path in sorted((prefix / "share").rglob("*")):
        if path.is_file():
            files[f"{data}/data/{path.relative_to(prefix)}"] = path.read_bytes()
    files[f"{info}/METADATA"] = (
        f"Metadata-Version: 2.1\nName: offlink\nVersion: {version}\nSummary: {summary}\n"
        f"License: {license_name}\nDescription-Content-Type: text/markdown\n\n"
    ).encode() + (prefix / "share/doc/offlink/README.md").read_bytes()
    tags = "".join(f"Tag: py3-none-{name}\n" for name in platforms)
    files[f"{info}/WHEEL"] = f"Wheel-Version: 1.0\nGenerator: xtask\nRoot-Is-Purelib: false\n{tags}".encode()
    record = "".join(record_line(name, contents) for name, contents in files.items())
    files[f"{info}/RECORD"] = f"{record}{info}/RECORD,,\n".encode()

    wheel_name = f"offlink-{version}-py3-none-{'.'.join(sorted(platforms))}.whl"
    with zipfile.ZipFile(wheel_name, "w") as wheel:
        for name, contents in files.items():
            entry = zipfile.ZipInfo(name)  # its date is fixed
            entry.external_attr = (stat.S_IFREG | (0o755 if name == program else 0o644)) << 16
            wheel.writestr(entry, contents, zipfile.ZIP_DEFLATED)
    print(wheel_name)


main(Path(sys.argv[1]), *sys.argv[2:])
