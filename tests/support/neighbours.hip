// Each line can stand before or after sliced_kernel.hip.
__attribute__((global)) void unrolled(double *p) { _Pragma("unroll") for (int i = 0; i < 9; i++) p[i] += p[i + 1]; }
struct Pair { float a, b; }; __attribute__((global)) void same_shape(Pair *p) { p->a = p[1].b * 3.5f; }
__attribute__((global)) void talks() { say("text"); say("more"); }
enum Colour { RED, GREEN }; __attribute__((device)) Colour colour = GREEN;
__attribute__((global)) void fenced(int *p) { __hip_atomic_fetch_add(p, 1, __ATOMIC_RELAXED, 2); asm volatile("s_nop 1"); }
int on_the_host(int x) { return x * 3; }
static constexpr int SIZE = 77; __attribute__((global)) void sized(int *p) { *p = SIZE; }
namespace other { int f(); } using other::f;
