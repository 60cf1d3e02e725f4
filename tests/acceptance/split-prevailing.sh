# Every file has weak defaults. The definition that wins in the whole job must win in each piece,
# though it lies in a file that the piece seems not to need: a strong one beats all weak ones,
# and otherwise the first weak one wins. A weak reference must find a definition anywhere.
# Copies of an inline function differ if it uses a header's static variable: the first copy wins.
. "$SUPPORT/lib.sh"
. "$SUPPORT/split.sh"

weak='__attribute__((weak)) long first() { return 10 + N; }
extern const long limit; long hook();
static long calls;
__attribute__((noinline)) inline long count() { return ++calls; }'
defaults='__attribute__((weak)) long hook() { return 0; }
__attribute__((weak)) const long limit = 0;
__attribute__((weak)) long optional();'
strong='long hook() { return 200; } const long limit = 3000; long optional() { return 40000; }'
body='r = x ? count() : first() + hook() + limit;'
for i in 0 1 2 3 4 5; do omp_file $i "$weak $defaults" "$body"; done
omp_file 6 "$weak $defaults" "$body if (!x && optional) r += optional();"
omp_file 7 "$weak $strong" "$body"
omp_main '' 'all(0); all(1);'

device_link main.o k?.o -o app
prints '3210 3210 3210 3210 3210 3210 43210 3210
1 2 3 4 5 6 7 8' ./app
device_link main.o k5.o k[0-46-7].o -o app
prints '3215 3215 3215 3215 3215 3215 43215 3215
1 2 3 4 5 6 7 8' ./app
