// The fat binary is compressed.
//@ languages: hip cuda
//@ needs clang, because its link options are clang's
//@ pack only: cuda, because the simulator's loader cannot decompress
//@ upstream fails: hip-22, because ROCm 6.3 cannot read its version of the header
//@ link: -Wl,--compress
#include "../files/main.cpp"
