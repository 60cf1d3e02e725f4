# A kernel calls a device function in an archive member, which calls one in an earlier member.
# Host code refers to neither. Both must be linked, for HIP and for CUDA.
. "$SUPPORT/lib.sh"

cat > main.gpu <<'END'
DEVICE const char *outer();
KERNEL main_kernel(const char **p) { *p = outer(); }
int main() { main_kernel<<<1, 1>>>(nullptr); }
END
echo 'DEVICE const char *inner(); DEVICE const char *outer() { return inner(); }' > outer.gpu
echo 'DEVICE const char *inner() { return "innermost"; }' > inner.gpu

for pair in hip:gfx90a cuda:sm_80; do
  kind=${pair%:*}
  for name in main outer inner; do "${kind}_cc" $name.gpu; done
  rm -f libdev.a; "$AR" rc libdev.a inner.o outer.o
  "${kind}_gives" main main.o libdev.a
  image_holds "${pair#*:}" innermost
done
