# A static library is on the link line twice, as CMake writes it for libraries that need each other.
# Its device code must be linked once.
. "$SUPPORT/lib.sh"

gpu_main hip foo; gpu_unit hip foo
"$AR" rc libfoo.a foo.o

control
host_takes 'main foo' main.o libfoo.a -L. -lfoo
hip_gives 'main foo' main.o libfoo.a
trial
hip_gives 'main foo' main.o libfoo.a libfoo.a
hip_gives 'main foo' main.o libfoo.a -L. -lfoo
