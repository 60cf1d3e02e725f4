# offlink shims ~/offlink --linker
# CC=clang meson setup build -Dc_link_args=-B$HOME/offlink
project('example', 'c')

offload = ['-fopenmp', '-fopenmp-targets=x86_64-pc-linux-gnu']
# Meson makes a library that is not installed as a thin archive.
square = static_library('square', '../openmp/square.c', c_args: offload)
executable('openmp', '../openmp/main.c', c_args: offload, link_args: offload, link_with: square)
