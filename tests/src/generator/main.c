// Each argument is FILE:STEP:X. It has that file run that step, and prints the result.
//
// This refers to every file and is linked first, so the host takes archive members in their order.
#include <stdio.h>

unsigned run0(unsigned, unsigned), run1(unsigned, unsigned), run2(unsigned, unsigned),
    run3(unsigned, unsigned), run4(unsigned, unsigned);
static unsigned (*const files[])(unsigned, unsigned) = {run0, run1, run2, run3, run4};

// What plain C++ has for `extern __shared__`.
unsigned dynamic_shared[64];

int main(int count, char **arguments) {
  setvbuf(stdout, NULL, _IOLBF, 0);
  for (int i = 1; i < count; i++) {
    unsigned file, step, x;
    if (sscanf(arguments[i], "%u:%u:%u", &file, &step, &x) != 3)
      return 2;
    printf("file %u step %u: %08x\n", file, step, files[file](step, x));
  }
}
