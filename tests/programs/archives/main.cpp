// The second file is a member of an archive.
//@ languages: hip cuda
#include "../files/main.cpp"
