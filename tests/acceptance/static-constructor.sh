# A C++ global runs a target region, or launches a HIP kernel, in its constructor and in its destructor.
# The device code must be registered before the first and stay so until after the second.
. "$SUPPORT/lib.sh"

cat > omp.cpp <<'END'
#include <omp.h>
extern "C" int printf(const char *, ...);
static int on_device(int value) {
#pragma omp target map(tofrom : value)
  value = omp_is_initial_device() ? -1 : value;
  return value;
}
struct Global {
  Global() { printf("%d\n", on_device(1)); }
  ~Global() { printf("%d\n", on_device(3)); }
} global __attribute__((init_priority(200)));
int main() { printf("%d\n", on_device(2)); }
END
cat > main.hip <<'END'
KERNEL main_kernel(int *p) { *p = 1; }
struct Global {
  Global() { main_kernel<<<1, 1>>>(nullptr); }
  ~Global() { main_kernel<<<1, 1>>>(nullptr); }
} global __attribute__((init_priority(200)));
int main() {}
END
omp_cc omp.cpp -fno-exceptions; hip_cc main.hip -fno-exceptions

hip_gives main main.o
[ "$(grep -c ^launch "$REC/log")" = 2 ] || fail "the runtime saw: $(xargs < "$REC/log")"
omp_link omp.o -o app
prints $'1\n2\n3' ./app
