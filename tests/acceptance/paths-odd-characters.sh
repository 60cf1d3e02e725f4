# A user's directories, objects and program have spaces, commas, = and non-ASCII letters in their names.
# HIP and CUDA links must work as with plain names.
. "$SUPPORT/lib.sh"

dir='my größe, v=2'; mkdir "$dir"
for kind in hip cuda; do gpu_unit $kind foo -o "$dir/é, $kind=1.o"; done
plain_main foo

control
host_takes foo main.o "$dir/é, hip=1.o"
cp "$dir/é, cuda=1.o" foo.o; cuda_gives foo main.o foo.o
trial
for pair in hip:gfx90a cuda:sm_80; do
  kind=${pair%:*}
  "${kind}_link" main.o "$dir/é, $kind=1.o" -o "$dir/my app, $kind=ü"
  gpu_run "$dir/my app, $kind=ü"
  only_kernels foo "${pair#*:}"
done
