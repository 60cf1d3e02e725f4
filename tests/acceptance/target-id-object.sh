# One object is built for gfx90a:xnack+ and gfx90a:xnack-, another for plain gfx90a.
# In either order there must be just those two images, each with both kernels.
. "$SUPPORT/lib.sh"

gpu_unit hip foo
HIP_ARCHS=gfx90a:xnack+,gfx90a:xnack-
gpu_main hip foo; gpu_unit hip foo -o exact.o

control
hip_gives 'main foo' main.o exact.o
trial
hip_gives 'main foo' main.o foo.o
hip_gives 'main foo' foo.o main.o
