# A support file defines a routine that only the code generator calls, so no module mentions it.
# Every piece must use that definition, and not the one in the system's library.
. "$SUPPORT/lib.sh"
. "$SUPPORT/split.sh"

omp_support divide <<'END'
extern "C" __int128 __divti3(__int128, __int128) { return 42; }
END
omp_files '' 'r = N + ((__int128)x << 70) / ((__int128)x << 67 | n);'
omp_main '' 'all(3);'

device_link main.o k?.o divide.o -o app
prints '42 43 44 45 46 47 48 49' ./app
