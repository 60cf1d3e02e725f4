// Constant tables: their values fold across files, and their addresses are the same everywhere.

//// feature static-table 1/4
//// header
DEVICE const u32 *primes_start();
extern DEVICE const u32 *primes_cursor;
//// in owner
static TABLE $(const|constexpr|DEVICE const) u32 PRIMES[8] = {2, 3, 5, 7, 11, 13, 17, $N};
DEVICE $(|NOINLINE) const u32 *primes_start() { return PRIMES; }
//// in owner
DEVICE const u32 *primes_cursor;
//// use
primes_cursor = primes_start() + (x & 7);
//// use
if (primes_cursor) { MIX(*primes_cursor); MIX(primes_cursor - primes_start()); }

// With LLVM on NVPTX this keeps the job whole.
//// feature extern-table 1/4 hip nvcc openmp-cpu openmp-gpu
//// header
extern DEVICE const u32 weights[4];
inline DEVICE const u32 *weights_cursor;
//// in owner
DEVICE const u32 weights[4] = {$N, $N, $N, $N};
//// use
MIX(weights[1] + weights[x & 3]); weights_cursor = weights + (x & 3);
//// use
if (weights_cursor) MIX(weights_cursor - weights);

//// feature inline-constexpr-array 1/3
//// header
inline TABLE $(|DEVICE) constexpr u32 squares[8] = {0, 1, 4, 9, 16, 25, 36, $N};
extern DEVICE const u32 *squares_cursor;
//// in owner
DEVICE const u32 *squares_cursor;
//// use
squares_cursor = &squares[x & 7]; MIX(squares[x >> 3 & 7]);
//// use
if (squares_cursor) MIX($(squares_cursor - squares|squares_cursor == squares + (x & 1)));

//// feature table-in-inline-function 1/4
//// header
template <u32 N> $(|NOINLINE) DEVICE const u32 *powers() {
  static constexpr u32 table[4] = {1, N, N * N, N * N * N};
  return table;
}
inline DEVICE const u32 *powers_cursor;
//// use
powers_cursor = powers<3>() + (x & 3); MIX(powers<5>()[x & 3]);
//// use
if (powers_cursor) MIX(powers_cursor - powers<3>());

// Constants that point at each other, and at a variable.
//// feature linked-constants 1/4
//// header
struct Link { const Link *next; u32 *counter; u32 value; };
DEVICE const Link *first_link();
inline DEVICE const Link *second_link() { return first_link()->next; }
inline DEVICE const Link *link_cursor;
//// in owner
static DEVICE u32 link_counter = $N;
static DEVICE const Link LAST_LINK = {nullptr, &link_counter, $N};
static DEVICE const Link MIDDLE_LINK = {&LAST_LINK, &link_counter, $N};
static DEVICE const Link FIRST_LINK = {&MIDDLE_LINK, &link_counter, $N};
DEVICE $(|NOINLINE) const Link *first_link() { return &FIRST_LINK; }
//// use
link_cursor = link_cursor && link_cursor->next ? link_cursor->next : first_link(); MIX(link_cursor->value + ++*link_cursor->counter);
//// use
MIX(link_cursor == first_link()); MIX(link_cursor == second_link());

// Clang fills a local array from a constant of its own.
//// feature local-array-initializer 1/4
//// header
DEVICE u32 shuffled(u32 x);
//// in owner
DEVICE $(|NOINLINE) u32 shuffled(u32 x) {
  // LLVM would move 16 words per thread to LDS, and leave no room for dynamic memory.
  u32 values[17] = {$N, 1, $N, 3, $N, 5, $N, 7, $N, 9, $N, 11, $N, 13, $N, 15};
  values[x >> 4 & 15] += x;
  return values[x & 15];
}
//// use
MIX(shuffled(x));
