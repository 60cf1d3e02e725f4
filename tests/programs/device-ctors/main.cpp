// Constructors that run on the GPU when the image is loaded; kernels of other pieces read what they
// wrote.
//@ languages: hip
#include "check.h"

extern __device__ u32 first, second;
KERNEL(ka) { out[TID] = first * 1000 + second; }
KERNEL(kb);
KERNEL(kc);
int main() {
  RUN(ka, 11022);
  RUN(kb, 11);
  RUN(kc, 22);
  return wrong != 0;
}
