// The second file is an object of clang's old offloading driver.
//@ languages: hip
//@ upstream fails: hip, because it does not read bundles
#include "../files/main.cpp"
