# Device constructors in a support file and in eight kernel files append to one list.
# Each must run once, in link order, however many pieces use the file that holds it.
. "$SUPPORT/lib.sh"
. "$SUPPORT/split.sh"

omp_support list <<'END'
volatile long list;
long append(long digit) { return list = list * 10 + digit; }
long read_list() { return list; }
END
omp_support late <<'END'
long append(long);
long late_seen = append(9);
long late() { return late_seen; }
END
for i in "${FILES[@]}"; do
  omp_file $i "long append(long), read_list(), late(); long seen$i = append(N + 1);" \
    "r = x == 0 ? seen$i : x == 1 ? late() : read_list();"
done
omp_main '' 'all(0); printf("%ld %ld %ld\n", work1(1), work2(2), work7(2));'

device_link main.o list.o k[4-7].o late.o k[0-3].o -o app
prints '567891 5678912 56789123 567891234 5 56 567 5678
56789 567891234 567891234' ./app
