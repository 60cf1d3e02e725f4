#include "../gpu/scale.cpp"
