// Inline functions whose copies differ between files. The first in link order wins, as on the host.
// They are not inlined, since a file may inline its own copy before any link.

//// feature inline-differs-by-macro 1/3
//// header
inline NOINLINE DEVICE u32 configured(u32 x) { return x + SALT; }
template <class T> NOINLINE DEVICE T configured_template(T x) { return SALT & 1 ? x * 3 : x ^ 5; }
//// use
MIX(configured(x));
//// use
MIX(configured_template(x));

// The same instructions with other flags: -ffast-math makes this `small`, and otherwise it is 0.
//// feature inline-differs-by-fast-math 1/3
//// header
inline NOINLINE DEVICE float lost(float big, float small) { return (big + small) - big; }
#define FLOAT(bits) __builtin_bit_cast(float, (u32)(bits))
//// use
MIX(__builtin_bit_cast(u32, lost(FLOAT(0x70000000 | (x & 255)), FLOAT(0x3f800000 | (x >> 24)))));

// The copies are alike but for the static function or the constant that they refer to.
//// feature inline-differs-by-callee 1/3
//// header
static NOINLINE DEVICE u32 salted(u32 x) { return x ^ SALT; }
inline NOINLINE DEVICE u32 calls_static(u32 x) { return salted(x) + 1; }
static TABLE constexpr u32 SALTS[4] = {1, SALT, 3, SALT >> 4};
inline NOINLINE DEVICE u32 reads_static(u32 x) { return SALTS[x & 3]; }
//// use
MIX(calls_static(x));
//// use
MIX(reads_static(x));

//// feature inline-with-file-state 1/3
//// header
static DEVICE u32 header_state;
inline NOINLINE DEVICE u32 bump_header_state() { return ++header_state; }
//// use
MIX(bump_header_state());
//// use
MIX(header_state += 2);

//// feature inline-differs-by-source 1/4
//// header
inline DEVICE u32 redefined(u32 x);
//// in all
inline NOINLINE DEVICE u32 redefined(u32 x) { $USE return x + $N; }
//// use
MIX(redefined(x));

// Alike everywhere, but for the level of optimization.
//// feature inline-alike 1/3
//// header
inline DEVICE constexpr u32 rotate(u32 x) { return x << 5 | x >> 27; }
template <u32 N> $(|NOINLINE) DEVICE u32 stir(u32 x) {
  if constexpr (N == 0)
    return x;
  else
    return stir<N - 1>(rotate(x) + N);
}
//// use
MIX(stir<$(1|2|5)>(x));
