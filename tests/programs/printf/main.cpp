// printf from kernels of two pieces.
//@ languages: hip cuda
//@ pack only: cuda, because the simulator has no vprintf
//@ prints: a says 3
//@ prints: b says 70
#include "check.h"

KERNEL(ka) {
  if (TID == 3)
    printf("a says %d\n", TID);
  out[TID] = 1;
}
KERNEL(kb);
int main() {
  RUN(ka, 1);
  RUN(kb, 2);
  return wrong != 0;
}
