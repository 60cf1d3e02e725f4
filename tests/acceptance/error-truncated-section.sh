# An object's embedded device code is cut short, in the header or in the image.
# The link must stop with an error that names the object: no crash, and no program without its kernels.
. "$SUPPORT/lib.sh"

gpu_main hip
"$BIN/llvm-objcopy" --dump-section .llvm.offloading=whole main.o copy.o
cut_to() { head -c "$1" whole > part; "$BIN/llvm-objcopy" --update-section .llvm.offloading=part main.o damaged.o; }
size=$(wc -c < whole)

control
head -c 200 main.o > damaged.o
refused host_link damaged.o -o app
link_says damaged.o
cut_to "$size"
hip_gives main damaged.o
trial
for length in $((size / 2)) 100 20; do
  cut_to $length
  refused hip_link damaged.o -o refused
  link_says damaged.o
  [ ! -e refused ] || fail "a program was left"
done
