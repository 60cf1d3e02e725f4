//@ archive
#include "../files/mix.cpp"
