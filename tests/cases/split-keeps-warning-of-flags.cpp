// Two files differ in a module flag whose value is an array. LTO warns of that, and no piece would.
//#run $CUT -shared one.o two.o -o lib.so
//#says differ in the module flag SDK Version
//#says warning
//--- one.cu -foffload-lto
__global__ void one() {}
//--- two.cu -foffload-lto -Xclang -target-sdk-version=12.4
__global__ void two() {}
