# Kernels in eight files share a variable that the host reads and writes, and three that every
# file defines: an inline variable, the static of an inline function, and a static member of a
# template. Each must exist once.
. "$SUPPORT/lib.sh"
. "$SUPPORT/split.sh"

omp_support data <<< 'long total = 5;'
omp_files 'extern long total;
inline long visits = 100;
inline long ticket() { static long next; return next++; }
template <class T> struct Pool { static T take() { static T left = 50; return left--; } static T used; };
template <class T> T Pool<T>::used = 20;' \
  'r = x == 0 ? total += N : x == 1 ? visits++ : x == 2 ? ticket() : x == 3 ? Pool<long>::take() : Pool<long>::used++;'
omp_main 'extern long total;
#pragma omp declare target(total)' '
  total = 1000;
#pragma omp target update to(total)
  for (int x = 0; x < 5; x++) all(x);
  printf("%ld ", total);
#pragma omp target update from(total)
  printf("%ld\n", total);'

device_link main.o k?.o data.o -o app
prints '1000 1001 1003 1006 1010 1015 1021 1028
100 101 102 103 104 105 106 107
0 1 2 3 4 5 6 7
50 49 48 47 46 45 44 43
20 21 22 23 24 25 26 27
1000 1028' ./app
