# A program for gfx90a uses a library built for gfx90a and gfx908, with an unused member for gfx1100.
# There must be a whole gfx90a image, and no image for the others, which would lack the program's kernel.
. "$SUPPORT/lib.sh"

gpu_main hip foo
HIP_ARCHS=gfx908,gfx90a gpu_unit hip foo
HIP_ARCHS=gfx1100 gpu_unit hip unused
"$AR" rc libfoo.a unused.o foo.o

hip_gives 'main foo' main.o libfoo.a
