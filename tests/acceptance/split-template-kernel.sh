# Eight files instantiate the same template kernel, each has a static kernel of the same name, and
# a ninth launches kernels that it only declares, which puts their addresses in its device code.
# The linker merges weak symbols but not metadata notes: each kernel must be described once, and
# the eight static ones must all stay.
. "$SUPPORT/lib.sh"
. "$SUPPORT/split.sh"

kernels='template <class T> __global__ void fill(T *p, int n) { for (int i = 0; i < n; i++) p[i] = i * p[n]; }
static __global__ void own(int *p) { *p = N; }
__attribute__((used)) static void launch() { fill<float><<<1, 1>>>(nullptr, 0); own<<<1, 1>>>(nullptr); }'
launcher='KERNEL work2(int *); KERNEL work5(int *);
void launch_others() { work2<<<1, 1>>>(nullptr); work5<<<1, 1>>>(nullptr); }'

gpu_files hip "$kernels" ''
gpu_support hip launcher <<< "$launcher"
gpu_image hip launcher.o
described_once _Z4fillIfEvPT_i work{0..7}
statics=$(awk '$1 == "kernel" && $3 ~ /^_ZL3own/ {print $3}' "$REC/log" | sort -u)
[ "$(wc -l <<< "$statics")" = 8 ] || fail "the static kernels are registered as: $(xargs <<< "$statics")"
described_once $statics
