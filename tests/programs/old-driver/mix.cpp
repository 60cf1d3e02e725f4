//@ compile: --no-offload-new-driver
#include "../files/mix.cpp"
