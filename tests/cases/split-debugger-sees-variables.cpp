// A debugger that stops in a copy of a function sees the file's statics, constants and enums, though
// other pieces have them. The host has other values under the same names.
//#llvm 19 22
//#run $CUT -g -O1 -fuse-ld=lld main.o state.o $OPENMP -o app
//#cut
//#run gdb -nx -batch -iex 'set auto-load off' -ex 'break triple' -ex run -ex 'info line' -ex 'print table' -ex 'print LIMIT' -ex 'print FOLDED' -ex 'print (int)GREEN' ./app
//#shows Line 5 of "state.omp"
//#shows $1 = {11, 23, 33, 44}
//#shows $2 = 77
//#shows $3 = 99
//#shows $4 = 6
//--- state.omp -g -foffload-lto
#pragma omp begin declare target
static int table[4] = {11, 22, 33, 44};
static constexpr int LIMIT = 77;
enum Colour { RED = 5, GREEN };
__attribute__((noinline)) int triple(int x) { return x * 3; }
#pragma omp end declare target
static constexpr int FOLDED = 99;
int look(int i) {
#pragma omp target map(tofrom : i)
  i = table[i]++ % LIMIT % FOLDED + (i == GREEN);
  return i;
}
//--- main.omp -g -foffload-lto
#pragma omp begin declare target
int triple(int);
#pragma omp end declare target
int look(int);
int main(int x, char **) {
  x = look(x);
#pragma omp target map(tofrom : x)
  x = triple(x);
  return x != 66;
}
