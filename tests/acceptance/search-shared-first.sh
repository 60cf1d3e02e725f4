# A directory holds libfoo.so and libfoo.a, and the user says -lfoo.
# The host linker takes the shared one, so the archive's device code must stay out of the program.
. "$SUPPORT/lib.sh"

gpu_main hip foo; gpu_unit hip foo
"$AR" rc libfoo.a foo.o
hip_link -shared foo.o -o libfoo.so

hip_gives 'main foo' main.o -L. -lfoo -Wl,-rpath,"$WORK"
