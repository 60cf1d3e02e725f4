# CUDA kernels in eight files share a device variable, constant memory that the host fills, and
# state with no outside name. Each must be stored once, and nothing the host can write may be folded.
. "$SUPPORT/lib.sh"
. "$SUPPORT/split.sh"

gpu_support cuda data <<'END'
__device__ int shared_total;
__constant__ int host_table[4] = {0x1234561, 0x1234561, 0x1234561, 0x1234561};
static __device__ int file_state = 0x1234562;
DEVICE int ticket() { static int local_state; return local_state++; }
DEVICE void put(int x) { file_state = x; }
DEVICE int get() { return file_state + host_table[1]; }
END
gpu_files cuda 'extern __device__ int shared_total; extern __constant__ int host_table[4];
DEVICE int ticket(); DEVICE int get(); DEVICE void put(int);
inline __device__ int serial() { static int inline_state; return inline_state++; }' \
  'if (N == 3) put(p[2]); p[0] = (shared_total += host_table[2]) + ticket() + serial() + get();'

gpu_image cuda data.o
has_var shared_total sm_80; has_var host_table sm_80
stored_once shared_total host_table file_state local_state inline_state
"$CUDA/bin/nvdisasm" -c "$IMAGE" > code
! grep -qE '0x(123456[12]|2468ac3)' code || fail "an initial value was folded into the code"
