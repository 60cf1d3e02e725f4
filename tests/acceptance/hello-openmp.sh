# A user links a C program of two files with a target region that calls across them.
# The region must run on the device, and the link must be silent and leave no temporary files.
. "$SUPPORT/lib.sh"

cat > main.c <<'END'
#include <omp.h>
#include <stdio.h>
int twice(int);
#pragma omp declare target(twice)
int main(void) {
  int x = 0, on_host = 1;
#pragma omp target map(from : x, on_host)
  { x = twice(21); on_host = omp_is_initial_device(); }
  printf("%d %d\n", x, on_host);
}
END
cat > twice.c <<'END'
#pragma omp declare target
int twice(int x) { return 2 * x; }
#pragma omp end declare target
END
omp_cc main.c; omp_cc twice.c

omp_link main.o twice.o -o app
[ ! -s link.log ] || fail "the link printed: $(head -n1 link.log)"
no_temp_files
prints '42 0' ./app
