#include "timed.h"

extern __device__ unsigned total;
extern __constant__ unsigned factors[2];

__global__ void add_factors() { total += factors[0] + factors[1]; }

void launch_add_factors() { add_factors<<<1, 1>>>(); }
