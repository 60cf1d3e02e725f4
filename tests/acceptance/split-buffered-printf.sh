# With buffered printf the formats travel in the metadata note. The ROCm runtime drops a second note
# that has formats, and its kernels with it, so one note must hold them all.
. "$SUPPORT/lib.sh"
. "$SUPPORT/split.sh"

for i in "${FILES[@]}"; do
  gpu_file hip $i 'extern "C" __device__ int printf(const char *, ...);' \
    "printf(\"format $i: %d\\n\", p[0]);" -mprintf-kind=buffered
done
gpu_support hip buffer -mprintf-kind=buffered <<'END'
__device__ char buffer[4096];
extern "C" __device__ __attribute__((address_space(1))) char *__printf_alloc(unsigned size) {
  static unsigned used;
  return (__attribute__((address_space(1))) char *)buffer + __atomic_fetch_add(&used, size, __ATOMIC_RELAXED);
}
END

gpu_image hip buffer.o
described_once work{0..7}
"$BIN/llvm-readelf" --notes "$IMAGE" > notes
lists=$(grep -c amdhsa.printf notes) || true
[ "$lists" = 1 ] || fail "$lists notes have printf formats"
for i in "${FILES[@]}"; do grep -q "format $i:" notes || fail "the format of file $i is missing"; done
