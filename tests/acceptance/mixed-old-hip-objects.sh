# A user links new objects with a HIP library that the old driver compiled with -fgpu-rdc.
# The library's kernel must be linked and registered, as the old driver's link does.
. "$SUPPORT/lib.sh"

gpu_unit hip foo --no-offload-new-driver
gpu_main hip foo; hip_cc main.hip --no-offload-new-driver -o old-main.o; stub_runtime

control
links "$CC" --no-offload-new-driver --hip-link -fgpu-rdc --offload-arch=gfx90a -nogpulib -no-hip-rt \
  old-main.o foo.o "${STUB[@]}" -o app
gpu_run ./app
only_kernels 'main foo' gfx90a
trial
hip_gives 'main foo' main.o foo.o
