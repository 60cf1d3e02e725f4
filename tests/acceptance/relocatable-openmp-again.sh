# An OpenMP object linked with -r goes into an offload link with another OpenMP object.
# Its finished image must be left alone, and both regions must run on the device.
. "$SUPPORT/lib.sh"

omp_unit foo 1; omp_unit bar 2; plain_main foo bar

control
omp_link main.o foo.o bar.o -o plain
prints $'1\n2' ./plain
trial
omp_link -r foo.o -o vendor.o
omp_link main.o vendor.o bar.o -o app
prints $'1\n2' ./app
