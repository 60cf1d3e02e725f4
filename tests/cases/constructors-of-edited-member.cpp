// A member's constructor reads what the program's has written. The member's bitcode is edited for its
// unused declarations, and that must not move its constructors to the front. The variable is volatile,
// or LLVM would run the second at compile time.
//#run ar rc lib.a member.o
//#run $LINK main.o lib.a $OPENMP -o app
//#run ./app
//#prints 10
//--- main.omp -foffload-lto -O0
#pragma omp begin declare target
extern "C" int atoi(const char *);
volatile int base;
struct First {
  First() { base = atoi("5"); }
} first;
#pragma omp end declare target
extern "C" int printf(const char *, ...);
extern "C" long get();
int main() { printf("%ld\n", get()); }
//--- member.omp -foffload-lto -O0
#pragma omp begin declare target
extern volatile int base;
struct Second {
  int doubled;
  Second() { doubled = base * 2; }
} second;
#pragma omp end declare target
extern "C" long get() {
  long r = 0;
#pragma omp target map(tofrom : r)
  {
    static int calls;
    calls++;
    r = second.doubled;
  }
  return r;
}
