# A user links a HIP program of two files, built for two GPUs, whose kernel calls across them.
# One fat binary must be registered, hold the kernel for both GPUs, and be unregistered at exit.
. "$SUPPORT/lib.sh"

cat > main.hip <<'END'
DEVICE int twice(int);
KERNEL hello(int *p) { *p = twice(*p); }
int main() { hello<<<1, 1>>>(nullptr); }
END
echo 'DEVICE int twice(int x) { return 2 * x; }' > twice.hip
HIP_ARCHS=gfx90a,gfx1100
hip_cc main.hip; hip_cc twice.hip

hip_link main.o twice.o -o app
gpu_run ./app
has_archs gfx90a gfx1100
has_kernel hello gfx90a gfx1100
[ "$(cut -d' ' -f1 "$REC/log" | xargs)" = 'fatbin kernel launch unregister' ] || fail "the runtime saw: $(xargs < "$REC/log")"
