# Eight HIP files and a support file have device constructors. LTO makes one kernel, amdgcn.device.init,
# that runs them all: the image needs one such kernel, and one entry for each constructor.
. "$SUPPORT/lib.sh"
. "$SUPPORT/split.sh"

gpu_support hip support -fgpu-allow-device-init <<'END'
struct Table { int x; __device__ Table() { asm volatile("v_mov_b32 %0, 1" : "=v"(x)); } };
__device__ Table table;
DEVICE int support() { return table.x; }
END
for i in "${FILES[@]}"; do
  gpu_file hip $i "DEVICE int support();
struct Small$i { int x; __device__ Small$i() { asm volatile(\"v_mov_b32 %0, 2\" : \"=v\"(x)); } };
__device__ Small$i small$i;" "p[0] = support() + small$i.x;" -fgpu-allow-device-init
done

gpu_image hip support.o
described_once amdgcn.device.init work{0..7}
entries=$(("$("$BIN/llvm-size" -A "$IMAGE" | awk '$1 == ".init_array" {n = $2} END {print n + 0}')" / 8))
[ $entries = 9 ] || fail "$entries constructors will run, not 9"
