# A packager links the same OpenMP object in two directories with different TMPDIRs, to a program and with -r.
# The outputs must be the same, byte for byte.
. "$SUPPORT/lib.sh"
export OFFLINK_CACHE=off # a hit would be equal anyway

plain_main foo; omp_unit foo 42
for dir in first second/deeper; do
  mkdir -p $dir/tmp; cp main.o foo.o $dir; cd $dir
  TMPDIR=$PWD/tmp omp_link main.o foo.o -o app
  TMPDIR=$PWD/tmp omp_link -r foo.o -o all.o
  cd "$WORK"
done
cmp -s first/app second/deeper/app || fail "the two programs differ"
cmp -s first/all.o second/deeper/all.o || fail "the two -r outputs differ"
