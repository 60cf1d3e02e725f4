# A user edits one file and links again, four times. An edit can change a piece that does not hold
# the edited file: a variable that only one piece read gains a writer, and a weak function gains a
# strong rival. No cached piece may outlive that.
. "$SUPPORT/lib.sh"
. "$SUPPORT/split.sh"

support() { omp_support support <<END
static long level = 1;
long get() { return level; }
void set(long x) { level = x; }
__attribute__((weak)) long base() { return $1; }
END
}
uses='long get(), base(); void set(long);'
support 10
omp_files "$uses" 'r = base() + (N == 7 ? get() : 0);'
omp_main '' 'all(0);'
again() { device_link main.o k?.o support.o -o app; prints "$1" ./app; }

again '10 10 10 10 10 10 10 11'
support 20
again '20 20 20 20 20 20 20 21'
omp_file 2 "$uses" 'set(5);'
again '20 20 0 20 20 20 20 25'
omp_file 2 "$uses long base() { return 30; }" 'set(5);'
again '30 30 0 30 30 30 30 35'
omp_file 2 "$uses" 'r = base();'
again '20 20 20 20 20 20 20 21'
