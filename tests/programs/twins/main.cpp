// Kernels that are equal but for their names, in one file and in two, and kernels that only look so.
//@ languages: hip
//@ every gpu: hip
//@ compile: -Xclang -cuid=main
#include "check.h"
#include "twins.h"

void run_others();
int main() {
  RUN(calling<int>, t + 100 + (t & 3) * (t & 3));
  RUN(calling<char>, t + 200 + (t & 3) * (t & 3));
  RUN(with_a_static<int>, 5);
  RUN(with_a_static<char>, 10);
  RUN(reversing<int>, (127 - t) * 3);
  run_others();
  return wrong != 0;
}
