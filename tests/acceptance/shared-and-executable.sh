# A shared library and the executable that uses it both have OpenMP target regions.
# Each must register its own, and both must run on the device.
. "$SUPPORT/lib.sh"

omp_unit foo 1; omp_unit bar 2; plain_main foo bar

omp_link -shared foo.o -o libfoo.so
omp_link main.o bar.o -L. -lfoo -Wl,-rpath,"$WORK" -o app
prints $'1\n2' ./app
