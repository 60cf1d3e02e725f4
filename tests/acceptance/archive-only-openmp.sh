# A user keeps every OpenMP target region, and main itself, in static libraries.
# The region must run on the device, as it does when the objects are named.
. "$SUPPORT/lib.sh"

plain_main foo; omp_unit foo 42
"$AR" rc libmain.a main.o; "$AR" rc libfoo.a foo.o

control
omp_link main.o foo.o -o plain
prints 42 ./plain
trial
omp_link libmain.a libfoo.a -o app
prints 42 ./app
