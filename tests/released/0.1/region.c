int region(void) {
  int x = 0;
#pragma omp target map(from : x)
  x = 7;
  return x;
}
