// The arithmetic that scalar and vector instructions share. Most new instructions are a row here.
#include "interpreter.hpp"
#include <cmath>

namespace {
// v_perm_b32: each byte of `selectors` picks a byte of `value`, a sign, 0 or 255.
u32 permute(u64 value, u32 selectors) {
  u32 result = 0;
  for (int shift = 0; shift < 32; shift += 8) {
    u8 selector = selectors >> shift, byte = 255;
    if (selector < 8)
      byte = value >> 8 * selector;
    else if (selector < 12)
      byte = signed_field(value, 16 * (selector - 8) + 15, 1);
    else if (selector == 12)
      byte = 0;
    result |= u32(byte) << shift;
  }
  return result;
}

// A name without s_ or v_ stands for both. One that ends in ! sets SCC when it is scalar.
// clang-format off
#define OP(names, ...) {" " names " ", [](u64 a, u64 b, u64 c) -> u64 { return __VA_ARGS__; }}
const std::pair<std::string_view, Function> OPERATIONS[] = {
    OP("mov_b16 mov_b32 mov_b64 accvgpr_read_b32 accvgpr_write_b32 accvgpr_mov_b32", a),
    OP("movk_i32", int16_t(a)),
    OP("and_b32! and_b64! and_b16", a & b),
    OP("or_b32! or_b64! or_b16", a | b),
    OP("xor_b32! xor_b64! xor_b16", a ^ b),
    OP("not_b16 not_b32! not_b64!", ~a),
    OP("andn2_b32! andn2_b64! and_not1_b32! and_not1_b64!", a & ~b),
    OP("orn2_b32! orn2_b64! or_not1_b32! or_not1_b64!", a | ~b),
    OP("xnor_b32! xnor_b64!", ~(a ^ b)),
    OP("nor_b32! nor_b64!", ~(a | b)),
    OP("nand_b32! nand_b64!", ~(a & b)),
    OP("lshl_b32!", a << (b & 31)),
    OP("lshr_b32!", u32(a) >> (b & 31)),
    OP("ashr_i32!", to_i32(a) >> (b & 31)),
    OP("lshl_b64!", a << (b & 63)),
    OP("lshr_b64!", a >> (b & 63)),
    OP("ashr_i64!", i64(a) >> (b & 63)),
    OP("lshlrev_b32", b << (a & 31)),
    OP("lshrrev_b32", u32(b) >> (a & 31)),
    OP("ashrrev_i32", to_i32(b) >> (a & 31)),
    OP("lshlrev_b64", b << (a & 63)),
    OP("lshrrev_b64", b >> (a & 63)),
    OP("ashrrev_i64", i64(b) >> (a & 63)),
    OP("lshlrev_b16", b << (a & 15)),
    OP("lshrrev_b16", u16(b) >> (a & 15)),
    OP("ashrrev_i16", int16_t(b) >> (a & 15)),
    OP("add_u32 add_nc_u32 add_u16 add_nc_u16", a + b),
    OP("sub_u32 sub_nc_u32 sub_u16 sub_nc_u16", a - b),
    OP("subrev_u32 subrev_nc_u32 subrev_u16", b - a),
    OP("mul_i32 mul_lo_u32 mul_lo_u16", a * b),
    OP("mul_hi_u32", u64(u32(a)) * u32(b) >> 32),
    OP("mul_hi_i32", to_i32(a) * to_i32(b) >> 32),
    OP("mad_u16 mad_legacy_u16", a * b + c),
    OP("mul_u32_u24", to_u24(a) * to_u24(b)),
    OP("mul_i32_i24", to_i24(a) * to_i24(b)),
    OP("mul_hi_u32_u24", to_u24(a) * to_u24(b) >> 32),
    OP("mul_hi_i32_i24", to_i24(a) * to_i24(b) >> 32),
    OP("mad_u32_u24", to_u24(a) * to_u24(b) + c),
    OP("mad_i32_i24", to_i24(a) * to_i24(b) + c),
    OP("min_u32", std::min(u32(a), u32(b))),
    OP("max_u32", std::max(u32(a), u32(b))),
    OP("min_i32", std::min(to_i32(a), to_i32(b))),
    OP("max_i32", std::max(to_i32(a), to_i32(b))),
    OP("min_u16", std::min(u16(a), u16(b))),
    OP("max_u16", std::max(u16(a), u16(b))),
    OP("min3_u32", std::min({u32(a), u32(b), u32(c)})),
    OP("max3_u32", std::max({u32(a), u32(b), u32(c)})),
    OP("abs_i32!", std::abs(to_i32(a))),
    OP("add3_u32", a + b + c),
    OP("or3_b32", a | b | c),
    OP("xor3_b32", a ^ b ^ c),
    OP("xad_u32", (a ^ b) + c),
    OP("and_or_b32", (a & b) | c),
    OP("lshl_add_u32", (a << (b & 31)) + c),
    OP("lshl_add_u64", (a << (b & 7)) + c),
    OP("add_lshl_u32", (a + b) << (c & 31)),
    OP("lshl_or_b32", a << (b & 31) | c),
    OP("v_bfe_u32", unsigned_field(u32(a), b & 31, c & 31)),
    OP("v_bfe_i32", signed_field(to_i32(a), b & 31, c & 31)),
    OP("bfi_b32", (a & b) | (~a & c)),
    OP("s_bfe_u32!", unsigned_field(u32(a), b & 31, b >> 16 & 127)),
    OP("s_bfe_i32!", signed_field(to_i32(a), b & 31, b >> 16 & 127)),
    OP("s_bfe_u64!", unsigned_field(a, b & 63, b >> 16 & 127)),
    OP("s_bfe_i64!", signed_field(a, b & 63, b >> 16 & 127)),
    OP("bfm_b32", ((1u << (a & 31)) - 1) << (b & 31)),
    OP("alignbit_b32", (a << 32 | u32(b)) >> (c & 31)),
    OP("perm_b32", permute(a << 32 | u32(b), c)),
    OP("brev_b32 bfrev_b32", __builtin_bitreverse32(a)),
    OP("sext_i32_i8", int8_t(a)),
    OP("sext_i32_i16", int16_t(a)),
    OP("pack_ll_b32_b16", u16(a) | b << 16),
    OP("bcnt1_i32_b32!", std::popcount(u32(a))),
    OP("bcnt1_i32_b64!", std::popcount(a)),
    OP("bcnt_u32_b32", std::popcount(u32(a)) + b),
    OP("ff1_i32_b32 ctz_i32_b32 ffbl_b32", u32(a) ? std::countr_zero(a) : -1),
    OP("ff1_i32_b64 ctz_i32_b64", a ? std::countr_zero(a) : -1),
    OP("flbit_i32_b32 clz_i32_u32 ffbh_u32", u32(a) ? std::countl_zero(u32(a)) : -1),
    OP("flbit_i32_b64 clz_i32_u64", a ? std::countl_zero(a) : -1),
    OP("add_f32", bits_of(to_f32(a) + to_f32(b))),
    OP("sub_f32", bits_of(to_f32(a) - to_f32(b))),
    OP("mul_f32", bits_of(to_f32(a) * to_f32(b))),
    OP("rcp_f32 rcp_iflag_f32", bits_of(1 / to_f32(a))),
    OP("trunc_f32", bits_of(truncf(to_f32(a)))),
    OP("fma_f32 fmac_f32 fmamk_f32 fmaak_f32", bits_of(fmaf(to_f32(a), to_f32(b), to_f32(c)))),
    OP("mad_f32 mac_f32 madmk_f32", bits_of(to_f32(bits_of(to_f32(a) * to_f32(b))) + to_f32(c))),
    OP("cvt_f32_u32", bits_of(float(u32(a)))),
    OP("cvt_f32_i32", bits_of(float(to_i32(a)))),
    OP("cvt_f32_ubyte0", bits_of(float(u8(a)))),
    OP("cvt_u32_f32", to_f32(a) > 0 ? std::min<double>(to_f32(a), ~0u) : 0),
    OP("cvt_i32_f32", std::isnan(to_f32(a)) ? 0 : i64(std::clamp<double>(to_f32(a), INT32_MIN, INT32_MAX))),
};
// clang-format on
} // namespace

Operation operation(const string &name) {
  for (auto [names, function] : OPERATIONS)
    for (string key : {name, name.substr(2)}) {
      if (names.contains(" " + key + " "))
        return {function, false};
      if (names.contains(" " + key + "! "))
        return {function, true};
    }
  unknown(name);
}

// For a name that ends as v_cmp_lt_u32 does.
std::function<bool(u64, u64)> comparison(const string &name) {
  enum { LESS = 1, EQUAL = 2, GREATER = 4 };
  const std::map<string, int> outcomes = {{"_lt_", LESS},           {"_eq_", EQUAL},
                                          {"_le_", LESS | EQUAL},   {"_gt_", GREATER},
                                          {"_ne_", LESS | GREATER}, {"_lg_", LESS | GREATER},
                                          {"_ge_", GREATER | EQUAL}};
  string type = name.substr(name.size() - 3), relation = name.substr(name.size() - 7, 4);
  if (!outcomes.contains(relation) || (type[0] == 'f' && type != "f32"))
    unknown(name);
  int wanted = outcomes.at(relation), unused_bits = 64 - stoi(type.substr(1));
  return [=, kind = type[0]](u64 a, u64 b) {
    std::partial_ordering order = a << unused_bits <=> b << unused_bits;
    if (kind == 'i')
      order = i64(a << unused_bits) <=> i64(b << unused_bits);
    else if (kind == 'f')
      order = to_f32(a) <=> to_f32(b);
    return (wanted & LESS && order < 0) || (wanted & EQUAL && order == 0) ||
           (wanted & GREATER && order > 0);
  };
}
