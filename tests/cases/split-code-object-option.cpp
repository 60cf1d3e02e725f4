// The code leaves its code object version open, and an option of the device linker sets it for all pieces.
//#run $CUT -shared one.o two.o -Xoffload-linker -plugin-opt=-amdhsa-code-object-version=4 -Wl,--save-temps -o lib.so
//#cut
//#run llvm-readelf --file-header lib.so.offlink/gfx90a.img
//#shows ABI Version:                       2
// Each piece's own files are kept beside it.
//#run ls lib.so.offlink
//#shows .o.resolution.txt
//--- one.hip -Xclang -mcode-object-version=none
__global__ void one() {}
//--- two.hip -Xclang -mcode-object-version=none
__global__ void two() {}
