#include <omp.h>
#include <stdio.h>

#pragma omp declare target
extern int counter;
int parallel_sum(int n), escaped(int n), team_info(), bump();
#pragma omp end declare target
int generic_region(), spmd_region(), shared_runtime_state();
