// Objects made by a kernel of one file, used by a kernel of another, with the methods in a third.
//@ languages: hip cuda
#include "check.h"
#include "shape.h"

KERNEL(make);
KERNEL(apart);
KERNEL(use) {
  auto *s = (Shape *)space[TID];
  out[TID] = s->area() + s->sides();
}
int main() {
  RUN(make, 0);
  RUN(use, t % 3 ? t * t + 4 : t);
  RUN(apart, t);
  return wrong != 0;
}
