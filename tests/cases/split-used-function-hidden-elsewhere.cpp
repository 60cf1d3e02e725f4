// A function that must stay in the image is visible where it is defined, and hidden by another file's
// declaration. It is hidden in its piece too, or calls of it would not link.
//#run $CUT -shared a.o b.o c.o -o lib.so
//#cut
//--- a.hip
__device__ int f(int);
__global__ void a(int *p, int (*g)(int)) { *p = f(g(*p)); }
//--- b.hip -fvisibility=default
__device__ __attribute__((noinline, used)) int f(int x) { return x * x; }
__global__ void b(int (**g)(int)) { *g = [](int x) { return x + 1; }; }
//--- c.hip
__global__ void c() {}
