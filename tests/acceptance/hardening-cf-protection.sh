# A distribution compiles every object of a HIP shared library with -fcf-protection.
# The library must still be marked IBT and SHSTK; one unmarked object would clear both.
. "$SUPPORT/lib.sh"

# linked without start files, which are not marked on every system
echo '__attribute__((visibility("hidden"))) void *__dso_handle = &__dso_handle;' > handle.c
host_cc handle.c -fcf-protection; gpu_unit hip foo -Xarch_host -fcf-protection
marked() { "$BIN/llvm-readelf" -n libfoo.so | grep -q 'IBT, SHSTK' || fail "the library is not marked IBT and SHSTK"; }

control
host_link -shared -nostdlib -fcf-protection handle.o foo.o -o libfoo.so
marked
trial
gpu_link -shared -nostdlib -fcf-protection handle.o foo.o -o libfoo.so
marked
gpu_link -fuse-ld=lld -Wl,-z,cet-report=error -shared -nostdlib handle.o foo.o -o libfoo.so
marked
grep -qa foo_kernel.kd libfoo.so || grep -qa CCOB libfoo.so || fail "the library has no device code"
