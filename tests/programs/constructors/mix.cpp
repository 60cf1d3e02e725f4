#include "../files/mix.cpp"
