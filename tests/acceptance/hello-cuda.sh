# A user links a CUDA program of two files, built for two GPUs, whose kernel calls across them.
# One fat binary must be registered, hold the kernel for both GPUs, and be unregistered at exit.
. "$SUPPORT/lib.sh"

cat > main.cu <<'END'
DEVICE int twice(int);
KERNEL hello(int *p) { *p = twice(*p); }
int main() { hello<<<1, 1>>>(nullptr); }
END
echo 'DEVICE int twice(int x) { return 2 * x; }' > twice.cu
CUDA_ARCHS=sm_80,sm_90
cuda_cc main.cu; cuda_cc twice.cu

cuda_link main.o twice.o -o app
gpu_run ./app
has_archs sm_80 sm_90
has_kernel hello sm_80 sm_90
[ "$(cut -d' ' -f1 "$REC/log" | xargs)" = 'fatbin kernel launch unregister' ] || fail "the runtime saw: $(xargs < "$REC/log")"
