// Both files are nvcc's.
//@ languages: cuda
//@ pack only: cuda, because nvcc's objects need NVIDIA's own runtime
//@ nvcc
#include "../managed/main.cpp"
