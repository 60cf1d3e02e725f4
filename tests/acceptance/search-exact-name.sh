# A user names a library as -l:file, with a name that is not libNAME.a, and gives -L after it.
# It must be found where the host linker finds it.
. "$SUPPORT/lib.sh"

gpu_main hip foo; gpu_unit hip foo
mkdir lib; "$AR" rc lib/kernels.v2 foo.o

control
host_takes 'main foo' main.o -Wl,--library=:kernels.v2,--library-path=lib
hip_gives 'main foo' main.o foo.o
trial
hip_gives 'main foo' main.o -l:kernels.v2 -Llib
hip_gives 'main foo' main.o -Wl,--library=:kernels.v2,--library-path=lib
