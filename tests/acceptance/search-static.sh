# A directory holds libfoo.so and libfoo.a, and the user says -Bstatic -lfoo -Bdynamic.
# The host linker takes the archive, so its device code must be in the program.
. "$SUPPORT/lib.sh"

gpu_main hip foo; gpu_unit hip foo
"$AR" rc libfoo.a foo.o
line=(main.o -L. -Wl,-Bstatic -lfoo -Wl,-Bdynamic)

control
hip_link -shared foo.o -o libfoo.so
host_takes 'main foo' "${line[@]}"
hip_gives 'main foo' main.o libfoo.a
trial
hip_gives 'main foo' "${line[@]}"
