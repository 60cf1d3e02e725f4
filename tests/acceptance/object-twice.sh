# An object is on the link line twice. As with host code, that must work if all its definitions
# are weak, and be an error that names the symbol if they are not.
. "$SUPPORT/lib.sh"

cat > soft.c <<'END'
__attribute__((weak)) int soft(void) {
  int x = 0;
#pragma omp target map(from : x)
  x = 42;
  return x;
}
END
omp_cc soft.c; plain_main soft

control
host_link main.o soft.o soft.o -L"$LIB" -lomptarget -lomp -o host-only
trial
omp_link main.o soft.o soft.o -o app
prints 42 ./app

gpu_main hip hard; gpu_unit hip hard
refused hip_link main.o hard.o hard.o -o app
link_says hard_kernel
