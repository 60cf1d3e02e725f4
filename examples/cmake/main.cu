#include "../gpu/main.cpp"
