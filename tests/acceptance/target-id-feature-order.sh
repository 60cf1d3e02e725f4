# A user packages device code by hand and spells the target id gfx90a:xnack+:sramecc+, which the
# compiler writes gfx90a:sramecc+:xnack+. They are one target, so there must be one image.
. "$SUPPORT/lib.sh"

cat > main.hip <<'END'
DEVICE const char *text();
KERNEL main_kernel(const char **p) { *p = text(); }
int main() { main_kernel<<<1, 1>>>(nullptr); }
END
echo 'DEVICE const char *text() { return "packaged by hand"; }' > text.hip
HIP_ARCHS=gfx90a:sramecc+:xnack+
hip_cc main.hip
HIP_ARCHS=gfx90a:xnack+:sramecc+ hip_cc text.hip --offload-device-only -emit-llvm --no-gpu-bundle-output -o text.bc
embed sorted.o text.bc triple=amdgcn-amd-amdhsa,arch=gfx90a:sramecc+:xnack+,kind=hip
embed unsorted.o text.bc triple=amdgcn-amd-amdhsa,arch=gfx90a:xnack+:sramecc+,kind=hip

control
hip_gives main main.o sorted.o
trial
hip_gives main main.o unsorted.o
image_holds $HIP_ARCHS 'packaged by hand'
