# A device function is defined twice (HIP), or nowhere (CUDA).
# The error must name the symbol and the user's files, and no temporary file.
. "$SUPPORT/lib.sh"

echo 'DEVICE int clash() { return 1; }' > clash.hip
echo 'int clash(void) { return 1; }' > clash.c
echo 'DEVICE int nowhere(); KERNEL bad_kernel(int *p) { *p = nowhere(); }' > solver.cu
hip_cc clash.hip -o left.o; hip_cc clash.hip -o right.o -DRIGHT; cuda_cc solver.cu; plain_main
mkdir host; host_cc clash.c -o host/left.o; cp host/left.o host/right.o
names() {
  for text; do link_says "$text"; done
  ! grep -qF "$TMPDIR/" link.log || fail "the error names a temporary file: $(grep -m1 -F "$TMPDIR/" link.log)"
}

control
refused host_link main.o host/left.o host/right.o -o app
names clash left.o right.o
trial
refused hip_link main.o left.o right.o -o app
names clash left.o right.o
refused cuda_link main.o solver.o -o app
names nowhere solver.o
