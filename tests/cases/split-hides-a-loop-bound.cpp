// A loop's bound is a constant of another file, which a CPU piece cannot see. Only that piece fails
// to vectorise the loop, so the link must be as silent as the whole one.
//#run $CUT -O2 -shared one.o two.o -o lib.so
//#says linking again, whole, because a step warned
//#run env OFFLINK_SPLIT=max $LINK -O2 -shared one.o two.o -o lib.so
//#silent
//--- one.omp -foffload-lto -O2
#pragma omp begin declare target
extern const int N = 4;
#pragma omp end declare target
void one(volatile float *p) {
#pragma omp target
  p[0] = 1;
}
//--- two.omp -foffload-lto -O2 -w
#pragma omp begin declare target
extern const int N;
#pragma omp end declare target
void two(volatile float *p) {
#pragma omp target
#pragma clang loop vectorize(enable)
  for (int i = 0; i < N; i++) p[0] = i;
}
