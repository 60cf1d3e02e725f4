# offlink shims ~/offlink --linker
# CC=clang LDFLAGS=-B$HOME/offlink python3 setup.py build_ext --inplace
from setuptools import Extension, setup

squares = Extension(
    "squares",
    ["module.c", "../library/sum.c", "../openmp/square.c"],
    extra_compile_args=["-fopenmp", "-fopenmp-targets=x86_64-pc-linux-gnu"],
    libraries=["omptarget", "omp"],
)
setup(name="squares", ext_modules=[squares])
