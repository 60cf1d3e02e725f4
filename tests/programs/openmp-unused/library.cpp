//@ compile: -ffunction-sections
int sum_below(int n) {
  int sum = 0;
#pragma omp target teams distribute parallel for reduction(+ : sum) num_teams(2)
  for (int i = 0; i < n; i++)
    sum += i;
  return sum;
}

void never_called(double *values, int n) {
#pragma omp target teams map(tofrom : values[:n])
  {
    double first = values[0];
#pragma omp parallel for
    for (int i = 0; i < n; i++)
      values[i] /= first;
  }
}
