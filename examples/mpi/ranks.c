// Each rank sums its share of the squares on the device.
#include <mpi.h>
#include <stdio.h>

long square(long x);
#pragma omp declare target(square)

int main(int argc, char **argv) {
  int rank, ranks;
  long share = 0, sum = 0;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
#pragma omp target map(tofrom : share)
  for (long i = 1 + rank; i <= 1000; i += ranks)
    share += square(i);
  MPI_Reduce(&share, &sum, 1, MPI_LONG, MPI_SUM, 0, MPI_COMM_WORLD);
  if (rank == 0)
    printf("the sum is %ld\n", sum);
  return MPI_Finalize();
}
