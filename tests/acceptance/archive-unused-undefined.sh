# A static library has a member that nothing uses, whose kernel calls a function that is nowhere.
# As with host code, the member must stay out and the link must succeed.
. "$SUPPORT/lib.sh"

cat > unused.hip <<'END'
DEVICE int nowhere();
extern "C" int nowhere_on_host();
KERNEL unused_kernel(int *p) { *p = nowhere(); }
int unused() { unused_kernel<<<1, 1>>>(nullptr); return nowhere_on_host(); }
END
gpu_main hip foo; gpu_unit hip foo; hip_cc unused.hip
"$AR" rc libfoo.a unused.o foo.o

control
host_takes 'main foo' main.o libfoo.a
hip_gives 'main foo' main.o foo.o
trial
hip_gives 'main foo' main.o libfoo.a
