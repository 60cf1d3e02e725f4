// Device code on the CPU reads data that a host library's bitcode takes in with .incbin. The data's file
// is in no cache key, so the step is not cached.
//#run ar rc libdata.a data.o
//#run cp a.txt text.txt
//#run $LINK -flto -fuse-ld=lld main.o libdata.a $OPENMP -o app
//#run cp b.txt text.txt
//#run $LINK -flto -fuse-ld=lld main.o libdata.a $OPENMP -o app
//#run ./app
//#prints host b, device b
//--- a.txt
a
//--- b.txt
b
//--- text.txt
a
//--- data.c -flto
__asm__(".section .rodata\n.globl text\n.hidden text\ntext: .incbin \"text.txt\"\n.text");
extern const char text[] __attribute__((visibility("hidden")));
int letter(void) { return text[0]; }
//--- main.omp -foffload-lto
extern "C" int printf(const char *, ...);
#pragma omp begin declare target
extern "C" int letter();
#pragma omp end declare target
int main() {
  int r;
#pragma omp target map(from : r)
  r = letter();
  printf("host %c, device %c\n", letter(), r);
}
