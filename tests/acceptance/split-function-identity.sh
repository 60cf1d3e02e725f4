# One kernel stores the address of a function, and kernels in other files compare it with their
# own idea of that address, then call it. Two files do neither and may be split off.
. "$SUPPORT/lib.sh"
. "$SUPPORT/split.sh"

omp_support ops <<'END'
long triple(long x) { return 3 * x; }
long (*chosen)(long), (*chosen_inline)(long);
END
shared='long triple(long); inline long square(long x) { return x * x; }
extern long (*chosen)(long), (*chosen_inline)(long);'
omp_file 0 "$shared" 'chosen = triple; chosen_inline = square;'
for i in 1 2 3; do omp_file $i "$shared" 'r = (chosen == triple) + 2 * (chosen_inline == square);'; done
for i in 4 5; do omp_file $i "$shared" 'if (chosen && chosen_inline) r = chosen(N) + chosen_inline(N);'; done
for i in 6 7; do omp_file $i "$shared" 'r = triple(x + N) + square(x + N);'; done
omp_main '' 'all(0);'

device_link main.o k?.o ops.o -o app
prints '0 3 3 3 28 40 54 70' ./app
