long square(long x);
#pragma omp declare target(square)

long sum_of_squares(long count) {
  long sum = 0;
#pragma omp target map(tofrom : sum)
  for (long i = 1; i <= count; i++)
    sum += square(i);
  return sum;
}
