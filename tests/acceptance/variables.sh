# One file defines __device__ and __constant__ variables, and another uses them through extern.
# Each must be registered once, with its size and constness, and be in the image; for HIP and for CUDA.
. "$SUPPORT/lib.sh"

cat > data.gpu <<'END'
__device__ int counter = 1;
__constant__ double table[4] = {1, 2, 3, 4};
void *addresses[] = {&counter, table};
END
cat > main.gpu <<'END'
extern __device__ int counter;
extern __constant__ double table[4];
KERNEL main_kernel(double *p) { *p = table[counter++]; }
int main() { main_kernel<<<1, 1>>>(nullptr); }
END

for pair in hip:gfx90a cuda:sm_80; do
  kind=${pair%:*}
  "${kind}_cc" data.gpu; "${kind}_cc" main.gpu
  "${kind}_gives" main main.o data.o
  all_present "${pair#*:}"
  saw=$(grep ^var "$REC/log" | cut -d' ' -f3- | sort | xargs)
  [ "$saw" = 'counter 4 0 0 table 32 0 1' ] || fail "$kind: name, size, extern and constant are: $saw"
done
