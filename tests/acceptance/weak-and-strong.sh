# One object has a weak default for a device function, another the strong definition.
# The strong one must win in either order, for HIP and for CUDA.
. "$SUPPORT/lib.sh"

cat > main.gpu <<'END'
DEVICE __attribute__((weak)) const char *pick() { return "weak default"; }
KERNEL main_kernel(const char **p) { *p = pick(); }
int main() { main_kernel<<<1, 1>>>(nullptr); }
END
echo 'DEVICE const char *pick() { return "strong choice"; }' > strong.gpu

hip_cc main.gpu; hip_cc strong.gpu
for order in 'main.o strong.o' 'strong.o main.o'; do
  hip_gives main $order
  image_holds gfx90a 'strong choice'
  image_lacks gfx90a 'weak default'
done
cuda_cc main.gpu; cuda_cc strong.gpu
cuda_gives main main.o strong.o
image_holds sm_80 'strong choice'
