# A user compiles HIP with -flto, or -flto=thin, so the host objects and archive members are bitcode.
# Their device code must be found and linked.
. "$SUPPORT/lib.sh"

cat > main.hip <<'END'
extern "C" int foo();
KERNEL main_kernel(int *p) { *p = 1; }
int main() { main_kernel<<<1, 1>>>(nullptr); foo(); }
END
for lto in -flto -flto=thin; do
  hip_cc main.hip $lto; gpu_unit hip foo $lto
  rm -f libfoo.a; "$AR" rc libfoo.a foo.o
  hip_gives 'main foo' $lto -fuse-ld=lld main.o libfoo.a
done
