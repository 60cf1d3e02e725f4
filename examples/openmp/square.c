#pragma omp declare target
long square(long x) { return x * x; }
#pragma omp end declare target
