# A program has a weak function for host and device; an unused archive member has a strong one.
# The host linker keeps the weak one, so the device must too, or the two sides would disagree.
. "$SUPPORT/lib.sh"

cat > main.hip <<'END'
extern "C" int puts(const char *);
DEVICE __host__ __attribute__((weak)) const char *pick() { return "weak default"; }
KERNEL main_kernel(const char **p) { *p = pick(); }
int main() { main_kernel<<<1, 1>>>(nullptr); puts(pick()); }
END
echo 'DEVICE __host__ const char *pick() { return "strong choice"; }' > strong.hip
hip_cc main.hip; hip_cc strong.hip
"$AR" rc libstrong.a strong.o

control
host_takes main main.o libstrong.a
hip_gives main main.o
image_holds gfx90a 'weak default'
trial
hip_gives main main.o libstrong.a
[ "$(cat run.out)" = 'weak default' ] || fail "the host uses the $(cat run.out)"
image_lacks gfx90a 'strong choice'
image_holds gfx90a 'weak default'
