# A user compiles and links two HIP files in one command, without -fgpu-rdc, with the ROCm device libraries.
# Both kernels must be registered with their own code.
. "$SUPPORT/lib.sh"

stub_runtime
cat > main.hip <<'END'
extern "C" __device__ float __ocml_sin_f32(float);
extern "C" void foo();
KERNEL main_kernel(float *p) { *p = __ocml_sin_f32(*p); }
int main() { main_kernel<<<1, 1>>>(nullptr); foo(); }
END
cat > foo.hip <<'END'
KERNEL foo_kernel(int *p) { *p = 1; }
extern "C" void foo() { foo_kernel<<<1, 1>>>(nullptr); }
END

links "$CXX" "${B[@]}" --offload-new-driver --offload-arch=gfx90a -mcode-object-version=5 \
  -nogpuinc -no-hip-rt --rocm-device-lib-path="$ROCM_DEVICE_LIBS" -include gpu.h -O1 main.hip foo.hip "${STUB[@]}" -o app
gpu_run ./app
only_kernels 'main foo' gfx90a
