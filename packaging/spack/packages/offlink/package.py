"""Builds offlink from the checkout that holds this file."""

from pathlib import Path

from spack.package import *

CHECKOUT = Path(__file__).resolve().parents[4]


class Offlink(CargoPackage):
    """Links the GPU code inside object files, in place of clang-linker-wrapper and nvcc -dlink.

    It uses the device tools of the compiler that runs it, so it depends on no LLVM and no CUDA.
    Pass -B PREFIX/lib/offlink to the link.
    """

    git = CHECKOUT.as_uri()

    license("Apache-2.0 WITH LLVM-exception")

    version("main", branch="main")

    requires("platform=linux")
    depends_on("c", type="build")  # for zstd
    depends_on("rust@1.100:", type="build")

    # Spack 0.23 ignores a Cargo package's build_directory and build_args.
    def build(self, spec: Spec, prefix: str) -> None:
        cargo("install", "--locked", f"--jobs={make_jobs}", "--root=out", "--path=crates/offlink")

    @run_after("install")
    def install_shims(self) -> None:
        Executable(self.prefix.bin.offlink)("shims", "--linker", self.prefix.lib.offlink)
