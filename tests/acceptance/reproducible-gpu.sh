# A packager links the same HIP or CUDA object, for two GPUs, in two directories with different TMPDIRs.
# The two programs must be the same, byte for byte.
. "$SUPPORT/lib.sh"
export OFFLINK_CACHE=off # a hit would be equal anyway

HIP_ARCHS=gfx90a,gfx1100 CUDA_ARCHS=sm_80,sm_90
for kind in hip cuda; do
  gpu_main $kind
  for dir in first second/deeper; do
    mkdir -p $dir/tmp; cp main.o $dir; cd $dir
    TMPDIR=$PWD/tmp "${kind}_link" main.o -o app
    cd "$WORK"
  done
  cmp -s first/app second/deeper/app || fail "the two $kind programs differ"
done
