// With --gc-sections, kernels that nothing launches only trap. The image must load all the same, and have the others.
//@ languages: hip cuda
//@ needs clang
//@ compile: -ffunction-sections
//@ link: -Wl,--gc-sections,-z,nostart-stop-gc
#include "check.h"

KERNEL(scale);
void run_library();
static KERNEL(unused_here) { out[TID] = 1; }
void never_called() { RUN(unused_here, 1); }

int main() {
  RUN(scale, t * 3 + 1);
  run_library();
  return wrong != 0;
}
