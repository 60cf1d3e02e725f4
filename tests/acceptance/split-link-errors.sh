# Two files that would never share a piece define the same device function, and then a kernel calls
# one that nothing defines. The whole link refuses both, and so must a split one.
. "$SUPPORT/lib.sh"
. "$SUPPORT/split.sh"

gpu_files hip '' ''
gpu_image hip
for i in 1 6; do gpu_file hip $i 'DEVICE int clash(int x) { return x + N; }' 'p[0] = clash(p[1]);'; done
if [ "$LLVM" != 19 ]; then # the wrapper of LLVM 19 takes the first definition and says nothing
  refused hip_link -O2 main.o k?.o -o app
  link_says clash
fi
gpu_file hip 6 'DEVICE int nowhere(int);' 'p[0] = nowhere(p[1]);'
refused hip_link -O2 main.o k?.o -o app
link_says nowhere
