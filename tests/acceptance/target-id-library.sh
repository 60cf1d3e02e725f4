# A program built for gfx90a:xnack+ and gfx90a:xnack- uses a static library built for plain gfx90a.
# The library must join both images, whether it comes after the object or (with lld) before it.
. "$SUPPORT/lib.sh"

gpu_unit hip foo; "$AR" rc libfoo.a foo.o
HIP_ARCHS=gfx90a:xnack+,gfx90a:xnack-
gpu_main hip foo; gpu_unit hip foo -o exact.o

control
hip_gives 'main foo' main.o exact.o
trial
hip_gives 'main foo' main.o libfoo.a
hip_gives 'main foo' -fuse-ld=lld libfoo.a main.o
image_flags gfx90a:xnack+ gfx90a xnack+
image_flags gfx90a:xnack- gfx90a xnack-
