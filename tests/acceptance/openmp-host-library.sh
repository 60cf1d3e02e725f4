# A target region for the host device calls an ordinary static library and the maths library.
# The device shares the host's libraries, so the link must succeed and the region must run.
. "$SUPPORT/lib.sh"

cat > main.c <<'END'
#include <omp.h>
int printf(const char *, ...), plus_one(int);
double cbrt(double);
#pragma omp declare target(plus_one, cbrt)
int main(int x, char **argv) {
#pragma omp target map(tofrom : x)
  x = omp_is_initial_device() ? -1 : plus_one(cbrt(x * 1000.5));
  printf("%d\n", x);
}
END
echo 'int plus_one(int x) { return x + 1; }' > plain.c
omp_cc main.c; host_cc plain.c; "$AR" rc libplain.a plain.o

omp_link main.o libplain.a -lm -o app
prints 11 ./app
