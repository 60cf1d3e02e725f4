//@ nvcc
#include "../files/mix.cpp"
