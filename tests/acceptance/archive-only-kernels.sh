# A user keeps every HIP kernel in a static library; no object on the link line has device code.
# The kernels of the members that the host linker takes must be linked and registered.
. "$SUPPORT/lib.sh"

plain_main foo; gpu_unit hip foo
"$AR" rc libfoo.a foo.o

control
host_takes foo main.o -L. -lfoo
hip_gives foo main.o foo.o
trial
hip_gives foo main.o -L. -lfoo
