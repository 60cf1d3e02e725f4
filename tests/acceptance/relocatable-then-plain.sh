# A vendor links its OpenMP objects with -r, so that customers can link with no offload flags.
# The customer's plain link must give a program whose regions run on the device.
. "$SUPPORT/lib.sh"

omp_unit foo 1; omp_unit bar 2; plain_main foo bar

omp_link -r foo.o bar.o -o vendor.o
host_link main.o vendor.o -L"$LIB" -Wl,-rpath,"$LIB" -lomptarget -lomp -o app
prints $'1\n2' ./app
