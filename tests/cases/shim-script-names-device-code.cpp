// GCC links through the shims, and the only device code comes by way of a linker script or an option
// that offlink does not follow. The linker's trace shows it, and the region runs on the device.
//#run offlink shims --linker as
//#run ar rc libseven.a seven.o
//#run gcc -Bas main.o assert.ld $OPENMP -o app
//#run ./app
//#prints 7
//#run gcc -Bas main.o -Wl,-T,sections.ld $OPENMP -o app
//#run ./app
//#prints 7
//#run clang -Bas -fuse-ld=lld main.o stub.o -Wl,--remap-inputs=stub.o=seven.o $OPENMP -o app
//#run ./app
//#prints 7
// Without a runtime on the line, only the output shows it.
//#run gcc -Bas -shared stub2.o -Wl,-T,sections.ld -o lib.so
//#run offlink check lib.so
//#shows 1 of 1
// A link with such a script and no device code is the linker's own.
//#run gcc main.o stub.o -Wl,-T,plain.ld -o theirs
//#run gcc -Bas main.o stub.o -Wl,-T,plain.ld -o ours
//#silent
//#run cmp ours theirs
//#fails gcc -Bas main.o -Wl,-T,plain.ld -o ours
//#says undefined reference
//#never-says offlink
//--- assert.ld
ASSERT(1 == 1, "never")
GROUP(libseven.a)
//--- sections.ld
SECTIONS { .text.hot : { seven.o(.text) } } INSERT AFTER .text;
//--- plain.ld
SECTIONS { .text.hot : { *(.text.hot) } } INSERT AFTER .text;
//--- seven.omp
extern "C" int seven() {
  int x = 0;
#pragma omp target map(from : x)
  x = 7;
  return x;
}
//--- stub.c
int seven(void) { return -1; }
//--- stub2.c
int other(void) { return 0; }
//--- main.c
int printf(const char *, ...), seven(void);
int main(void) { printf("%d\n", seven()); }
