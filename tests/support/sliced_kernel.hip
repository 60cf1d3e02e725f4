// A kernel with a lambda, a struct, a literal, assembly code, an atomic and a loop that is unrolled.
struct Point {
  float x, y;
};
template <class F> __attribute__((device, noinline)) float apply(F f, Point p) { return f(p); }
extern "C" __attribute__((global)) void k(Point *p, int *n) {
  int sum = 0;
#pragma unroll
  for (int i = 0; i < 4; i++)
    sum += n[i] * i;
  asm volatile("s_nop 0");
  __hip_atomic_fetch_add(n, sum, __ATOMIC_RELAXED, 3);
  say("text");
  p->x = apply([=](Point q) { return q.x * 3.5f + q.y + sum; }, p[1]);
}
