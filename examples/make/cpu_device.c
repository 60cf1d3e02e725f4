// Flang's kernels call the GPU's runtime also when the device is the CPU. Leave this out for a GPU.
#pragma omp declare target
int __kmpc_target_init(void *kernel, void *launch) { return -1; }
void __kmpc_target_deinit(void) {}
#pragma omp end declare target
