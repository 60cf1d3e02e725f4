// Functions of another file read what only the launch knows; each kernel must pass it on.
//@ languages: hip
#include "check.h"

__device__ u32 sizes(), ids();
KERNEL(ka) { out[TID] = sizes(); }
KERNEL(kb);
int main() {
  RUN(ka, 128 * 1000 + 128);
  dim3 grid(2), block(4);
  grid.y = 2, block.y = 3, block.z = 2;
  kb<<<grid, block>>>(output());
  fetch();
  for (u32 i = 0; i < 96; i++)
    expect("kb", got[i], i + 1);
  return wrong != 0;
}
