# Kernels in eight files use a support file whose state has no symbol outside it.
# A copy of that file in each piece would count separately, and a piece that only reads a
# variable would fold it to its initial value.
. "$SUPPORT/lib.sh"
. "$SUPPORT/split.sh"

omp_support state <<'END'
long ticket() { static long next; return next++; }
static long scale = 1;
void set_scale(long x) { scale = x; }
long get_scale() { return scale; }
END
omp_support twin <<'END'
static long scale = 7; // the same name, another variable
long twin() { return scale += 7; }
END
omp_files 'long ticket(), get_scale(), twin(); void set_scale(long);' \
  'if (N == 3) set_scale(1000); r = x ? twin() : get_scale() + ticket();'
omp_main '' 'all(0); all(0); all(1);'

device_link main.o k?.o state.o twin.o -o app
prints '1 2 3 1003 1004 1005 1006 1007
1008 1009 1010 1011 1012 1013 1014 1015
14 21 28 35 42 49 56 63' ./app
