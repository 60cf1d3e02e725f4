// One file is clang's, and the other nvcc's.
//@ languages: cuda
//@ pack only: cuda, because nvcc's objects need NVIDIA's own runtime
#include "../files/main.cpp"
