// Options that only tune code reach each piece and its key, and those for the image reach the last link.
//#llvm 19 22
//#run $CUT -shared one.o two.o @ordinary -o lib.so
//#cut
//#never-says not cached
//#says Function Name: one
//#says Function Name: two
//#run $CUT -shared one.o two.o @ordinary -o lib.so
//#never-says cache miss
//#says Function Name: two
// One that the last link alone needs leaves the pieces as they are.
//#run $CUT -shared one.o two.o @ordinary -Xoffload-linker --strip-debug -o lib.so
//#says gfx90a: ld.lld: cache miss
//#never-says (one.o): ld.lld: cache miss
// A file that an option reads is in the key.
//#run $CUT -shared one.o two.o -Xoffload-linker --lto-sample-profile=profile -o lib.so
//#cut
//#run $CUT -shared one.o two.o -Xoffload-linker --lto-sample-profile=profile -o lib.so
//#never-says cache miss
//#run cp other-profile profile
//#run $CUT -shared one.o two.o -Xoffload-linker --lto-sample-profile=profile -o lib.so
//#says input changed: profile
//--- ordinary
-Xoffload-linker --whole-archive -Xoffload-linker --gc-sections
-Xoffload-linker -plugin-opt=-amdgpu-internalize-symbols -Xoffload-linker --lto-partitions=8
-Xoffload-linker -plugin-opt=-amdgpu-early-inline-all=true -Xoffload-linker --lto-newpm-passes=lto<O2>
-Wl,--pass-remarks-analysis=kernel-resource-usage|asm-printer
-Wl,--device-compiler=-ggdb3,--device-compiler=-gdwarf-4,--device-compiler=-gz
//--- profile
absent:1:1
 1: 1
//--- other-profile
absent:2:2
 1: 2
//--- one.hip -g
// Only the other file uses it.
__device__ __attribute__((visibility("default"))) int total;
extern "C" __global__ void one(int *p) { *p = 1; }
//--- two.hip -g
extern __device__ int total;
extern "C" __global__ void two(int *p) { total += *p; }
